"""Passing gradients through the rules of a state."""

from itertools import repeat
from typing import Any

import numpy as np

from plait.devices.extend import convert, is_half, uninterrupted

from ._arrays import widen
from ._rows import Rows
from ._rule import Array, Fused, Memory, Rule, scheduled
from ._stage import Slot, Stage
from ._state import State


class Pass:
    """One step, worked out but not yet taken, so that a rule that fails changes nothing.

    Attributes:
        changes: What to subtract from each parameter, in working form. It is None for one that
            stays as it is, or that a kernel changes in `commit`.
        is_learnt: Whether a setting carries a gradient, which a change in place would lose.
        rows: For each parameter whose gradient is `Rows`, their ids. Its rules see only those rows.
    """

    __slots__ = (
        "_fuse",
        "_kernels",
        "_masters",
        "_memories",
        "_row_kernels",
        "_served",
        "_stages",
        "_wide",
        "_xs",
        "changes",
        "is_learnt",
        "rows",
    )

    def __init__(
        self, state: State, xs: list[Array], dxs: list[Array | None], is_plain: bool, fuse: bool
    ) -> None:
        self.changes, self.is_learnt = dxs, False
        self._xs, self._fuse = xs, fuse
        self._wide = xs if is_plain else [widen(x, x) for x in xs]
        self.rows: dict[int, Array] = {}
        for index, dx in enumerate(dxs):
            if type(dx) is Rows:
                self.rows[index], dxs[index] = dx.ids, dx.values
        self._kernels: list[tuple[Fused, list[Slot], list[Array]]] = []
        self._row_kernels: list[tuple[Fused, Slot, Array]] = []
        self._memories: list[tuple[Slot, Memory]] = []
        self._stages: list[Stage] = []
        self._masters = {} if is_plain else _masters_after(state, xs, self.rows)
        self._served: set[int] = set()  # The ids of the stages whose masters a kernel steps.
        offered = dxs.copy()
        for stage in state._stages:
            slots = [slot for slot in stage.slots if dxs[slot.index] is not None]
            if slots:
                self._run(stage, slots)
            # A schedule keeps time while its parameters are frozen, but not while an earlier
            # rule holds their gradients back.
            is_frozen = all(offered[slot.index] is None for slot in stage.slots)
            if slots or is_frozen or id(stage) in self._served:
                self._stages.append(stage)

    def _run(self, stage: Stage, slots: list[Slot]) -> None:
        changes, xs, wide = self.changes, self._xs, self._wide
        everything = [changes[slot.index] for slot in slots]
        groups: dict[tuple[int, int, type, bool], list[Slot]] = {}
        for slot in slots:
            x = xs[slot.index]
            is_direct = slot.is_last and (wide[slot.index] is x or x.dtype.kind != "c")
            is_direct = is_direct or id(slot) in self._masters
            groups.setdefault((id(slot.rule), slot.count, type(x), is_direct), []).append(slot)
        for (*_, is_direct), group in groups.items():
            rule: Any = scheduled(group[0].rule, stage.steps)
            if rule._is_learnt():
                self.is_learnt, self._fuse = True, False
            rule = rule.given(everything)
            can_fuse = is_direct and self._fuse
            if can_fuse and getattr(rule, "_has_kernel", False):
                self._kernels.append((rule, group, [changes[slot.index] for slot in group]))
                for slot in group:
                    changes[slot.index] = None
                    if id(slot) in self._masters:
                        self._lend_master(*self._masters[id(slot)])
                continue
            for slot in group:
                if can_fuse and slot.index in self.rows and getattr(rule, "_fuses_rows", False):
                    self._row_kernels.append((rule, slot, changes[slot.index]))
                    changes[slot.index] = None
                else:
                    self._apply(rule, slot)

    def _lend_master(self, stage: Stage, slot: Slot) -> None:
        """Have the kernel step a parameter's master, which `commit` then rounds into the model."""
        rule: Any = slot.rule
        at = slot.index
        self._wide[at] = rule._master(slot.memory, self._xs[at], self._wide[at])
        self._memories.append((slot, (self._wide[at],)))
        self._served.add(id(stage))

    def _apply(self, rule: Rule, slot: Slot) -> None:
        x: Array = (self._wide if rule._widens else self._xs)[slot.index]
        dx: Array = self.changes[slot.index]
        earlier = slot.memory
        if (ids := self.rows.get(slot.index)) is not None:
            x, *parts = [_picked(item, ids) for item in (x, *earlier)]
            earlier = tuple(parts)
        result: Any = rule.apply(earlier, x, dx, slot.count + 1)
        if not (type(result) is tuple and len(result) == 2 and isinstance(result[0], tuple | list)):
            raise TypeError(
                f"{type(rule).__name__}.apply must return (memory, change), where the memory is a "
                "tuple as init gives it."
            )
        memory, change = result
        if change is not None and np.shape(change) != dx.shape:
            raise ValueError(
                f"{type(rule).__name__}.apply gave a change of shape {np.shape(change)} for a "
                f"gradient of shape {dx.shape}. The shapes must be the same."
            )
        if memory is not earlier:
            memory = tuple([_keepable(item, x, dx) for item in memory])
        self._memories.append((slot, memory))
        # Parameters are written one by one, so a change must not be one of them.
        is_parameter = change is x
        self.changes[slot.index] = x.copy() if is_parameter else change

    def commit(self) -> None:
        """Advance the state, and run the kernels."""
        xs, wide = self._xs, self._wide
        for rule, slots, dxs in self._kernels:
            memories = [slot.memory for slot in slots]
            rule._descend(memories, [wide[slot.index] for slot in slots], dxs, slots[0].count + 1)
            for slot in slots:
                if (x := xs[slot.index]) is not wide[slot.index]:
                    x[...] = convert(wide[slot.index], x.dtype)
                slot.count += 1
        for rule, slot, dx in self._row_kernels:
            ids = self.rows[slot.index]
            rule._descend_rows(slot.memory, xs[slot.index], ids, dx, slot.count + 1)
            slot.count += 1
        for slot, memory in self._memories:
            if (ids := self.rows.get(slot.index)) is not None:
                memory = tuple(map(_put_back, slot.memory, memory, repeat(ids)))
            slot.memory = memory
            slot.count += 1
        for stage in self._stages:
            stage.steps += 1


