"""Applying a rule to a call that has active arguments."""

from collections.abc import Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
from numpy import float64, ndarray

from plait import functors
from plait.functors.origins import home_of
from plait.rules import GradientError, stop_gradient
from plait.rules.context import detecting_nans, watch_for_nans
from plait.rules.engine import (
    Composite,
    NonDifferentiable,
    Rule,
    ScalarRule,
    Totals,
    captured_value_error,
    is_setting,
    user_line,
)

from .._derive._code import derived_function
from . import _calls
from ._arguments import Call, as_constants, kept
from ._crossing import back_to_device
from ._forward import Applied
from ._matrices import has_matrix, on_plain_views
from ._reach import reaches_active
from ._results import fresh, record
from ._tape import IDLE, Tape, state, under
from ._uploads import arguments_together
from ._values import INERT, SCALARS, duplicate, is_array, is_on_device

Args = tuple[Any, ...]

_SETTINGS = INERT | SCALARS
_JOINS = frozenset({np.concatenate, np.stack})
_MOVES = _JOINS | {np.copy, np.repeat, np.take, np.where}
_USUAL = _SETTINGS | {ndarray}


def apply_rule(rule: Rule, args: Args, kwargs: dict[str, Any], operator: Any = None) -> Any:
    """Compute a call that may involve active values, and record it on each tape that needs it.

    An ``operator`` computes the value in place of its ufunc, so that Python floats stay floats.
    """
    tape, given = state.tape, (rule, args, kwargs)
    rule, args, kwargs = rule.bind(args, kwargs)
    if (value := _apply_plainly(tape, rule, args, kwargs)) is not NotImplemented:
        return value
    if not _USUAL.issuperset(map(type, given[1])) and _needs_plain_views(*given):
        return on_plain_views(given[0].function, partial(apply_rule, given[0]), *given[1:])
    if isinstance(rule, Composite):
        return _calls.callee(rule.body)(*args, **kwargs)
    if not _USUAL.issuperset(map(type, args)):
        args = arguments_together(rule, args)
    if isinstance(rule, NonDifferentiable):
        if rule.function is stop_gradient:  # It must see what is active, to refuse what it misses.
            return as_constants(tape, stop_gradient(*args, **kwargs))
        return as_constants(tape, under(IDLE, _call_without, rule, args, kwargs, operator))
    call = Call(tape, rule, args)
    if kwargs:
        kwargs = {name: call.setting(value) for name, value in kwargs.items()}
    closures = () if rule.is_builtin else (rule.function, rule.body)
    if call.is_suspect or reaches_active(tape, closures, may_give_up=True):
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
    if type(value) in SCALARS and not _USUAL.issuperset(map(type, args)):
        pullback = _from_host(args, pullback)
    if detecting_nans.get():
        pullback = under(IDLE, watch_for_nans, rule.name, call.args, value, pullback)
    elif tape.is_forward:
        pullback = Applied(rule, call.args, kwargs, value, pullback)
    return record(tape, rule, value, pullback, call.targets)


def _needs_plain_views(rule: Rule, args: Args, kwargs: dict[str, Any]) -> bool:
    is_differentiated = rule.serves_a_library and not isinstance(rule, NonDifferentiable)
    return is_differentiated and has_matrix((*args, *kwargs.values()))


def _apply_plainly(tape: Tape, rule: Rule, args: Args, kwargs: dict[str, Any]) -> Any:
    """The short way, for one of plait's rules on numbers, arrays and settings alone."""
    if type(rule) is not Rule or kwargs or not rule.is_builtin:
        return NotImplemented
    values, targets = [*args], [*map(tape.slots.get, map(id, args))]
    for at, slot in enumerate(targets):
        if slot is None and (cls := type(arg := args[at])) not in _SETTINGS:
            if cls is ndarray and not arg.dtype.hasobject:
                if arg.base is not None:
                    targets[at] = tape.slot_of(arg)
                if targets[at] is None:
                    if not _USUAL.issuperset(map(type, args)) and any(map(is_on_device, args)):
                        return NotImplemented
                    values[at] = kept(tape, arg)
            elif cls is not tuple or not (INERT.issuperset(map(type, arg)) or is_setting(arg)):
                return NotImplemented
    if not any(targets) or detecting_nans.get():
        return NotImplemented
    return record_plainly(tape, rule, values, targets)


