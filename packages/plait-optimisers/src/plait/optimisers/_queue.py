"""Steps that the device takes or passes over, with no wait and no changing number from the host.

The host cannot know how many of them were taken. So whatever counts steps lies in one vector on the
device, beside the rates that the schedules will give, until the state is settled.
"""

import functools
import operator
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import devices, functors
from plait.devices.extend import convert

from ._arrays import narrow, quietly, widen
from ._rule import Array, Gate, Memory, Rule, scheduled
from ._stage import Slot, Stage

_STEPS_AHEAD = 32


@dataclass(eq=False)
class _Group:
    """Slots of one stage that have one rule and one count, and are sure to keep in step.

    Attributes:
        behind: The nearest group before this one whose rule is a `Gate`.
        count: The place of their count in the vector.
        numbers: For each number in their memory, its place in the vector.
        rates: The places of the learning rates, of which only a schedule has more than one.
    """

    rule: Rule
    slots: list[Slot]
    behind: "_Group | None"
    is_fused: bool
    count: int
    numbers: dict[int, int]
    rates: slice


@dataclass
class _Link:
    """A stage, with the place in the vector of the steps that it has taken in the queue."""

    stage: Stage
    groups: list[_Group]
    taken: int


Gates = dict[_Group | None, Array]  # Whether a gradient gets past each. None is the caller's.
Write = tuple[Array, Array, Array]  # An array, its new value, and whether to write that.


class Queue:
    """The next few steps of a state, for as long as the same rules serve the same parameters."""

    def __init__(self, stages: list[Stage], xs: list[Array], dxs: list[Array | None]) -> None:
        self._stages, self._form = stages, _form(stages, xs, dxs)
        self._queued, self._room = 0, _STEPS_AHEAD
        self._initial: list[float] = []
        self._last_gate: list[_Group | None] = [None] * len(xs)
        self._links = [self._link(stage, xs, dxs) for stage in stages]
        self._vector = devices.to(np.array(self._initial, np.float64), devices.device_of(xs[0]))

    def _place(self, *numbers: float) -> int:
        self._initial += numbers
        return len(self._initial) - len(numbers)

    def _link(self, stage: Stage, xs: list[Array], dxs: list[Array | None]) -> _Link:
        groups: dict[Hashable, _Group] = {}
        for slot in stage.slots:
            if dxs[slot.index] is None:
                continue
            rule, x, behind = slot.rule, xs[slot.index], self._last_gate[slot.index]
            slot.memory = slot.memory or rule.init(x)  # As for MasterWeights, after a conversion.
            numbers = {at: n for at, n in enumerate(slot.memory) if not functors.is_array(n)}
            is_fused = slot.is_last and x.dtype.kind != "c" and getattr(rule, "_has_kernel", False)
            key = id(rule), slot.count, tuple(numbers.items()), behind, is_fused
            if key not in groups:
                count = self._place(slot.count)
                places = {at: self._place(number) for at, number in numbers.items()}
                rates = self._place_rates(rule, stage.steps)
                groups[key] = _Group(rule, [], behind, is_fused, count, places, rates)
            groups[key].slots.append(slot)
            if isinstance(rule, Gate):
                self._last_gate[slot.index] = groups[key]
        return _Link(stage, list(groups.values()), self._place(0))

    def _place_rates(self, rule: Any, step: int) -> slice:
        if not hasattr(rule, "lr"):
            rates = []
        elif callable(rule.lr):
            rates = _rates(rule, range(step, step + _STEPS_AHEAD))
            self._room = min(self._room, len(rates))
        else:
            rates = [rule.lr]
        return slice(self._place(*rates), len(self._initial))

    def takes(self, stages: list[Stage], xs: list[Array], dxs: list[Array | None]) -> bool:
        """Tell whether the next step is one of those that the queue was made for."""
        if self._queued >= self._room or stages is not self._stages:
            return False
        return _form(stages, xs, dxs) == self._form and all(
            self._is_on_schedule(group, link.stage)
            for link in self._links
            for group in link.groups
            if callable(getattr(group.rule, "lr", None))
        )

    def _is_on_schedule(self, group: _Group, stage: Stage) -> bool:
        """A schedule may read a variable that has changed since the queue began."""
        step = stage.steps + self._queued
        foreseen = self._initial[group.rates.start + self._queued]
        return _rates(group.rule, range(step, step + 1)) == [foreseen]

    @quietly
    def step(self, xs: list[Array], dxs: list[Array | None], allowed: Array) -> None:
        """Work out the whole step, and then write each part of it if its gradient got through."""
        changes: list[Array] = dxs.copy()
        gates: Gates = {None: allowed}
        kernels: list[tuple[Any, _Group, list[Array], Array]] = []
        writes: list[Write] = []
        for link in self._links:
            everything = _passed_on(link.groups, changes, gates)
            for group in link.groups:
                rule, gate = self._rule_now(group, link), gates[group.behind]
                t = self._at(group.count) + 1
                writes.append((self._at(group.count), t, gate))
                if isinstance(rule, Gate):
                    opens = rule._opens(self._memory(group, group.slots[0]), everything)
                    gates[group] = gate & opens
                else:
                    rule = rule.given(everything)
                if group.is_fused:
                    kernels.append((rule, group, [changes[s.index] for s in group.slots], t))
                    for slot in group.slots:
                        changes[slot.index] = None
                else:
                    writes += self._apply(rule, group, xs, changes, t, gate)
            writes.append((self._at(link.taken), self._at(link.taken) + 1, _moves_on(link, gates)))

        for rule, group, gradients, t in kernels:
            _descend(rule, group.slots, xs, gradients, t, gates[group.behind])
        for array, value, gate in writes:
            np.copyto(array, value, where=gate)
        for x, change, behind in zip(xs, changes, self._last_gate, strict=True):
            if change is not None:
                x -= np.where(gates[behind], narrow(change, x), 0)
        self._queued += 1

    def _at(self, place: int) -> Array:
        return self._vector[place, ...]

    def _memory(self, group: _Group, slot: Slot) -> Memory:
        pairs = enumerate(slot.memory)
        return tuple(self._at(group.numbers[at]) if at in group.numbers else x for at, x in pairs)

    def _rule_now(self, group: _Group, link: _Link) -> Any:
        rule: Any = group.rule
        if not hasattr(rule, "lr"):
            return rule
        if not callable(rule.lr):
            return rule._unchecked(lr=self._at(group.rates.start))
        taken = self._at(link.taken).astype(np.intp)
        return rule._unchecked(lr=self._vector[group.rates].take(taken))

    def _apply(
        self, rule: Any, group: _Group, xs: list[Array], changes: list[Array], t: Array, gate: Array
    ) -> list[Write]:
        """Replace each gradient of a group by its change, and give the writes to its memory."""
        writes, rules = [], {}
        for slot in group.slots:
            x, dx, earlier = xs[slot.index], changes[slot.index], self._memory(group, slot)
            if dx.dtype not in rules:
                rules[dx.dtype] = _in_precision(rule, dx.dtype)
            x = widen(x, x) if rule._widens else x
            memory, change = rules[dx.dtype].apply(earlier, x, dx, t)
            changes[slot.index] = change.astype(dx.dtype, copy=False)
            for at, (old, new) in enumerate(zip(earlier, memory, strict=True)):
                is_written = at in group.numbers and slot is not group.slots[0]
                if new is not old and not is_written:
                    writes.append((old, new, gate))
        return writes

    def settle(self) -> None:
        """Wait for the device, and put its counts into the stages."""
        numbers = devices.cpu(self._vector).tolist()
        for link in self._links:
            link.stage.steps += int(numbers[link.taken])
            for group in link.groups:
                for slot in group.slots:
                    memory = list(slot.memory)
                    for at, place in group.numbers.items():
                        memory[at] = type(memory[at])(numbers[place])
                    slot.memory, slot.count = tuple(memory), int(numbers[group.count])


