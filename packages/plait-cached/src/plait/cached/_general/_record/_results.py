"""Making a rule's results active."""

from typing import Any

import numpy as np

from plait.rules import GradientError
from plait.rules.engine import Rule, Slot, user_line

from .._run import _calls
from ._memory import is_dense, owner_of
from ._tape import Tape, under
from ._values import INEXACT_SCALARS, duplicate, is_array

_PLAIN_ARRAYS = (np.ndarray, np.memmap)


def fresh(tape: Tape, x: Any) -> Any:
    """A copy of a number or array that is constant on a tape, and the same to those around it."""
    if tape.is_outermost or not tape.outer.is_active(x):
        return duplicate(x)
    if is_array(x):
        return under(tape.outer, _calls.call, np.copy, x)
    copy = duplicate(x)
    while not tape.is_outermost:
        tape = tape.outer
        if (slot := tape.slots.get(id(x))) is not None:
            tape.share(copy, slot)
    return copy


def adopt(tape: Tape, rule: Rule, value: Any) -> tuple[Any, Slot | None]:
    """Give one result of a rule, or a copy where its identity or memory is taken, and its slot."""
    cls = type(value)
    if cls in INEXACT_SCALARS:
        value = fresh(tape, value)
        return value, tape.activate(value)
    if not is_array(value):
        if isinstance(value, float | complex) or (
            rule.is_builtin and hasattr(cls, "__array_ufunc__")
        ):
            if not isinstance(value, np.generic):
                raise refuse_result(rule, value)
        return value, None
    kind = value.dtype.kind
    if kind == "O" or (
        cls not in _PLAIN_ARRAYS and isinstance(value, np.matrix | np.ma.MaskedArray)
    ):
        raise refuse_result(rule, value)
    if kind not in "fc":
        return value, None
    owner = value if value.base is None else owner_of(value)
    is_taken = tape.holds(owner)
    if is_taken and rule.is_view:
        if id(value) in tape.slots or value is owner:  # The argument itself: it needs no new step.
            return value, None
        return value, tape.activate_view(value)
    # A rule from outside may return an array that it, or the program, goes on using.
    if is_taken or not (rule.is_builtin and (value is owner or is_dense(value))):
        value = owner = fresh(tape, value)
    return value, tape.activate(value) if value is owner else tape.activate_buffer(value, owner)


def refuse_result(rule: Rule, value: Any) -> GradientError:
    """The error for a result that depends on an active value, and cannot carry a gradient."""
    is_objects = is_array(value) and value.dtype.kind == "O"
    what = "an array of objects" if is_objects else f"a {type(value).__name__}"
    return GradientError(
        f"{rule.name} at {user_line()} gives {what}, which cannot carry a gradient. Convert its "
        "arguments to plain float arrays first, with np.asarray(x, dtype=float)."
    )