def record_plainly(tape: Tape, rule: Rule, values: Sequence[Any], slots: Sequence[Any]) -> Any:
    """Apply one of plait's rules to active arrays, copies of constant ones, and settings."""
    state.tape = tape.outer
    try:
        value, pullback = (rule.body if tape.is_outermost else _calls.callee(rule.body))(*values)
    finally:
        state.tape = tape
    if type(value) in SCALARS and type(values[0]) not in _USUAL:
        pullback = _from_host(values, pullback)
    if tape.is_forward:
        pullback = Applied(rule, values, {}, value, pullback)
    owns_memory = type(value) is ndarray and value.base is None and value.dtype.kind == "f"
    if type(value) is float64:
        value = duplicate(value) if tape.is_outermost else fresh(tape, value)
    elif not owns_memory or tape.holds(value) or tape.has_borrowed(value):
        return record(tape, rule, value, pullback, slots)
    tape.entries.append((Totals.pull_directly, tape.activate(value), pullback, slots))
    return value


def _from_host(args: Sequence[Any], pullback: Any) -> Any:
    """For a call whose result is a number, though an argument may be on a device."""
    array = next(filter(is_on_device, args), None)
    return pullback if array is None else back_to_device(array, pullback)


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
    return rule.call_as(_calls.callee(rule.body), args, kwargs)


def _evaluate_watched(tape: Tape, rule: Rule, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Apply a rule that has within its reach an active value that is not an argument.

    It may well not use that value. So it runs derived, with constants for its arguments, and its
    result must be a constant too.
    """
    value, pullback = _evaluate(rule, as_constants(tape, args, keep_outer=True), kwargs, None)
    if any(map(tape.holds, functors.fleaves(value))):
        raise captured_value_error(rule.function)
    return value, pullback


def _moves_objects(rule: Rule, args: Args) -> bool:
    """Tell whether a call only rearranges an array of objects, which keep their identities."""
    is_move = rule.is_builtin and (rule.is_view or rule.function in _MOVES)
    return is_move and any(is_array(x) and x.dtype.kind == "O" for x in functors.fleaves(args))


def _call_watched(tape: Tape, rule: Rule, args: Args, kwargs: dict[str, Any]) -> Any:
    """Likewise for a call that has no active argument, and so needs no pullback."""
    body: Any = getattr(rule.function, "__plait_body__", rule.function)
    if rule.function in _JOINS and is_array(args[0]):  # Its elements are the arrays to be joined.
        return _calls.call(rule.function, [*args[0]], *args[1:], **kwargs)
    if _moves_objects(rule, args):
        value = rule.call_function(args, kwargs)
        if not is_array(value) or value.dtype.kind == "O" or tape.holds(value):
            return value
    if rule.is_builtin and (body is rule.function or home_of(body).startswith("plait.rules")):
        if (value := _calls.choose.hand_over(rule, args, kwargs)) is not NotImplemented:
            return value
        raise GradientError(
            f"{user_line()} gives NumPy an object with a value inside it that needs a gradient, "
            "where Cached cannot follow it. Keep such objects in a list, and give NumPy numbers."
        )
    if type(body) is not FunctionType or (derived := derived_function(body)) is None:
        if reaches_active(tape, (body, *args, *kwargs.values())):
            raise captured_value_error(rule.function)
        return under(tape.outer, _call_without, rule, args, kwargs, None)
    value = derived(*args, **kwargs)
    if any(map(tape.holds, functors.fleaves(value))):
        raise captured_value_error(rule.function)
    if not tape.is_outermost and any(map(tape.outer.is_active, functors.fleaves(args))):
        return under(tape.outer, apply_rule, rule, args, kwargs)  # There its rule is needed.
    return value
