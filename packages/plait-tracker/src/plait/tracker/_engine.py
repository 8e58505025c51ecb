"""A gradient call: recording a function, and pulling cotangents back through the record."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from plait import ad, functors
from plait.ad.engine import Arguments, Result, check_for_nans, running, settled_vjp, warn_unused
from plait.rules.engine import Slot, follow, isolated

from ._tape import Tape, open_tapes, run_backward
from ._values import Tracked, TrackedNumber, current, resolve, tracked

Function = Callable[..., Any]


class Tracker(ad.Backend):
    """The engine that runs a function on tracked arrays, and records what NumPy is asked to do.

    It needs no source code, and nests to any order. Code that turns its values into plain floats
    or arrays, such as ``math.sin(x)`` or ``np.zeros(3)[0] = x``, gets an error.

    >>> def smooth(x):
    ...     y = np.zeros_like(x)
    ...     for t in range(1, len(x)):
    ...         y[t] = 0.5 * y[t - 1] + x[t]
    ...     return y.sum()
    >>> ad.grad(smooth, backend=Tracker())(np.ones(3))
    array([0. , 1.5, 1. ])
    """

    can_nest = True

    def __repr__(self) -> str:
        return "Tracker()"

    def vjp(self, f: Function, *args: Any) -> tuple[Any, Function]:
        return settled_vjp(lambda args: self.partial_vjp(f, args, {}, range(len(args))), args)

    def partial_vjp(
        self,
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Sequence[int],
        *,
        once: bool = False,
    ) -> tuple[Any, Function]:
        arguments = Arguments(args, argnums)
        recording = Recording(self, f, once)
        value = recording.run(arguments.leaves, lambda xs: follow(f, arguments.rebuild(xs), kwargs))
        return value, lambda cotangent: arguments.gradients(recording.pull(cotangent))


class Recording:
    """One run of a function on tracked copies of some leaves."""

    def __init__(self, engine: Tracker, f: Function, once: bool) -> None:
        self._engine, self._f, self._once = engine, f, once

    @isolated
    def run(self, leaves: Sequence[Any], call: Callable[[list[Tracked]], Any]) -> Any:
        """Give the result of ``call(tracked leaves)``, with this call's tracking taken off."""
        tape = Tape(running(self._engine))
        # The copies matter even for one pullback at once: f may reach the originals another way.
        inputs, self._inputs = [], []
        for leaf in leaves:
            inputs.append(x := tracked(_copy(leaf), tape))
            self._inputs.append(x._slot)
        token = open_tapes.set((*open_tapes.get(), tape))
        try:
            with tape.call:
                value = self._untrack(call(inputs), tape)
            self._entries = tape.close()  # Not in a finally, which Ctrl-C could cut short.
        except BaseException:
            tape.close()
            raise
        open_tapes.reset(token)
        return value

    def _untrack(self, value: Any, tape: Tape) -> Any:
        self._result: Result | None = None
        self._outputs: list[Slot | None] = []
        if type(value) is TrackedNumber and value._tape is tape:  # A loss, which needs no tree.
            self._outputs.append(value._slot)
            self._loss = value._slot
            return value._value
        self._result = Result(value)
        leaves = []
        for leaf in map(resolve, self._result.leaves):
            is_ours = isinstance(leaf, Tracked) and leaf._tape is tape
            leaf = current(leaf) if is_ours else leaf
            self._outputs.append(leaf._slot if is_ours else None)
            leaves.append(_copy(leaf._value) if is_ours else leaf)
        return self._result.rebuild(leaves)

    @isolated
    def pull(self, cotangent: Any) -> list[Any]:
        """Give a cotangent, or None, for each of the leaves."""
        with running(self._engine):
            if self._result is None and type(cotangent) is float:
                seeds = [(self._loss, self._loss.dtype.type(cotangent))]
            else:
                given = (self._result or Result(self._loss.dtype.type(0))).seeds(cotangent)
                seeds = [(slot, seed) for at, seed in given if (slot := self._outputs[at])]
            totals = run_backward(self._entries if self._once else self._entries.copy(), seeds)
        found = [*map(totals.pop, self._inputs)]
        check_for_nans(found)
        if (not found or found[0] is None) and all(part is None for part in found):
            warn_unused(self._f)
        return found if self._once else [_copy(part) for part in found]


def _copy(value: Any) -> Any:
    if type(value) is ndarray:
        return value.copy("K")
    value = resolve(value)
    return np.copy(value) if functors.is_array(value) else value
