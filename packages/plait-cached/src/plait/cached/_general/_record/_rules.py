"""Applying a rule to a call that has active arguments."""

from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np
from numpy import ndarray

from plait import devices, functors
from plait.rules import GradientError
from plait.rules.engine import (
    Composite,
    NonDifferentiable,
    Rule,
    ScalarRule,
    Slot,
    Slots,
    captured_value_error,
    detecting_nans,
    level_of,
    user_line,
    watch_for_nans,
)

from .._derive._code import derived_function
from .._run import _calls
from ._backward import pull_rule, pull_tree, pull_view
from ._reach import reaches_active
from ._results import adopt, fresh
from ._tape import IDLE, Tape, state, under
from ._values import INERT, NUMERIC, SCALARS, duplicate, is_array, is_numeric, is_wrapper

Args = tuple[Any, ...]

_SETTINGS = INERT | SCALARS


def apply_rule(rule: Rule, args: Args, kwargs: dict[str, Any], operator: Any = None) -> Any:
    """Compute a call that may involve active values, and record it on each tape that needs it.

    An ``operator`` computes the value in place of its ufunc, so that Python floats stay floats.
    """
    tape = state.tape
    rule, args, kwargs = rule.bind(args, kwargs)
    sort = type(rule)
    if sort is Rule and rule.is_builtin and tape.is_outermost and not kwargs:
        if (value := _apply_plainly(tape, rule, args)) is not NotImplemented:
            return value
    if sort is Composite:
        return _calls.callee(rule.body)(*args, **kwargs)
    if sort is NonDifferentiable:
        return _constants(tape, under(IDLE, _call_without, rule, args, kwargs, operator))
    call = _Call(tape, rule, args)
    if kwargs:
        kwargs = {name: call.setting(value) for name, value in kwargs.items()}
    if call.is_suspect or (
        not rule.is_builtin and reaches_active(tape, (rule.function, rule.body))
    ):
        if not any(call.targets):
            return _call_watched(tape, rule, args, kwargs)
        value, pullback = _evaluate_watched(tape, rule, call.args, kwargs)
    elif any(call.targets):
        state.tape = tape.outer
        try:
            value, pullback = _evaluate(rule, call.args, kwargs, operator)
        finally:
            state.tape = tape
    else:
        return under(tape.outer, _call_without, rule, args, kwargs, operator)
    if detecting_nans.get():
        pullback = under(IDLE, watch_for_nans, rule.name, call.args, value, pullback)
    return _record(tape, rule, value, pullback, call.targets)


def _apply_plainly(tape: Tape, rule: Rule, args: Args) -> Any:
    """The short way, for one of plait's rules on numbers, arrays and settings alone."""
    values, targets, find = [], [], tape.slots.get
    for arg in args:
        slot, cls = find(id(arg)), type(arg)
        if slot is None:
            if cls is ndarray and not arg.dtype.hasobject:
                if arg.base is None or (slot := tape.slot_of(arg)) is None:
                    arg = tape.snapshots.of(arg)
            elif cls not in _SETTINGS and not (cls is tuple and INERT.issuperset(map(type, arg))):
                return NotImplemented
        values.append(arg)
        targets.append(slot)
    if not any(targets) or detecting_nans.get():
        return NotImplemented
    state.tape = IDLE
    try:
        value, pullback = rule.body(*values)
    finally:
        state.tape = tape
    if type(value) is ndarray and value.base is None and value.dtype.kind == "f":
        if not tape.holds(value):
            tape.entries.append((pull_rule, tape.activate(value), rule, pullback, targets))
            return value
    return _record(tape, rule, value, pullback, targets)


def _call_without(rule: Rule, args: Args, kwargs: dict[str, Any], operator: Any) -> Any:
    """Nothing is active on the tape that asked, but something may be on one around it."""
    if operator is not None:
        return operator(*args)
    if state.tape is IDLE:
        return rule.call_function(args, kwargs)
    return apply_rule(rule, args, kwargs)


def _evaluate(rule: Rule, args: Sequence[Any], kwargs: dict[str, Any], operator: Any) -> Any:
    if isinstance(rule, ScalarRule):
        value = (operator or _calls.callee(rule.function))(*args)
        return value, rule.pullback(args, value)
    pair = _calls.callee(rule.body)(*args, **kwargs)
    if type(pair) is not tuple or len(pair) != 2 or not callable(pair[1]):
        raise GradientError(f"The rule for {rule.name} must return a pair (value, pullback).")
    return pair


