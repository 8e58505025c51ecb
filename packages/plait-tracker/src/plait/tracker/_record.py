"""Calling a rule on plain values, and putting its pullback on the tape."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from plait import functors
from plait.rules.context import detecting_nans, watch_for_nans
from plait.rules.engine import (
    Rule,
    ScalarRule,
    Slot,
    Slots,
    Totals,
    captured_value_error,
    check_not_bfloat16,
    is_setting,
    level_of,
)

from ._constants import check_constant
from ._memory import view_of
from ._tape import Tape
from ._values import Tracked, TrackedArray, current, plain_copy, resolve, stale, tracked

Function = Callable[..., Any]

_RESULTS = frozenset({np.ndarray, np.float64, np.float32})
_SETTINGS = frozenset({float, int, bool, complex, np.int64, str, slice, type(None), type(...)})
LEAVES = _RESULTS | _SETTINGS
_PULL_DIRECTLY = Totals.pull_directly
_is_detecting = detecting_nans.get


def record_directly(rule: Rule, args: tuple[Any, ...]) -> Any:
    """The short way, for one of plait's own rules on arrays of one call and plain settings."""
    tape, values, slots, has_constants = None, [], [], False
    for arg in args:
        cls = type(arg)
        if cls is TrackedArray and (tape is None or arg._tape is tape):
            if arg._view is not None and arg._view.memory.version:
                return NotImplemented
            tape = arg._tape
            values.append(arg._value)
            slots.append(arg._slot)
            continue
        if cls is ndarray and not arg.dtype.hasobject:
            has_constants = True
        elif cls not in _SETTINGS:
            return NotImplemented
        values.append(arg)
        slots.append(None)
    if tape is None or not tape.level or _is_detecting():
        return NotImplemented
    if has_constants:
        for at, slot in enumerate(slots):
            if slot is None:
                values[at] = tape.snapshots.of_operand(values[at])
    result, pullback = rule.body(*values)
    if type(result) in _RESULTS and result.dtype.kind == "f":
        output = tracked(result, tape)
        tape.entries.append((_PULL_DIRECTLY, output._slot, pullback, slots))
        return output
    tree, results = _track_tree(rule, tape, result)
    tape.entries.append((Totals.pull_rule, results, rule, pullback, slots))
    return tree


def record(
    rule: Rule,
    tape: Tape,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    forward: Function | None = None,
) -> Any:
    """Apply a rule to bound arguments, and give its result as values of the tape."""
    values: list[Any] = []
    targets: list[Slot | Slots | None] = []
    for arg in args:
        if type(arg) is TrackedArray and arg._tape is tape and arg._view is None:
            values.append(arg._value)
            targets.append(arg._slot)
        elif type(arg) in _SETTINGS:
            values.append(arg)
            targets.append(None)
        else:
            value, target = _lower(arg, tape)
            values.append(value)
            targets.append(target)
    if type(rule) is ScalarRule:
        for partial, target in zip(rule.partials, targets, strict=True):
            if target is not None:
                partial.check_known()
        result = (forward or rule.function)(*values)
        pullback = rule.pullback(values, result)
    elif kwargs:
        result, pullback = rule(*values, **tape.snapshots.of(kwargs))
    else:
        result, pullback = rule(*values)
    if _is_detecting():
        pullback = watch_for_nans(rule.name, values, result, pullback)
    if type(result) in _RESULTS and result.dtype.kind == "f":
        output: Any = tracked(result, tape)
        slots: Slot | Slots = output._slot
    else:
        output, slots = _track_tree(rule, tape, result)
    if not rule.is_builtin:
        for leaf in functors.fleaves(output):
            _lock_aliases(rule, leaf, args)
    tape.entries.append((Totals.pull_rule, slots, rule, pullback, targets))
    return output


def _track_tree(rule: Rule, tape: Tape, result: Any) -> tuple[Any, Slot | Slots]:
    flat = functors.flatten(result)
    trainable = set(flat.trainable)
    leaves = []
    for at, leaf in enumerate(flat.leaves):
        if level_of(leaf) >= tape.level:
            raise captured_value_error(rule.function)
        check_constant(leaf)
        check_not_bfloat16(rule.name, leaf)
        leaves.append(tracked(leaf, tape) if at in trainable else plain_copy(leaf))
    output = flat.rebuild(leaves)
    if isinstance(output, Tracked):
        return output, output._slot
    slots = [leaf._slot if at in trainable else None for at, leaf in enumerate(leaves)]
    return output, Slots(_layout_of(flat), slots)


def _lower(arg: Any, tape: Tape) -> tuple[Any, Slot | Slots | None]:
    """Give the value that a rule is to see for an argument, and where its cotangent goes."""
    if type(arg) in LEAVES:
        if type(arg) is np.ndarray and arg.dtype.kind == "O":
            check_constant(arg)
        return tape.snapshots.of(arg), None
    if isinstance(arg, Tracked):
        arg = current(arg)
        if isinstance(arg, Tracked) and arg._tape is tape:
            return arg._value, arg._slot
        return tape.snapshots.of(arg), None
    if is_setting(arg):
        return arg, None
    if type(arg) is tuple and LEAVES.issuperset(map(type, arg)):
        return tape.snapshots.of(arg), None
    flat = functors.flatten(arg)
    if flat.leaves and flat.leaves[0] is arg:
        check_constant(arg)
        return tape.snapshots.of(arg), None
    lowered = [_lower(leaf, tape) for leaf in flat.leaves]
    slots: list[Any] = [slot for _, slot in lowered]
    target = Slots(_layout_of(flat), slots) if any(slots) else None
    return flat.rebuild([value for value, _ in lowered]), target


def _layout_of(flat: functors.Flattened) -> functors.Flattened:
    """The same tree with its arrays dropped, so that an entry keeps none of them alive."""
    # An empty array stands in for each, since ties are what number the leaves.
    blanks = [np.empty(0, leaf.dtype) if functors.is_array(leaf) else leaf for leaf in flat.leaves]
    return functors.flatten(flat.rebuild(blanks))


def _lock_aliases(rule: Rule, output: Any, args: Sequence[Any]) -> None:
    """A rule may return its argument. A write to either would then have to reach the other."""
    for arg in map(resolve, args) if isinstance(output, TrackedArray) else ():
        if isinstance(arg, TrackedArray) and np.may_share_memory(
            stale(output), stale(current(arg))
        ):
            reason = f"whose memory the argument and the result of {rule.name} share"
            view_of(arg).memory.lock = view_of(output).memory.lock = reason
