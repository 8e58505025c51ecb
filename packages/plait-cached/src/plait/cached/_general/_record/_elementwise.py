"""The short way for elementwise operations, on which a loop over small values spends its time.

Whatever is unusual, such as a list or a keyword, goes the long way. The code is written
out for one operand and for two, because a call costs as much as the arithmetic.
"""

from collections.abc import Callable
from typing import Any

from numpy import ndarray

from plait.rules import rule_for
from plait.rules.context import detecting_nans
from plait.rules.engine import Rule, ScalarRule, Totals

from ._arguments import kept
from ._rules import record_plainly
from ._tape import state, under
from ._values import NUMERIC

Function = Callable[..., Any]

_PULL = Totals.pull_elementwise
_is_detecting = detecting_nans.get


def unary(function: Function, compute: Function, otherwise: Function) -> Function:
    """Make an operation that has the rule of ``function``, and gets its value from ``compute``."""

    def operation(x: Any, /, *more: Any, **keywords: Any) -> Any:
        tape = state.tape
        if more or keywords or type(x) not in NUMERIC:
            return otherwise(x, *more, **keywords)
        slot = tape.slots.get(id(x))
        if slot is None and type(x) is ndarray:
            if x.dtype.hasobject:
                return otherwise(x)
            if x.base is not None:
                slot = tape.slot_of(x)
        if slot is None:
            return compute(x) if tape.is_outermost else under(tape.outer, operation, x)
        rule = rule_for(function)
        if type(rule) is not ScalarRule or not rule.is_total or _is_detecting():
            return otherwise(x)
        y = compute(x) if tape.is_outermost else under(tape.outer, operation, x)
        if y is x:  # As +x is, for a Python float.
            return y
        reads_x, reads_y = rule.reads[1]
        values = x if reads_x else None, y if reads_y else None
        tape.entries.append((_PULL, tape.activate(y), values, rule.partials[0], slot, None, None))
        return y

    return operation


def binary(function: Function, compute: Function, otherwise: Function) -> Function:
    """Make an operation that has the rule of ``function``, and gets its value from ``compute``."""

    def operation(a: Any, b: Any, /) -> Any:
        tape, type_a, type_b = state.tape, type(a), type(b)
        if type_a not in NUMERIC or type_b not in NUMERIC:
            return otherwise(a, b)
        slots = tape.slots
        left, right = slots.get(id(a)), slots.get(id(b))
        if left is None and type_a is ndarray:
            if a.dtype.hasobject:
                return otherwise(a, b)
            if a.base is not None:
                left = tape.slot_of(a)
        if right is None and type_b is ndarray:
            if b.dtype.hasobject:
                return otherwise(a, b)
            if b.base is not None:
                right = tape.slot_of(b)
        if left is None and right is None:
            return compute(a, b) if tape.is_outermost else under(tape.outer, operation, a, b)
        rule = rule_for(function)
        if type(rule) is not ScalarRule or not rule.is_total or _is_detecting():
            if type(rule) is not Rule or not rule.is_builtin or _is_detecting():
                return otherwise(a, b)
            # Such a rule, as for a matrix product, may keep both.
            a, b = kept(tape, a) if left is None else a, kept(tape, b) if right is None else b
            return record_plainly(tape, rule, (a, b), (left, right))
        y = compute(a, b) if tape.is_outermost else under(tape.outer, operation, a, b)
        first, second = rule.partials
        if first.is_one and second.is_one:  # A sum passes its cotangent on, and needs no values.
            tape.entries.append((_PULL, tape.activate(y), None, first, left, second, right))
            return y
        reads_a, reads_b, reads_y = rule.reads[1 if right is None else 2 if left is None else 3]
        if reads_a and left is None and type_a is ndarray:
            a = tape.snapshots.of(a) if tape.is_outermost else kept(tape, a)
        elif reads_b and right is None and type_b is ndarray:
            b = tape.snapshots.of(b) if tape.is_outermost else kept(tape, b)
        values = a if reads_a else None, b if reads_b else None, y if reads_y else None
        tape.entries.append((_PULL, tape.activate(y), values, first, left, second, right))
        return y

    return operation
