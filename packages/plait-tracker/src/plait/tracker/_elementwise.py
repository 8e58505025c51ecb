"""The short way for elementwise operations, on which a loop over small values spends its time.

Whatever is unusual, such as two levels of nesting or a list, goes the general way. The code is
written out, for one operand and for two, because a call costs as much as the arithmetic.
"""

from typing import Any

from numpy import float32, float64, int64, ndarray

from plait.rules import rule_for
from plait.rules.engine import ScalarRule, Totals, detecting_nans

from ._apply import apply
from ._record import Function
from ._values import TrackedArray, TrackedNumber, current, tracked

_PULL = Totals.pull_elementwise
_TRACKED = frozenset({TrackedArray, TrackedNumber})
_NUMBERS = frozenset({float, int, bool, float64, float32, int64})


def apply_unary(ufunc: Function, forward: Function, a: Any) -> Any:
    """Give ``forward(a)``, where ``forward`` is the ufunc or its operator."""
    rule = rule_for(ufunc)
    tape = a._tape
    if type(rule) is not ScalarRule or not (tape.level and rule.is_total) or detecting_nans.get():
        return apply(ufunc, (a,), {}, forward)
    if a._view is not None:
        a = current(a)
    partial, x = rule.partials[0], a._value
    result = forward(x)
    output, reads = tracked(result, tape), partial.reads
    values = x if 0 in reads else None, result if 1 in reads else None
    tape.entries.append((_PULL, output._slot, values, partial, a._slot, None, None))
    return output


def apply_binary(ufunc: Function, forward: Function, a: Any, b: Any) -> Any:
    """Give ``forward(a, b)``, where ``forward`` is the ufunc or its operator."""
    rule = rule_for(ufunc)
    if type(rule) is not ScalarRule or not rule.is_total or detecting_nans.get():
        return apply(ufunc, (a, b), {}, forward)
    left, right = type(a) in _TRACKED, type(b) in _TRACKED
    other: Any
    if left and right:
        tape, other = a._tape, 0
        is_usual = b._tape is tape
    else:
        tape, other = (a._tape, b) if left else (b._tape, a) if right else (None, None)
        is_usual = type(other) in _NUMBERS or (type(other) is ndarray and other.dtype.kind != "O")
    if not (is_usual and tape.level):
        return apply(ufunc, (a, b), {}, forward)

    first, second = rule.partials
    x, y, first_slot, second_slot = a, b, None, None
    if left:
        a = a if a._view is None else current(a)
        x, first_slot = a._value, a._slot
    if right:
        b = b if b._view is None else current(b)
        y, second_slot = b._value, b._slot
    result = forward(x, y)
    output = tracked(result, tape)
    reads = rule.reads[left + 2 * right]
    if type(other) is ndarray and reads[left]:
        x, y = (x, tape.snapshots.of(y)) if left else (tape.snapshots.of(x), y)
    values = x if reads[0] else None, y if reads[1] else None, result if reads[2] else None
    tape.entries.append((_PULL, output._slot, values, first, first_slot, second, second_slot))
    return output
