"""One gradient call: the forward pass that records, and the backward passes after it."""

import os
import threading
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np
from numpy import ndarray

from plait import functors
from plait.ad import Backend
from plait.ad.engine import (
    Arguments,
    Result,
    check_for_nans,
    check_scalar,
    running,
    split_aux,
    warn_unused,
)
from plait.rules import GradientError, rule_for, within_gradient
from plait.rules.engine import follow, is_table, isolated, name_of

from ._derive._code import derived_function, derived_source, source_error
from ._record import _calls
from ._record._arguments import subclass_error, unwrapped
from ._record._arrays import keep_final_contents, note_escapes
from ._record._backward import walk
from ._record._results import fresh
from ._record._tape import IDLE, Tape, is_active, state, under
from ._record._values import (
    INEXACT_SCALARS,
    changes_numpy,
    is_array,
    is_inexact,
    is_masked,
    is_wrapper,
    unmasked,
)
from ._run._nested_pass import walk_nested


def check_derivable(f: Any) -> None:
    """Derive a function now, so that a fault in its source is found before it is called."""
    if type(f) is FunctionType and rule_for(f) is None and derived_function(f) is None:
        raise source_error(f)


def source_of(f: Any) -> str:
    """The code that the general tier runs for a function."""
    if type(f) is FunctionType and rule_for(f) is None:
        return derived_source(f)
    return f"# {name_of(f)} is not derived from source: it is served by its own rule."


class Recording:
    """A run of ``f``, with what is needed to go back through it.

    Attributes:
        value: What ``f`` returned.
    """

    @isolated
    def __init__(
        self,
        backend: Backend,
        f: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Sequence[int],
        *,
        once: bool,
        parts: Any = None,
    ) -> None:
        self._backend, self._f, self._once = backend, f, once
        self._arguments = arguments = Arguments(args, argnums)
        self._result: Result | None
        _calls.notice_new_rules()
        tape = Tape(state.tape)
        tape.parts = parts
        tape.borrowed = {} if once and not tape.is_outermost else None
        self._prepare(tape)
        try:
            leaves, self._inputs = [], []
            for leaf in arguments.leaves:  # f may write to one, and use the original as a constant.
                is_plain = type(leaf) is ndarray and tape.is_outermost
                leaves.append(leaf.copy("K") if is_plain else fresh(tape, _plain(leaf)))
                self._inputs.append(tape.activate(leaves[-1]))
            under(tape, self._run, tape, leaves, kwargs)
        finally:
            state.tape = tape.outer  # Again, since Ctrl-C can stop either attempt but not both.
            tape.close()
        self._entries = tape.entries

    def __deepcopy__(self, memo: dict[int, Any]) -> "Recording":
        """A pullback is a method of this. Like any other function, it is its own copy."""
        return self

    def _prepare(self, tape: Tape) -> None:
        """Set up the tape, before anything is on it."""

    def _run(self, tape: Tape, leaves: list[Any], kwargs: dict[str, Any]) -> None:
        args = self._arguments.rebuild(leaves)
        with running(self._backend, is_active):
            self.value = follow(_calls.callee(self._f), args, kwargs)
        if not (self._once or within_gradient()):
            note_escapes(tape, [self._f, args, kwargs])
        self._finish(tape)

    def _finish(self, tape: Tape) -> None:
        if self._once and type(self.value) in INEXACT_SCALARS:  # A loss, which needs no tree.
            self._result, self._outputs = None, [tape.slots.get(id(self.value))]
            return
        self._result = result = Result(self.value)
        self._outputs = [tape.slot_of(values_of(leaf)) for leaf in result.leaves]
        if not self._once:  # The caller may change the results before it calls the pullback.
            self._lock = threading.RLock()
            self._process: int | None = None  # The one that is in a backward pass.
            keep_final_contents(tape)
            pairs = zip(result.leaves, self._outputs, strict=True)
            self.value = result.rebuild([_own_copy(tape, x) if slot else x for x, slot in pairs])

    def pullback(self, cotangent: Any) -> tuple[Any, ...]:
        """The gradient of each differentiated argument, for a cotangent of the value."""
        given = _calls.call((self._result or Result(self.value)).seeds, cotangent)
        seeds = [(self._outputs[at], seed) for at, seed in given if self._outputs[at] is not None]
        if self._once:
            return self._pull(self._entries, seeds)
        if self._process not in (None, os.getpid()):
            raise GradientError(
                "This process was forked while another thread was calling this pullback, so its "
                "copy is in the middle of that call. Call vjp again in this process."
            )
        with self._lock:  # A pass undoes writes for a while, so two must not overlap.
            outer = self._process
            try:
                self._process = os.getpid()
                return self._pull(self._entries.copy(), seeds)
            finally:
                self._process = outer

    def gradient(self, has_aux: bool) -> tuple[Any, ...]:
        """The gradient of each differentiated argument, for a value that is one real number."""
        loss = split_aux(self._f, self.value)[0] if has_aux else self.value
        check_scalar(self._f, loss)
        slot = self._outputs[0]
        if slot is None:
            return self._pull(self._entries, [])
        is_number = self._result is None or not is_array(loss)
        one = slot.dtype.type(1) if is_number else np.ones_like(unmasked(loss))
        return self._pull(self._entries, [(slot, one)])

    @isolated
    def _pull(self, entries: list[Any], seeds: list[Any]) -> tuple[Any, ...]:
        with running(self._backend, is_active):
            back, finish = walk, self._arguments.gradients
            if state.tape is not IDLE:
                back, finish = walk_nested, _calls.callee(finish)
            cotangents = _quietly(back, entries, seeds, self._inputs)
            check_for_nans(cotangents)
            gradients = finish(cotangents)
        for part in cotangents:
            if part is not None:
                return gradients
        warn_unused(self._f)
        return gradients


@np.errstate(all="ignore")  # Cheaper as a decorator than as a block.
def _quietly(f: Callable[..., Any], *args: Any) -> Any:
    return f(*args)


def values_of(result: Any) -> Any:
    """The array that holds the numbers of a Series or a masked array."""
    if is_table(result) and functors.trainables(result):
        return _calls.call(np.asarray, result)
    return unmasked(result)


def _own_copy(tape: Tape, result: Any) -> Any:
    if is_table(result) or is_masked(result):
        return under(tape.outer, _calls.call, result.copy)
    return fresh(tape, result) if is_array(result) else result


def _plain(leaf: Any) -> Any:
    if is_inexact(leaf):
        if is_array(leaf) and changes_numpy(leaf):
            raise subclass_error(leaf)
        return leaf
    if is_wrapper(leaf):
        return unwrapped(leaf)
    if isinstance(leaf, float | complex):  # A subclass.
        return float(leaf) if isinstance(leaf, float) else complex(leaf)
    raise TypeError(
        f"Cached differentiates floats and arrays, and an argument holds a {type(leaf).__name__}. "
        "Convert it with np.asarray."
    )
