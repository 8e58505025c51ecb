"""The short way for elementwise operations, on which a loop over small values spends its time.

Whatever is unusual, such as two levels of nesting or a list, goes the general way. The code is
written out, for one operand and for two, because a call costs as much as the arithmetic.
"""

from typing import Any

from numpy import float32, float64, int64, ndarray

from plait.rules import rule_for
from plait.rules.context import detecting_nans
from plait.rules.engine import ScalarRule, Totals

from ._apply import apply
from ._record import Function
from ._values import TrackedArray, TrackedNumber, current, tracked

_PULL = Totals.pull_elementwise
_is_detecting = detecting_nans.get
_TRACKED = frozenset({TrackedArray, TrackedNumber})
_NUMBERS = frozenset({float, int, bool, float64, float32, int64})


def apply_unary(ufunc: Function, forward: Function, a: Any) -> Any:
    """Give ``forward(a)``, where ``forward`` is the ufunc or its operator."""
    rule = rule_for(ufunc)
    tape = a._tape
    if type(rule) is not ScalarRule or not (tape.level and rule.is_total) or _is_detecting():
        return apply(ufunc, (a,), {}, forward)
    if a._view is not None:
        a = current(a)
    x = a._value
    y = forward(x)
    output = tracked(y, tape)
    reads_x, reads_y = rule.reads[1]
    values = x if reads_x else None, y if reads_y else None
    tape.entries.append((_PULL, output._slot, values, rule.partials[0], a._slot, None, None))
    return output


def apply_binary(ufunc: Function, forward: Function, a: Any, b: Any) -> Any:
    """Give ``forward(a, b)``, where ``forward`` is the ufunc or its operator."""
    rule = rule_for(ufunc)
    if type(rule) is not ScalarRule or not rule.is_total or _is_detecting():
        return apply(ufunc, (a, b), {}, forward)
    left, right = type(a) in _TRACKED, type(b) in _TRACKED
    if left and right:
        tape, constant = a._tape, None
        is_usual = b._tape is tape
    elif left or right:
        tape, constant = (a._tape, b) if left else (b._tape, a)
        cls = type(constant)
        is_usual = cls in _NUMBERS or (cls is ndarray and not constant.dtype.hasobject)
    else:
        is_usual = False
    if not (is_usual and tape.level):
        return apply(ufunc, (a, b), {}, forward)

    first_slot = second_slot = None
    if left:
        if a._view is not None:
            a = current(a)
        a, first_slot = a._value, a._slot
    if right:
        if b._view is not None:
            b = current(b)
        b, second_slot = b._value, b._slot
    y = forward(a, b)
    output = tracked(y, tape)
    first, second = rule.partials
    if first.is_one and second.is_one:  # A sum passes its cotangent on, and needs no values.
        values = None
    else:
        reads_a, reads_b, reads_y = rule.reads[3 if constant is None else 1 if left else 2]
        if reads_b and left and type(constant) is ndarray:
            b = tape.snapshots.of(b)
        elif reads_a and right and type(constant) is ndarray:
            a = tape.snapshots.of(a)
        values = a if reads_a else None, b if reads_b else None, y if reads_y else None
    tape.entries.append((_PULL, output._slot, values, first, first_slot, second, second_slot))
    return output
