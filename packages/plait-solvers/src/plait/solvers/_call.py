"""One call of a solver: running it on plain values, and giving derivatives to its results.

A solver's arguments hold values that need a gradient anywhere: in ``args``, in closures, in the
attributes of objects. Those values are the call's *leaves*. The call can make its arguments again
around other leaves, so each result is an ordinary function of the leaves, which a rule can serve.
"""

import functools
import inspect
import operator
import warnings
from collections.abc import Callable, Collection, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from plait import functors, rules
from plait.rules import GradientError
from plait.rules.engine import inspection, is_active, name_of, user_line

from ._closures.effects import Effects, is_float
from ._closures.graph import Copier, Graph, copy_of
from ._engine import (
    Array,
    Constant,
    Function,
    Pullback,
    constant,
    flat,
    is_needed,
    needed,
    plainly,
    pull,
)

_signature = functools.lru_cache(maxsize=256)(inspect.signature)


class Given(SimpleNamespace):
    """A call's arguments by name, with their defaults, and the ``leaves`` that they hold."""

    leaves: Sequence[Any]


class Call(Constant):
    """A solver with its arguments, as they were when it was called.

    Attributes:
        leaves: The values among them that need a gradient.
        values: The same as constants, once the solver has run.
        plain: The arguments that hold those constants.
    """

    @inspection
    def __init__(
        self, solver: Function, args: Sequence[Any], kwargs: dict[str, Any], known_as: Any = None
    ) -> None:
        self.solver = solver
        self._where = f"{name_of(known_as or solver)}, called at {user_line()},"
        self._bound = _signature(solver).bind(*args, **kwargs)
        self._explicit = list(self._bound.arguments)
        self._bound.apply_defaults()
        self._graph = Graph(dict(self._bound.arguments), _is_active_value)
        if self._graph.hidden is not None:
            raise self._out_of_reach(f"a {self._graph.hidden.__name__}, which cannot be copied")
        self.leaves = self._graph.leaves
        self._written: set[int] = set()
        self._last_given: Given | None = None
        self._stale: set[int] | None = None
        self._samples: list[tuple[tuple[Any, ...], dict[str, Any], Any]] = []

    def error(self, problem: str) -> GradientError:
        """An error that names the solver and the user's line."""
        return GradientError(f"{self._where} {problem}.")

    def _out_of_reach(self, way: str) -> GradientError:
        return self.error(
            f"reaches a value that needs a gradient through {way}. Pass the value in args, or keep "
            "it in a closure or a plain object"
        )

    def by(self, rule: Function) -> Any:
        """Give the result of the call, with the derivatives that a rule gives it."""
        if self.leaves:
            return rule(self)
        return self.run() if self._graph.is_partial else self._run_as_written()

    @inspection
    def _run_as_written(self) -> Any:
        return self._solve(self._bound.arguments, {})

    def _solve(self, arguments: dict[str, Any], overrides: dict[str, Any]) -> Any:
        passed = {name: arguments[name] for name in self._explicit} | overrides
        ordered: Any = {name: passed[name] for name in arguments if name in passed}
        bound = inspect.BoundArguments(self._bound.signature, ordered)
        return self.solver(*bound.args, **bound.kwargs)

    def run(self, **overrides: Any) -> Any:
        """Give what the solver gives on plain values, with some of its arguments overridden."""
        self.values = constant(self.leaves)
        result, effects = plainly(functools.partial(self._run, overrides), self.leaves)
        if self._graph.is_partial:
            self._check_reach()
        reason = (
            "ran a function that stored a value, and the gradient needs that value. Compute it "
            "before the call if it does not depend on the solution, and afterwards if it does"
        )
        for array, where, contents in effects.writes:
            can_hold = is_active(array) or all(map(_is_plain, self.leaves))
            array[where] = self.refuse(contents, reason) if can_hold else contents
        _store(effects, [self.refuse(value, reason) for value in effects.floats])
        return result

    def run_noting(self, failure: type[Warning]) -> tuple[Any, str | None]:
        """Like `run`, for a solver that tells of failure only by a warning. Give that too."""
        with warnings.catch_warnings(record=True, action="always", category=failure) as caught:
            result = self.run()
        for one in caught:
            warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)
        return result, next((str(one.message) for one in caught if one.category is failure), None)

    def _run(self, overrides: dict[str, Any]) -> tuple[Any, Effects]:
        self.values = [x if np.isscalar(x) else _shared(leaf, x) for leaf, x in self._pairs()]
        self._copier = Copier(self._graph)
        arguments, copies = self._copier([_private(x) for x in self.values])
        self.plain = Given(**arguments, leaves=self.values)
        first = arguments[self._explicit[0]]
        if callable(first) and not hasattr(first, "matvec"):
            overrides[self._explicit[0]] = self._sampled(first)
        result = self._solve(arguments, overrides)
        effects = Effects(self._graph, copies, self.values)
        self._written = effects.changed
        self._check_writes(effects)
        return result, effects

    def _pairs(self) -> "zip[tuple[Any, Any]]":
        return zip(self.leaves, self.values, strict=True)

    def _sampled(self, callback: Function) -> Function:
        """Note a few of the callback's results, by which to tell later that it has not changed."""
        count = 0

        @functools.wraps(callback)
        def sampled(*args: Any, **kwargs: Any) -> Any:
            nonlocal count
            count += 1
            if count not in (1, 4, 32, 256):
                return callback(*args, **kwargs)
            inputs = tuple(map(_private, args))
            result = callback(*args, **kwargs)
            self._samples.append((inputs, kwargs, _numbers(result)))
            return result

        return sampled

    def _check_reach(self) -> None:
        """With constants for its leaves, the callback must give a constant."""
        for args, kwargs, _ in self._samples[:1]:
            given = _rebuilt(self._graph, [*map(_private, self.values)], self._written)
            if any(map(is_active, functors.fleaves(given[self._explicit[0]](*args, **kwargs)))):
                raise self._out_of_reach("a global of an installed package")

    def _check_writes(self, effects: Effects) -> None:
        written = [array for array, *_ in effects.writes if _is_plain(array)]
        arrays = [x for x in self._graph.objects.values() if type(x) is np.ndarray]
        if any(a is not b and np.may_share_memory(a, b) for a in written for b in arrays):
            raise self.error(
                "ran a function that writes to an array, and also holds a view of that array. "
                "Make the view inside the function"
            )

    @inspection
    def look_back(self) -> None:
        """Prepare `given`: whatever has changed since the call must be copied as it was then."""
        stale = self._graph.changed() | self._written
        if stale == self._stale:
            return
        self._copier, self._last_given = Copier(self._graph, stale), None
        for args, kwargs, expected in self._samples:
            callback = getattr(self.given(self.values), self._explicit[0])
            found = _numbers(callback(*map(_private, args), **kwargs))
            slack = 1e-6 * np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
            if not np.allclose(found, expected, rtol=0, atol=slack, equal_nan=True):
                raise self.error(
                    "was given a function that now gives another result for the same arguments. "
                    "Make it depend on nothing random, and on nothing from its earlier calls"
                )
        self._stale = stale

    def given(self, leaves: Sequence[Any]) -> Given:
        """The arguments, made again around other leaves."""
        if not self._written:
            return self._given(leaves, leaves)
        pairs = zip(self.leaves, leaves, strict=True)
        return self._given(
            [np.copy(x) if id(old) in self._written else x for old, x in pairs], leaves
        )

    @inspection
    def _given(self, held: Sequence[Any], leaves: Sequence[Any]) -> Given:
        last = self._last_given  # A solve on constants asks for the same one at every step.
        if last is None or self._written or not all(map(operator.is_, last.leaves, leaves)):
            last = self._last_given = Given(**self._copier(held)[0], leaves=leaves)
        return last

    def attach(self, value: Any, formula: Function, *inputs: Any) -> Any:
        """Give a result the derivative of ``formula(given, *inputs)``, a value of the same size.

        The formula is run only if the gradient needs this result, and must hold no active value.
        """
        return self.attach_at(self.leaves, value, formula, *inputs)

    def attach_at(self, leaves: Sequence[Any], value: Any, formula: Function, *inputs: Any) -> Any:
        """Like `attach`, for a result that holds the leaves, which another solver may replace."""
        value = value if is_float(value) else value * 1.0  # A start may be returned as it came.
        return _attached(_Result(self, value, formula, len(inputs)), *inputs, *leaves)

    def refuse(self, value: Any, problem: str, where: Any = True) -> Any:
        """Make it an error for the gradient to need a result, or some of its elements."""
        if not (is_active(value) or functors.trainables(value)) or not np.any(where):
            return value
        return _refused(_Refusal(self, problem, where), value, *self.leaves)

    def unless(self, has_succeeded: Any, message: Any, value: Any) -> Any:
        """Refuse the elements of a result for which the solver failed."""
        problem = (
            f"failed, and the gradient needs its answer: {' '.join(str(message).split())} Mend "
            "the problem or the settings, or check for success before you use the answer"
        )
        return self.refuse(value, problem, np.logical_not(has_succeeded))

    def refuse_fields(self, result: dict[str, Any], *names: str) -> None:
        """Refuse the fields of a result that depend on the leaves and are given no derivative."""
        for name in names:
            problem = (
                f"gives {name} as a by-product, with no derivative, and the gradient needs it. "
                "Compute it from the solution yourself, or wrap it in stop_gradient"
            )
            if name in result and (floats := _floats_in(result[name])).leaves:
                result[name] = _rebuilt(floats, [self.refuse(x, problem) for x in floats.leaves])