def _evaluate_watched(tape: Tape, rule: Rule, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Apply a rule that has within its reach an active value that is not an argument.

    It may well not use that value. So it runs derived, with constants for its arguments, and its
    result must be a constant too.
    """
    value, pullback = _evaluate(rule, _constants(tape, args, keep_outer=True), kwargs, None)
    if any(map(tape.holds, functors.fleaves(value))):
        raise captured_value_error(rule.function)
    return value, pullback


def _call_watched(tape: Tape, rule: Rule, args: Args, kwargs: dict[str, Any]) -> Any:
    """Likewise for a call that has no active argument, and so needs no pullback."""
    body = getattr(rule.function, "__plait_body__", rule.function)
    if rule.is_builtin and not rule.name.startswith(("plait.nn", "plait.ad")):
        raise GradientError(
            f"{user_line()} gives NumPy an object with a value inside it that needs a gradient, "
            "where Cached cannot follow it. Keep such objects in a list, and give NumPy numbers."
        )
    if type(body) is not FunctionType or (derived := derived_function(body)) is None:
        raise captured_value_error(rule.function)
    value = derived(*args, **kwargs)
    if any(map(tape.holds, functors.fleaves(value))):
        raise captured_value_error(rule.function)
    if not tape.is_outermost and any(map(tape.outer.is_active, functors.fleaves(args))):
        return under(tape.outer, apply_rule, rule, args, kwargs)  # There its rule is needed.
    return value


class _Call:
    """The arguments of a call as its rule gets them, and where their cotangents go.

    Attributes:
        args: Active values as they are, since writes to those are undone, and copies of the rest.
        is_suspect: Some argument is not a tree, and has an active value inside.
    """

    __slots__ = ("_rule", "_tape", "args", "is_suspect", "targets")

    def __init__(self, tape: Tape, rule: Rule, args: Args) -> None:
        self._tape, self._rule, self.is_suspect = tape, rule, False
        self.args: list[Any] = []
        self.targets: list[Slot | Slots | None] = []
        for arg in args:
            cls = type(arg)
            if cls in INERT:
                value, target = arg, None
            elif cls in NUMERIC or is_array(arg):
                value, target = self._leaf(arg)
            else:
                value, target = self._tree(arg)
            self.args.append(value)
            self.targets.append(target)
        if isinstance(rule, ScalarRule):
            for partial, target in zip(rule.partials, self.targets, strict=True):
                if target is not None:
                    partial.check_known()

    def setting(self, value: Any) -> Any:
        """Give a keyword argument, which has no place in the pullback's result."""
        if type(value) in INERT:
            return value
        value, target = self._tree(value)
        if target is not None:
            raise captured_value_error(self._rule.function)
        return value

    def _tree(self, tree: Any) -> tuple[Any, Any]:
        if type(tree) is tuple and INERT.issuperset(map(type, tree)):
            return tree, None
        layout = functors.flatten(tree)
        if len(layout.leaves) == 1 and layout.leaves[0] is tree:
            return self._leaf(tree)
        pairs = [self._leaf(leaf) for leaf in layout.leaves]
        slots = [slot for _, slot in pairs]
        rebuilt = layout.rebuild([value for value, _ in pairs])
        return rebuilt, Slots(_emptied(layout), slots) if any(slots) else None

    def _leaf(self, leaf: Any) -> tuple[Any, Any]:
        tape = self._tape
        if not is_numeric(leaf):
            if is_wrapper(leaf):
                return self._leaf(unwrapped(leaf))
            if type(leaf) not in INERT and reaches_active(tape, (leaf,)):
                self.is_suspect = True
            return tape.snapshots.of(leaf) if functors.is_array(leaf) else leaf, None
        slot = tape.slot_of(leaf)
        if slot is None and is_array(leaf) and leaf.dtype.hasobject:
            self.is_suspect |= reaches_active(tape, (leaf,))
        return leaf if slot is not None or type(leaf) in SCALARS else snapshot(tape, leaf), slot


def snapshot(tape: Tape, array: Any) -> Any:
    """A copy of an array that is constant on this tape, which later writes do not reach."""
    if tape.is_outermost or not tape.outer.is_active(array):
        return tape.snapshots.of(array)
    return fresh(tape, array)


def unwrapped(wrapper: Any) -> Any:
    """The array in another engine's wrapper, which must not be recording."""
    if level_of(wrapper):
        raise GradientError(
            f"{user_line()} gives Cached a value that another engine is differentiating. Engines "
            "do not nest in each other: pass the same backend to both gradient calls."
        )
    return devices.unwrap(wrapper)


def _constants(tape: Tape, tree: Any, *, keep_outer: bool = False) -> Any:
    """A tree with copies in place of its active leaves."""
    if type(tree) in INERT or (type(tree) is tuple and INERT.issuperset(map(type, tree))):
        return tree

    def constant(leaf: Any) -> Any:
        if keep_outer:
            return fresh(tape, leaf) if tape.holds(leaf) else leaf
        return duplicate(leaf) if tape.is_active(leaf) else leaf

    if is_numeric(tree):
        return constant(tree)
    layout = functors.flatten(tree)
    return (
        layout.rebuild([*map(constant, layout.leaves)])
        if any(map(tape.is_active, layout.leaves))
        else tree
    )


def _record(tape: Tape, rule: Rule, value: Any, pullback: Any, targets: Any) -> Any:
    layout = None if is_numeric(value) else functors.flatten(value)
    if layout is None or (len(layout.leaves) == 1 and layout.leaves[0] is value):
        value, slot = adopt(tape, rule, value)
        if slot is not None:
            tape.entries.append((pull_rule, slot, rule, pullback, targets))
        return value
    pairs = [adopt(tape, rule, leaf) for leaf in layout.leaves]
    results = [(slot, slot and _sample(leaf)) for leaf, slot in pairs]
    tape.entries.append((pull_tree, results, _emptied(layout), rule, pullback, targets))
    return layout.rebuild([leaf for leaf, _ in pairs])


def _emptied(layout: functors.Flattened) -> functors.Flattened:
    """The same tree, keeping no array alive. Its leaves must still be arrays, to stay tied."""
    blanks = [np.empty(0) if functors.is_array(leaf) else None for leaf in layout.leaves]
    return functors.flatten(layout.rebuild(blanks))


def _sample(leaf: Any) -> Any:
    """Something small on the same device."""
    return np.empty_like(leaf, shape=0) if is_array(leaf) else 0.0


def cast_number(x: Any, number: Any) -> Any:
    """Give ``number``, which is the active ``x`` as a Python float or complex number."""
    if number is x:
        return x
    tape = state.tape
    while tape is not IDLE:
        if (source := tape.slot_of(x)) is not None:
            tape.entries.append((pull_view, tape.activate(number), source, ..., None))
        tape = tape.outer
    return number
