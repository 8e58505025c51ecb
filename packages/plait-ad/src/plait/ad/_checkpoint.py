"""Trading time for memory: computing a function again in the backward pass."""

import contextlib
import contextvars
import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from plait import functors, rules
from plait.rules.engine import Journal, Snapshots, is_active, name_of, user_line

from ._backend import Function, Pullback
from ._boundary import expecting_constants
from ._choice import resolve


def checkpoint(f: Function) -> Function:
    """Make a function that keeps only its arguments for the backward pass, and runs again there.

    ``f`` may be a layer, a bound method or a closure. Side effects marked with `plait.rules.once`,
    such as dropout masks and running statistics, happen once. If the second run gives another
    value, or ``f`` writes to an argument that needs a gradient, that is an error.

    >>> from plait import ad
    >>> ad.grad(checkpoint(lambda x: np.sum(x * x)))(np.array([1.0, 2.0]))
    array([2., 4.])
    """

    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if not rules.within_gradient():
            return f(*args, **kwargs)
        call = functors.flatten((_opened(f, set()), args, kwargs))
        active = [at for at, leaf in enumerate(call.leaves) if is_active(leaf)]
        if not active:
            return f(*args, **kwargs)
        segment = _Segment(name_of(f), call, active)
        return _run(segment, *[call.leaves[at] for at in active])

    return checkpointed


class _Segment:
    """One call of a checkpointed function, with its active leaves taken out."""

    def __init__(self, name: str, call: functors.Flattened, active: list[int]) -> None:
        self.where = f"The checkpointed function {name}, called at {user_line()},"
        self._constants = [None if at in active else leaf for at, leaf in enumerate(call.leaves)]
        self._layout = functors.flatten(call.rebuild(range(len(call.leaves))))
        self._active = active
        self._journal: Journal | None = None
        self._context = contextvars.copy_context()
        self._snapshots = Snapshots()

    def run(self, values: tuple[Any, ...]) -> Any:
        """The first run has the side effects. Later ones replay them, on copied constants."""
        if self._journal is not None:
            with self._journal.replaying():
                return self._call([Snapshots().of(leaf) for leaf in self._constants], values)
        originals, self._constants = self._constants, list(map(self._snapshots.of, self._constants))
        self._journal = Journal()
        copies = tuple(map(Snapshots().of, values))
        with self._journal.recording():
            result = self._call(originals, copies)
        if not _same(copies, values, tolerant=False):
            raise rules.GradientError(
                f"{self.where} writes to an argument that needs a gradient. Write to a copy."
            )
        return result

    def _call(self, leaves: list[Any], values: tuple[Any, ...]) -> Any:
        leaves = leaves.copy()
        for at, value in zip(self._active, values, strict=True):
            leaves[at] = value
        f, args, kwargs = self._layout.rebuild([leaves[at] for at in self._layout.leaves])
        return _closed(f)(*args, **kwargs)

    def in_context(self, thunk: Callable[[], Any]) -> Any:
        """Run with the modes and the engine that the first run had."""
        return self._context.copy().run(thunk)


@rules.primitive
def _run(segment: _Segment, *values: Any) -> Any:
    return segment.run(values)


@rules.rrule(_run)
def _run_rule(segment: _Segment, *values: Any) -> tuple[Any, Pullback]:
    result = _run(segment, *values)
    engine = resolve(None)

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


@dataclass
class _Opened:
    """A callable as a tree, so that the active values it holds can be passed as arguments."""

    close: Function
    parts: Any


def _opened(f: Any, seen: set[int]) -> Any:
    """Give a tree that exposes the active values inside ``f``, or ``f`` itself if it needs none."""
    if id(f) in seen:
        return f
    seen = seen | {id(f)}
    if isinstance(f, MethodType):
        return _Opened(MethodType, (_opened(f.__func__, seen), f.__self__))
    if isinstance(f, functools.partial):
        return _Opened(_partial, (_opened(f.func, seen), f.args, f.keywords))
    if not isinstance(f, FunctionType):
        return f
    held: dict[Any, Any] = {"__defaults__": f.__defaults__, "__kwdefaults__": f.__kwdefaults__}
    for at, cell in enumerate(f.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The variable has not been assigned yet.
            held[at] = cell.cell_contents
    opened = {key: _opened(value, seen) for key, value in held.items()}
    # Whatever is not active stays shared, so that logs and counters still reach the caller.
    lifted = {k: v for k, v in opened.items() if any(map(is_active, functors.fleaves(v)))}
    return (
        _Opened(functools.partial(_with_contents, f, list(lifted)), [*lifted.values()])
        if lifted
        else f
    )


def _closed(f: Any) -> Any:
    return f.close(*map(_closed, f.parts)) if isinstance(f, _Opened) else f


def _partial(f: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Function:
    return functools.partial(f, *args, **keywords)


def _with_contents(f: FunctionType, keys: list[Any], *values: Any) -> Function:
    new = dict(zip(keys, values, strict=True))
    cells = [CellType(new[at]) if at in new else c for at, c in enumerate(f.__closure__ or ())]
    defaults = new.get("__defaults__", f.__defaults__)
    copy = FunctionType(f.__code__, f.__globals__, f.__name__, defaults, tuple(cells))
    copy.__kwdefaults__ = new.get("__kwdefaults__", f.__kwdefaults__)
    return copy