def rule_of(*solvers: Function) -> Callable[[Function], Function]:
    """Register the rule of some solvers: a function that runs a `Call`, and gives its result."""

    def serve(solver: Function, rule: Function) -> None:
        @rules.composite(solver)
        def body(*args: Any, **kwargs: Any) -> Any:
            return Call(solver, args, kwargs).by(rule)

    def register(rule: Function) -> Function:
        for solver in solvers:
            serve(solver, rule)
        return rule

    return register


@inspection
def _floats_in(value: Any) -> Graph:
    return Graph(value, is_float)


@inspection
def _rebuilt(graph: Graph, leaves: list[Any], stale: Collection[int] = ()) -> Any:
    return Copier(graph, stale)(leaves)[0]


@inspection
def _store(effects: Effects, floats: list[Any]) -> None:
    effects.store(floats)


def _is_active_value(x: Any) -> bool:
    cls = type(x)
    could_be = issubclass(cls, float | complex | np.inexact | np.ndarray)
    return (could_be or hasattr(cls, "__plait_unwrap__")) and is_active(x)


@inspection
def _is_plain(x: Any) -> bool:
    """Tell a real number or array from an engine's wrapper, which a plain array cannot hold."""
    return not hasattr(type(x), "__plait_unwrap__")


def _shared(leaf: Any, value: Array) -> Array:
    return copy_of(leaf) if type(leaf) is np.ndarray else value


