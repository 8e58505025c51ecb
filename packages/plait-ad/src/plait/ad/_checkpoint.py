"""Trading time for memory: computing a function again in the backward pass."""

import contextvars
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from plait import functors, rules
from plait.rules.context import Journal, detecting_nans, in_machine_code
from plait.rules.engine import is_active, level_of, name_of, user_line

from ._backend import Function, Pullback
from ._choice import resolve_backend
from ._closures import Bindings, closed, hides_a_gradient, is_opaque, opened
from ._results import expecting_constants
from ._snapshots import Snapshots
from ._transformed import transformed

P = ParamSpec("P")


def checkpoint(f: Callable[P, Any]) -> Callable[P, Any]:
    """Make a function that keeps only its arguments for the backward pass, and runs again there.

    ``f`` may be a layer, a bound method or a closure. Side effects marked with `plait.rules.once`,
    such as dropout masks and running statistics, happen once. If the second run gives another
    value, or ``f`` writes to an argument that needs a gradient, that is an error. A checkpointed
    layer is a node that holds the layer as ``inner``, so it can stand in a model.

    >>> from plait import ad
    >>> ad.grad(checkpoint(lambda x: np.sum(x * x)))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    if in_machine_code():
        return f
    if not callable(f):
        raise TypeError(f"checkpoint takes a function or a layer, and got a {type(f).__name__}.")
    if functors.fcollect(f)[1:]:  # A closure would hide its parameters from the model's tree.
        return Checkpointed(f)
    return transformed(_checkpoint, f)


def _checkpoint(f: Function) -> Function:
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        return _call_checkpointed(f, args, kwargs)

    return checkpointed


@functors.functor
class Checkpointed:
    """A layer that is run again in the backward pass."""

    def __init__(self, inner: Function) -> None:
        self.inner = inner

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _call_checkpointed(self.inner, args, kwargs)

    def __repr__(self) -> str:
        return f"checkpoint({self.inner!r})"


def _call_checkpointed(f: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if in_machine_code():  # That bounds its memory in its own way.
        return f(*args, **kwargs)
    # The first run is not recorded, so it could not name the operation that makes a NaN.
    if not rules.within_gradient() or detecting_nans.get():
        return f(*args, **kwargs)
    call = functors.flatten(([opened(part) for part in (f, *args)], kwargs))
    active = [at for at, leaf in enumerate(call.leaves) if is_active(leaf)]
    if not active or any(map(hides_a_gradient, call.leaves)):
        return f(*args, **kwargs)
    segment = _Segment(name_of(f), call, active, Bindings([f, *args, *kwargs.values()]))
    values = [call.leaves[at] for at in active]
    result = _run(segment, *values)
    if any(map(is_opaque, functors.fleaves(result))):
        return segment.replayed(lambda: f(*args, **kwargs))
    if not segment.aliases:
        return result
    # A later write to an argument must reach a result that shares its memory, and the reverse.
    if None in segment.aliases.values():
        return segment.replayed(lambda: f(*args, **kwargs))
    flat = functors.flatten(result)
    same = {at: values[number] for at, number in segment.aliases.items() if number is not None}
    return flat.rebuild([same.get(at, leaf) for at, leaf in enumerate(flat.leaves)])


class _Segment:
    """One call of a checkpointed function, with its active leaves taken out.

    Attributes:
        aliases: For each leaf of the result that is an active leaf, the number of that one. A
            view of one has None, and then the function is differentiated in the ordinary way.
    """

    def __init__(
        self, name: str, call: functors.Flattened, active: list[int], bindings: Bindings
    ) -> None:
        self.where = f"The checkpointed function {name}, called at {user_line()},"
        self._constants = call.leaves.copy()
        for at in active:
            self._constants[at] = None
        self._layout = functors.flatten(call.rebuild(range(len(call.leaves))))
        self._active, self._bindings = active, bindings
        self.aliases: dict[int, int | None] = {}
        self._journal = Journal()
        self._has_run = False
        self._context = contextvars.copy_context()
        self._snapshots = Snapshots()

    def run(self, values: tuple[Any, ...]) -> Any:
        """The first run has the side effects. Later ones replay them, on copied constants."""
        if self._has_run:
            constants = [Snapshots().of(leaf) for leaf in self._constants]
            with self._bindings.restored():
                return self.replayed(lambda: self._call(constants, values))
        originals, self._constants = self._constants, list(map(self._snapshots.of, self._constants))
        self._has_run = True
        copies = tuple(map(Snapshots().of, values))
        with self._journal.recording():
            result = self._call(originals, copies)
        self._bindings.forget_changed()
        if any(map(level_of, functors.fleaves(result))):
            raise rules.GradientError(
                f"{self.where} reaches a value that needs a gradient through an object that is not "
                "a tree. Pass the value as an argument, or mark the object's class with @functor."
            )
        if not _same(copies, values, tolerant=False):
            raise rules.GradientError(
                f"{self.where} writes to an argument that needs a gradient. Write to a copy."
            )
        self.aliases = _find_aliases(functors.fleaves(result), copies)
        return result

    def replayed(self, thunk: Callable[[], Any]) -> Any:
        """Run with the results of the first run's side effects."""
        with self._journal.replaying():
            return thunk()

    def _call(self, leaves: list[Any], values: tuple[Any, ...]) -> Any:
        leaves = leaves.copy()
        for at, value in zip(self._active, values, strict=True):
            leaves[at] = value
        parts, kwargs = self._layout.rebuild([leaves[at] for at in self._layout.leaves])
        f, *args = map(closed, parts)
        return f(*args, **kwargs)

    def in_context(self, thunk: Callable[[], Any]) -> Any:
        """Run with the modes and the engine that the first run had."""
        return self._context.copy().run(thunk)