def can_queue(stages: list[Stage]) -> bool:
    """A rule from elsewhere has been promised Python numbers for ``t`` and ``lr``."""
    rules = {id(slot.rule): slot.rule for stage in stages for slot in stage.slots}.values()
    are_ours = all(type(rule).__module__.startswith("plait.optimisers.") for rule in rules)
    return are_ours and not any(rule._is_learnt() for rule in rules)


def _form(stages: list[Stage], xs: list[Array], dxs: list[Array | None]) -> list[Any]:
    """What `adjust`, `freeze`, a missing gradient or a converted model would change."""
    leaves = [(type(x), x.dtype, dx is None) for x, dx in zip(xs, dxs, strict=True)]
    return [leaves, [slot.rule for stage in stages for slot in stage.slots]]


def _rates(rule: Rule, steps: range) -> list[float]:
    """Give a schedule's rates up to its first fault, which is no error unless that step comes."""
    rates = []
    with suppress(Exception):
        for step in steps:
            if (now := scheduled(rule, step))._is_learnt():
                break
            rates.append(vars(now)["lr"])
    return rates


def _in_precision(rule: Any, dtype: Any) -> Any:
    """Unlike a Python float, an array of float64 would promote a gradient of float32."""
    return rule._unchecked(lr=rule.lr.astype(dtype)) if hasattr(rule, "lr") else rule


def _passed_on(groups: list[_Group], changes: list[Array], gates: Gates) -> list[Array]:
    """List a stage's gradients. One that was held back must not count in a norm of the others."""
    pairs = [(changes[slot.index], group.behind) for group in groups for slot in group.slots]
    if len({group.behind for group in groups}) == 1:
        return [dx for dx, _ in pairs]
    return [np.where(gates[behind], dx, 0) for dx, behind in pairs]


def _moves_on(link: _Link, gates: Gates) -> Array:
    """Whether a stage's schedule moves on, as it also does while its parameters are frozen."""
    behinds = dict.fromkeys(group.behind for group in link.groups) or [None]
    return functools.reduce(operator.or_, [gates[behind] for behind in behinds])


def _descend(
    rule: Any, slots: list[Slot], xs: list[Array], dxs: list[Array], t: Array, allowed: Array
) -> None:
    stored = [xs[slot.index] for slot in slots]
    wide = [widen(x, x) for x in stored]
    rule._descend([slot.memory for slot in slots], wide, dxs, t, allowed)
    for x, widened in zip(stored, wide, strict=True):
        if x is not widened:
            x[...] = convert(widened, x.dtype)