def _private(x: Any) -> Any:
    return x.copy("K") if type(x) is np.ndarray else x


def _numbers(result: Any) -> Array:
    """What a callback returned, as one vector. With ``jac=True`` it has parts of two shapes."""
    parts = [flat(part) for part in functors.fleaves(result) if part is not None]
    return np.concatenate([np.zeros(0), *parts])


class _Result(Constant):
    def __init__(self, call: Call, value: Any, formula: Function, count: int) -> None:
        self.call, self.value, self._formula, self._count = call, value, formula, count

    def formula(self, *args: Any) -> Array:
        return flat(self._formula(self.call.given(args[self._count :]), *args[: self._count]))


@rules.primitive
def _attached(result: _Result, *args: Any) -> Any:
    return _private(result.value)


@rules.rrule(_attached)
def _attached_rule(result: _Result, *args: Any) -> tuple[Any, Pullback]:
    def pullback(dy: Array) -> tuple[Any, ...]:
        if not is_needed(dy):
            return (None,) * (1 + len(args))
        result.call.look_back()
        return None, *needed(pull(result.formula, args, flat(dy)))

    return _attached(result, *args), pullback


class _Refusal(Constant):
    def __init__(self, call: Call, problem: str, where: Any) -> None:
        self.call, self.problem, self.where = call, problem, where


@rules.primitive
def _refused(refusal: _Refusal, value: Any, *leaves: Any) -> Any:
    return _private(value)


@rules.rrule(_refused)
def _refused_rule(refusal: _Refusal, value: Any, *leaves: Any) -> tuple[Any, Pullback]:
    def pullback(dy: Array) -> tuple[Any, ...]:
        if np.any(refusal.where & (dy != 0)):
            raise refusal.call.error(refusal.problem)
        return None, None if np.all(refusal.where) else dy, *[None for _ in leaves]

    return _refused(refusal, value, *leaves), pullback