def _masters_after(
    state: State, xs: list[Array], rows: dict[int, Array]
) -> dict[int, tuple[Stage, Slot]]:
    """Find the slots that end a chain by keeping a master, each under the id of the one before."""
    found, latest = {}, dict[int, Slot]()
    for stage in state._stages:
        for slot in stage.slots:
            at, x = slot.index, xs[slot.index]
            is_whole_half = type(x) is np.ndarray and is_half(x.dtype) and at not in rows
            if slot.is_last and hasattr(slot.rule, "_master") and is_whole_half and at in latest:
                found[id(latest[at])] = stage, slot
            latest[at] = slot
    return found


def descend_at_once(state: State, xs: list[Array], dxs: list[Array]) -> bool:
    """Take the commonest step, one kernel call for the whole model, without planning a `Pass`.

    Every parameter must be in working form and have a gradient. Tell whether the step was taken.
    """
    if len(state._stages) != 1 or True in state.frozen:
        return False
    stage = state._stages[0]
    slots = stage.slots
    rule, count = slots[0].rule, slots[0].count
    for slot in slots:
        if slot.rule is not rule or slot.count != count:
            return False
    if not getattr(rule, "_has_kernel", False):
        return False
    if (rule := scheduled(rule, stage.steps))._is_learnt():
        return False
    uninterrupted(_run_kernel, rule, stage, xs, dxs)
    return True


def _run_kernel(rule: Any, stage: Stage, xs: list[Array], dxs: list[Array]) -> None:
    slots = stage.slots
    rule._descend([slot.memory for slot in slots], xs, dxs, slots[0].count + 1)
    for slot in slots:
        slot.count += 1
    stage.steps += 1


def _picked(item: Any, ids: Array) -> Any:
    return item.take(ids, axis=0) if np.ndim(item) else item


def _put_back(item: Any, part: Any, ids: Array) -> Any:
    if not np.ndim(item):
        return part
    item[ids] = part
    return item


def _keepable(item: Any, x: Array, dx: Array) -> Any:
    """A memory owns its arrays, and arithmetic on arrays of no dimensions gives scalars."""
    return np.copy(item) if item is x or item is dx or isinstance(item, np.generic) else item
