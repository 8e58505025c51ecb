"""Choosing how to transform a length, and filling the table for it."""

from .... import _ir as code
from ...._ir import F64, ONE, ZERO, Atom, op, select
from ...._ir.statements import Call
from ..._numpy import memory
from .stockham import Plan, each_factor, tabulate

_LONGEST = 2**48  # Longer than memory could hold, yet short enough that no size overflows.
_LARGEST_FACTOR = 64  # The last pass takes time in proportion to what the radices leave.


def plan_for(length: Atom, *, is_real: bool) -> Plan:
    """Make the plan for a positive length: once, and outside all loops if the length is."""
    length = code.representative(length)
    if length.depth == 0 and code.depth():
        with code.outermost():
            return plan_for(length, is_real=is_real)
    known = code.builder().scopes[-1].known
    keys = [(Plan, length, is_real, field) for field in Plan._fields]
    if keys[0] not in known:
        with code.untracked():
            # The check of the length may be on a branch that this code is now ahead of.
            valid = op("minimum", op("maximum", length, 1), _LONGEST)
            known.update(zip(keys, _new_plan(valid, is_real), strict=True))
    return Plan(*map(known.__getitem__, keys))


def _new_plan(whole: Atom, is_real: bool) -> Plan:
    step = 2 - (whole & 1) if is_real else ONE
    length = whole // step
    rest, _ = _factorised(length)
    is_direct = (rest < _LARGEST_FACTOR) & (rest * rest <= 16 * length)
    size = select(is_direct, length, _fast_length(2 * length - 1))
    table = memory.allocate([select(is_direct, 2 * step, 8) * size], F64).pointer
    plan = Plan(step, length, size, _factorised(size)[1] & 1, table)
    work = memory.allocate([select(is_direct, ZERO, plan.work_size(ONE))], F64).pointer
    code.emit(Call(tabulate(), plan.arguments(work), (table, work), size))
    return plan


def _factorised(size: Atom) -> tuple[Atom, Atom]:
    """The factor that no radix divides, and the number of passes."""
    remaining, count = code.cell_holding(size), code.cell_holding(ZERO)
    for _ in each_factor(remaining):
        code.copy(code.copy(count) + 1, count)
    rest = code.copy(remaining)
    return rest, code.copy(count) + select(rest > 1, 1, 0)


def _fast_length(least: Atom) -> Atom:
    """Round up to 5, 6, 7 or 8 times a power of two."""
    next_unit = code.cell_holding(ONE)
    with code.until(lambda: 8 * code.copy(next_unit) >= least):
        code.copy(2 * code.copy(next_unit), next_unit)
    unit = code.copy(next_unit)
    return code.ceil_divide(least, unit) * unit
