"""What Python does for a callback while machine code runs."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from plait import functors
from plait.rules.engine import Rule, Slot, Totals, inspection

from ..._ir import DType
from .._numpy.values import ScalarType
from .outlines import (
    NumericType,
    Setting,
    beside,
    fits,
    leaves_of,
    mapped,
    numbers_in,
    type_of,
    types_in,
)


class Run(Protocol):
    """The run of a program that a callback serves.

    Attributes:
        kept: What callbacks leave for later ones, which know it by its place.
    """

    kept: list[Any]

    def array(self, address: int, shape: Sequence[int], dtype: DType) -> NDArray[Any]:
        """A view of the workspace."""

    def remembered(self, site: Hashable, find: Callable[[], Any]) -> Any:
        """Give ``find()``, or what it gave at this point of the run that this one repeats."""

    def call(self, f: Callable[..., Any], *args: Any) -> Any:
        """Call a function whose arguments are all constants."""

    def vjp(
        self, f: Callable[..., Any], *args: Any, is_ready: bool = False, once: bool = True
    ) -> tuple[Any, Callable[[Any], Any]]:
        """Call a function, and give its pullback in the first argument too.

        One that ``is_ready`` gives both itself, and any other is differentiated by the engine.
        """


class Site:
    """One callback's work in Python.

    Attributes:
        outcome: The types of the result, and whether it shares memory with an argument.
        varying: The places of the operands that need gradients, which `linearise` finds.
    """

    def __init__(self, rule: Rule, given: dict[int | str, Any], outcome: Any) -> None:
        self.rule, self._f, self.name = rule, rule.function, rule.name
        self._given, self.outcome = given, outcome
        self._types = [(key, x) for key, tree in given.items() for x in types_in(tree)]
        self.varying: list[int] = []

    def _arguments(self, run: Run, words: Sequence[int]) -> dict[int | str, Any]:
        rest = iter(words)

        def argument(part: NumericType | Setting) -> Any:
            if isinstance(part, Setting):
                return part.value
            array = run.array(next(rest), [next(rest) for _ in range(part.rank)], part.dtype).copy()
            array.flags.writeable = False  # The program would not see a write.
            if part.scalar_type.may_be_boxed:
                return array
            return array.item() if part.scalar_type is ScalarType.PYTHON else array[()]

        return {key: mapped(argument, tree) for key, tree in self._given.items()}

    def learn(self, found: list[Any], key: Any, run: Run, *words: int) -> Sequence[int]:
        result, is_view = run.call(_apply, {}, self._arguments(run, words), self._f)
        found.append((key, (mapped(type_of, result), is_view)))
        return ()

    def evaluate(self, run: Run, *words: int) -> Sequence[int]:
        """Make the call, and give the place at which its result is kept, and then its sizes."""
        find = functools.partial(self._answer, run, words)
        result, pullback = find() if self.rule.is_builtin else run.remembered(self, find)
        arrays = [*map(np.asarray, numbers_in(result))]
        run.kept.append((result, pullback, arrays))
        return [len(run.kept) - 1, *[size for x in arrays for size in x.shape]]

    def _answer(self, run: Run, words: Sequence[int]) -> tuple[Any, Any]:
        fixed, pullback = self._arguments(run, words), None
        varying = {key: fixed.pop(key) for key in {self._types[at][0] for at in self.varying}}
        if varying and self._is_direct:
            by_rule = functools.partial(_by_rule, self.rule)
            (result, is_view), pullback = run.vjp(by_rule, varying, fixed, is_ready=True)
        elif varying:
            once = self.rule.is_builtin
            (result, is_view), pullback = run.vjp(_apply, varying, fixed, self._f, once=once)
        elif self._is_plain:
            result, is_view = _apply(varying, fixed, self._f)
        else:
            result, is_view = run.call(_apply, varying, fixed, self._f)
        if not fits(result, self.outcome[0]) or is_view > self.outcome[1]:
            raise TypeError(f"{self.name} gave another type of result than it did before.")
        return result, pullback

    @functools.cached_property
    def _is_plain(self) -> bool:
        """Tell a call that runs only NumPy or SciPy, and so cannot have an effect or a doubt."""
        settings = [x.value for x in leaves_of(self._given) if isinstance(x, Setting)]
        return self.rule.serves_a_library and not any(map(callable, settings))

    @functools.cached_property
    def _is_direct(self) -> bool:
        """Tell a call that its rule serves as it stands, so that no engine need follow it."""
        is_flat = not any(isinstance(tree, list | tuple | dict) for tree in self._given.values())
        is_positional = all(type(key) is int for key in self._given)
        rule = self.rule
        is_users = type(rule) is Rule and not (rule.is_builtin or rule.serves_a_library)
        fits = (is_users and not rule.is_view) or len(self._given) in rule.direct_counts
        return is_flat and is_positional and fits

    def store(self, run: Run, place: int, *addresses: int) -> Sequence[int]:
        _, pullback, arrays = run.kept[place]
        for address, x in zip(addresses, arrays, strict=True):
            run.array(address, x.shape, x.dtype)[...] = x
        if pullback is None:
            run.kept.pop()
        return ()

    def pull(self, run: Run, place: int, *addresses: int) -> Sequence[int]:
        """Take the cotangents of the results, and add to those of the varying operands."""
        (result, pullback, arrays), run.kept[place] = run.kept[place], None
        rest, outputs = iter(addresses), iter(arrays)

        def taken(x: Any) -> Any:
            """As in an engine, a result that nothing uses has no cotangent, and not one of zero."""
            if not isinstance(type_of(x), NumericType):
                return None
            output, address = next(outputs), next(rest)
            if not address:
                return None
            held = run.array(address, output.shape, output.dtype)
            cotangent, held[...] = held.copy()[()], 0
            return cotangent if np.count_nonzero(cotangent) else None

        seeds = mapped(taken, result)
        if any(seed is not None for seed in leaves_of(seeds)):
            (gradients,) = pullback((seeds, None))
            found = [
                gradient
                for key, tree in self._given.items()
                for part, gradient in beside(tree, gradients.get(key))
                if isinstance(part, NumericType)
            ]
            for at, address in zip(self.varying, rest, strict=True):
                if (part := found[at]) is not None:
                    run.array(address, np.shape(part), self._types[at][1].dtype)[...] += part
        return ()


def _apply(varying: dict[Any, Any], fixed: dict[Any, Any], f: Any) -> tuple[Any, bool]:
    """What the engine differentiates. A positional argument has its position as its key."""
    args, kwargs = _separated(varying, fixed)
    result = f(*args, **kwargs)
    return result, _shares_memory(result, (args, kwargs))


def _by_rule(rule: Rule, varying: dict[Any, Any], fixed: dict[Any, Any]) -> Any:
    """Give what an engine would for `_apply`, in a fraction of the time."""
    args, _ = _separated(varying, fixed)
    result, pull = rule.call_as(rule.body, args, {})
    slots = [Slot(x) if at in varying else None for at, x in enumerate(args)]
    pullback = functools.partial(_pulled, rule, pull, result, slots)
    return (result, _shares_memory(result, args)), pullback


@np.errstate(all="ignore")
def _pulled(rule: Rule, pull: Any, result: Any, slots: list[Slot | None], seeds: Any) -> Any:
    def filled(_: Any) -> Any:
        x, seed = next(pairs)
        return np.zeros_like(x)[()] if seed is None and functors.trainables(x) else seed

    pairs, totals = beside(result, seeds[0]), Totals()
    totals.distribute(rule, pull(mapped(filled, result)), slots)
    return ({at: totals.pop(slot) for at, slot in enumerate(slots) if slot is not None},)


@inspection
def _separated(varying: dict[Any, Any], fixed: dict[Any, Any]) -> tuple[list[Any], dict[str, Any]]:
    named = varying | fixed
    return [named.pop(at) for at in range(sum(type(key) is int for key in named))], named


@inspection
def _shares_memory(result: Any, given: Any) -> bool:
    if type(result) is np.ndarray and result.base is None:  # The arguments own their memory too.
        return id(result) in map(id, leaves_of(given))
    made, others = ([x for x in leaves_of(t) if isinstance(x, np.ndarray)] for t in (result, given))
    return any(
        a is b or np.may_share_memory(a, b) for at, a in enumerate(made) for b in made[:at] + others
    )
