"""One call in forward mode. It records as a gradient call does, onto a tape that keeps nothing."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait import devices, functors
from plait.ad import Backend
from plait.ad.engine import check_for_nans, check_linear, irregular_like, running, split_aux
from plait.rules import GradientError
from plait.rules.engine import Slot, Slots, Totals, isolated

from ._gradient import Recording, values_of
from ._record import _forward
from ._record._backward import Entry, pull_view, undo_write, walk
from ._record._calls import call
from ._record._forward import Applied, Tangents
from ._record._tape import IDLE, Tape, is_active, state, under
from ._run._nested_pass import walk_nested

_BETWEEN_SWEEPS = 512  # Steps.
_FEW_ROWS = 2  # Up to here it is quicker to call a pullback for each row than to differentiate it.


class Pushforward(Recording):
    """A run of ``f`` that carries some tangents along.

    Args:
        directions: Each has a tangent, or None, for each differentiated leaf.
    """

    def __init__(
        self,
        backend: Backend,
        f: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Sequence[int],
        directions: Sequence[Tangents],
    ) -> None:
        self._directions = directions
        super().__init__(backend, f, args, kwargs, argnums, once=True)

    def _prepare(self, tape: Tape) -> None:
        tape.is_forward, tape.borrowed = True, None
        tape.entries = self._stream = _Stream(tape, len(self._directions))

    def _run(self, tape: Tape, leaves: list[Any], kwargs: dict[str, Any]) -> None:
        for at, slot in enumerate(self._inputs):
            given = [direction[at] for direction in self._directions]
            slot.tangents = [under(tape.outer, call, _forward.own_copy, slot, x) for x in given]
        try:
            super()._run(tape, leaves, kwargs)
        finally:
            tape.entries = []  # They refer to each other.

    def _finish(self, tape: Tape) -> None:
        floats = functors.flatten(self.value).parameters
        self._slots = {id(leaf): tape.slot_of(values_of(leaf)) for leaf in floats}

    @isolated
    def derivatives(self, has_aux: bool) -> list[Tangents]:
        """For each direction, the tangent of each float of the result."""
        value = split_aux(self._f, self.value)[0] if has_aux else self.value
        outputs, found = functors.flatten(value).parameters, []
        with running(self._backend, is_active):
            columns = [self._stream.tangents_of(self._slots[id(leaf)]) for leaf in outputs]
            for at in range(len(self._directions)):
                tangents = [column[at] for column in columns]
                check_for_nans(tangents)
                found.append(call(_forward.finished, tangents, outputs))
        return found


class _Stream(list[Entry]):
    """Takes the place of a tape's entries, and stays empty while tangents can be carried on.

    A step may have a derivative only for some uses of its result, as the vectors of a full SVD
    do, or have none and not be needed. From such a step on, entries are kept as for reverse mode,
    and their backward pass is transposed at the end.
    """

    def __init__(self, tape: Tape, count: int) -> None:
        self._tape, self._count, self._until_sweep = tape, count, _BETWEEN_SWEEPS

    def append(self, entry: Entry) -> None:
        tape = self._tape
        if not tape.is_forward:
            return super().append(entry)
        try:
            under(tape.outer, self._push, entry)
        except GradientError:
            tape.is_forward = False
            return super().append(_with_plain_pullback(entry))
        self._until_sweep -= 1
        if not self._until_sweep:
            self._until_sweep = _BETWEEN_SWEEPS + tape.forget_the_dead()
        return None

    @np.errstate(all="ignore")
    def tangents_of(self, slot: Slot | None) -> Tangents:
        """Those of a value as the run leaves it."""
        if slot is None:
            return [None] * self._count
        if not self:
            return _forward.shared(slot)
        read = [slot, *[source for entry in self for source in _sources_of(entry)]]
        return self._transposed(self, slot, [x for x in _slots_in(read) if hasattr(x, "tangents")])

    @np.errstate(all="ignore")
    def _push(self, entry: Entry) -> None:
        step, applied = entry[0], entry[-2]
        if step is Totals.pull_elementwise:
            call(_forward.push_elementwise, entry)
        elif step is Totals.pull_read or step is pull_view:
            call(_forward.push_part, entry)
        elif step is undo_write:
            call(_forward.push_write, entry, self._count)
        elif type(applied) is Applied and _forward.has_a_shortcut(applied, entry[1], entry[-1]):
            call(_forward.push_call, applied, entry[1], entry[-1], self._count)
        else:
            steps, results = [_with_plain_pullback(entry)], _slots_in(entry[1:2])
            found = [self._transposed(steps, result, _sources_of(entry)) for result in results]
            for result, tangents in zip(results, found, strict=True):
                result.tangents = tangents

    def _transposed(self, entries: list[Entry], result: Slot, sources: list[Slot]) -> Tangents:
        """Get a result's tangents from the backward pass that leads to some sources."""
        tangents = (x for source in sources for x in source.tangents if x is not None)
        like = devices.unwrap(next(tangents, 0.0))
        if not (size := math.prod(result.shape)):
            return [None] * self._count
        if size > _FEW_ROWS:
            seed = irregular_like(result.zeros(like))
            try:
                return self._differentiated(entries, result, sources, seed)
            except GradientError:  # A pullback may run compiled code, or clip. Rows only call it.
                pass
        rows = []
        for unit in (1, 1j) if result.dtype.kind == "c" else (1,):
            for at in np.ndindex(result.shape):
                seed = result.zeros(like)
                seed[at] = unit
                rows.append(_walk([*entries], [(result, seed[()])], sources))
        found: Tangents = call(_forward.from_rows, result, rows, sources, self._count)
        return found

    def _differentiated(
        self, entries: list[Entry], result: Slot, sources: list[Slot], seed: Any
    ) -> Tangents:
        """Transpose a backward pass by taking its own, at some seed."""
        local = Tape(state.tape)
        try:
            start = local.activate(seed)
            parts = under(local, walk_nested, [*entries], [(result, seed)], sources)
            ends = [None if part is None else local.slot_of(part) for part in parts]
        finally:
            local.close()
        columns, found = [_forward.shared(source) for source in sources], []
        for at in range(self._count):
            tangents = [column[at] for column in columns]
            pairs = zip(ends, tangents, strict=True)
            seeds = [(end, tangent) for end, tangent in pairs if end and tangent is not None]
            found += _walk(local.entries.copy(), seeds, [start])
            check_linear([seed], parts, tangents, found[-1:])
        return found


def _walk(entries: list[Entry], seeds: list[Any], inputs: list[Slot]) -> list[Any]:
    return (walk if state.tape is IDLE else walk_nested)(entries, seeds, inputs)


def _with_plain_pullback(entry: Entry) -> Entry:
    is_wrapped = type(entry[-2]) is Applied
    return (*entry[:-2], entry[-2].pullback, entry[-1]) if is_wrapped else entry


def _sources_of(entry: Entry) -> list[Slot]:
    """The slots to which a step passes cotangents."""
    step = entry[0]
    if step is Totals.pull_elementwise:
        return _slots_in(entry[4::2])
    if step is undo_write:
        return _slots_in([entry[4], entry[7]])
    is_call = step is Totals.pull_rule or step is Totals.pull_directly
    return _slots_in(entry[-1] if is_call else entry[2:3])


def _slots_in(targets: Sequence[Any]) -> list[Slot]:
    found: dict[Slot, None] = {}
    for target in targets:
        for slot in target.slots if type(target) is Slots else [target]:
            if type(slot) is Slot:
                found[slot] = None
    return [*found]
