"""Tracing the branchless form of a composite: Python runs it, on values that write the typed form.

Nothing in between is stored, so the whole formula is one loop. What depends only on single numbers
is computed once, ahead of that loop.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plait.rules.engine import Composite

from ... import _ir as code
from ..._ir import F64
from ..._ir.declined import Declined, Unreachable
from ..._ir.statements import Accumulate
from . import maps, memory
from .elementwise import converted, where
from .values import Array, Number, Numeric, number


def traced(rule: Composite, args: Sequence[Any], kwargs: dict[str, Any]) -> Numeric:
    """Write a call. A run stops if any element is in doubt, and leaves it to the general tier."""
    assert rule.branchless is not None
    given, named = [*map(_operand, args)], {name: _operand(x) for name, x in kwargs.items()}
    state = code.builder()
    earlier, state.traced = dict(state.pending), rule.function
    try:
        with np.errstate(all="ignore"):
            value, is_in_doubt = map(memory.numeric, rule.branchless(*given, **named))
    except (Declined, Unreachable):
        raise
    except Exception as error:  # A library's code may do anything with what it takes for an array.
        raise Declined(f"this call of {rule.name} cannot be compiled ({error!r})") from error
    finally:
        state.traced = None
    doubts = where(is_in_doubt, 1.0, 0.0)
    state.pending = earlier  # What the formula made and did not use is never stored.
    if not value.ndim:
        code.check(number(doubts).atom.equals(0))
        return memory.strong(value)
    return _stored_if_sure(value, doubts)


def _operand(value: Any) -> Any:
    """In float64. NumPy itself works on a constant, which spares the program that work."""
    found = converted(memory.stored(memory.numeric(value)), F64)
    if isinstance(found, Number) and found.atom.value is not None:
        return np.float64(found.atom.value)
    return replace(found, is_read_only=True) if isinstance(found, Array) else memory.strong(found)


def _stored_if_sure(value: Numeric, doubts: Numeric) -> Numeric:
    """One loop stores the elements and counts the doubts."""
    result, zero = memory.allocate(value.shape, value.dtype), code.const(0, F64)
    count = code.cell_holding(zero)
    with maps.each(result.shape):
        item = maps.element(value, result.shape)
        code.emit(Accumulate(count, maps.element(doubts, result.shape), False))
        code.write(maps.spread(result, result.shape), item)
    code.check(code.copy(count).equals(0))
    return result