@rules.primitive
def _run(segment: _Segment, *values: Any) -> Any:
    """Give a bare object in place of an opaque result, which an engine would refuse."""
    result = segment.run(values)
    return object() if any(map(is_opaque, functors.fleaves(result))) else result


@rules.rrule(_run)
def _run_rule(segment: _Segment, *values: Any) -> tuple[Any, Pullback]:
    result = _run(segment, *values)
    engine = resolve_backend(None)

    def recompute(cotangent: Any) -> tuple[Any, ...]:
        with expecting_constants():
            again, pullback = engine.partial_vjp(
                lambda *leaves: segment.run(leaves), values, {}, range(len(values)), once=True
            )
            if not _same(again, result, tolerant=True):
                raise rules.GradientError(
                    f"{segment.where} gave another value when it was run again. Mark its random "
                    "draws with plait.rules.once, and do not change what it reads."
                )
            return None, *pullback(cotangent)

    return result, lambda cotangent: segment.in_context(lambda: recompute(cotangent))


def _find_aliases(results: list[Any], values: tuple[Any, ...]) -> dict[int, int | None]:
    aliases: dict[int, int | None] = {}
    arrays = {id(value): number for number, value in enumerate(values) if functors.is_array(value)}
    for at, leaf in enumerate(results):
        if id(leaf) in arrays:
            aliases[at] = arrays[id(leaf)]
        elif id(getattr(leaf, "base", None)) in arrays:
            aliases[at] = None
    return aliases


def _same(one: Any, other: Any, *, tolerant: bool) -> bool:
    """Two runs may take different kernels, so a tolerant comparison allows for rounding."""
    ones, others = (functors.trainables(rules.stop_gradient(tree)) for tree in (one, other))
    if [np.shape(a) for a in ones] != [np.shape(b) for b in others]:
        return False
    for a, b in zip(ones, others, strict=True):
        if not np.array_equal(a, b, equal_nan=True):
            scale = np.max(np.where(np.isfinite(b), np.abs(b), 0))
            slack = 100 * np.finfo(np.result_type(b)).eps * scale
            if not (tolerant and np.allclose(a, b, rtol=0, atol=slack, equal_nan=True)):
                return False
    return True
