"""Making a rule's results active."""

from typing import Any

import numpy as np

from plait import functors
from plait.rules import GradientError
from plait.rules.engine import Rule, Slot, Slots, Totals, check_not_bfloat16, user_line

from . import _calls
from ._backward import pull_view
from ._crossing import back_to_device
from ._memory import is_dense, owner_of
from ._tape import IDLE, Tape, state, under
from ._values import INEXACT_SCALARS, changes_numpy, duplicate, is_array, is_numeric, is_on_device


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


def _adopt(tape: Tape, rule: Rule, value: Any) -> tuple[Any, Slot | None]:
    """Give one result of a rule, or a copy where its identity or memory is taken, and its slot."""
    cls = type(value)
    if cls in INEXACT_SCALARS:
        value = fresh(tape, value)
        return value, tape.activate(value)
    if not is_array(value):
        check_not_bfloat16(rule.name, value)
        if not rule.is_builtin and functors.is_sparse(value) and value.dtype.kind in "fc":
            raise GradientError(
                f"{rule.name} at {user_line()} gives a sparse matrix, which the result of a rule "
                "cannot be. Return its data, and build the matrix from that outside the rule."
            )
        passes_for_array = rule.is_builtin and hasattr(cls, "__array_ufunc__")
        if passes_for_array or isinstance(value, float | complex):
            raise _refusal(rule, value)
        return value, None
    kind = value.dtype.kind
    if kind == "O" or changes_numpy(value):
        raise _refusal(rule, value)
    if kind not in "fc":
        check_not_bfloat16(rule.name, value)
        return value, None
    owner = value if value.base is None else owner_of(value)
    is_taken = tape.holds(owner)
    if is_taken and rule.is_view:
        if id(value) in tape.slots or value is owner:  # The argument itself: it needs no new step.
            return value, None
        return value, tape.activate_view(value)
    # A rule from outside may return an array that it, or the program, goes on using.
    is_taken = is_taken or tape.has_borrowed(owner)
    if is_taken or not (rule.is_builtin and (value is owner or is_dense(value))):
        value = owner = fresh(tape, value)
    return value, tape.activate(value) if value is owner else tape.activate_buffer(value, owner)


def _refusal(rule: Rule, value: Any) -> GradientError:
    """The error for a result that depends on an active value, and cannot carry a gradient."""
    is_objects = is_array(value) and value.dtype.kind == "O"
    what = "an array of objects" if is_objects else f"a {type(value).__name__}"
    return GradientError(
        f"{rule.name} at {user_line()} gives {what}, which cannot carry a gradient. Convert its "
        "arguments to plain float arrays first, with np.asarray(x, dtype=float)."
    )


def record(tape: Tape, rule: Rule, value: Any, pullback: Any, targets: Any) -> Any:
    """Note a step, and give the value of its rule with each leaf that can be active made so."""
    layout = None if is_numeric(value) else functors.flatten(value)
    if layout is None or (len(layout.leaves) == 1 and layout.leaves[0] is value):
        value, slot = _adopt(tape, rule, value)
        if slot is not None:
            tape.entries.append((Totals.pull_rule, slot, rule, pullback, targets))
        return value
    leaves = [*layout.leaves]
    slots: list[Slot | None] = [None] * len(leaves)
    trainable = set(layout.trainable)
    for at, leaf in enumerate(leaves):
        leaves[at], slot = _adopt(tape, rule, leaf)
        if at in trainable:  # The pullback gets zeros for one that needs no step.
            slots[at] = slot or Slot(leaf)
    tape.entries.append((Totals.pull_rule, Slots(emptied(layout), slots), rule, pullback, targets))
    return layout.rebuild(leaves)


def emptied(layout: functors.Flattened) -> functors.Flattened:
    """The same tree, keeping no array alive. Its leaves must still be arrays, to stay tied."""
    blanks = [np.empty(0, x.dtype) if is_array(x) else x for x in layout.leaves]
    return functors.flatten(layout.rebuild(blanks))


def cast_number(x: Any, number: Any) -> Any:
    """Give ``number``, which is the active ``x`` as a Python float or complex number."""
    if number is x:
        return x
    return standing_for(x, number, back_to_device(x) if is_on_device(x) else None)


def standing_for(x: Any, number: Any, pullback: Any) -> Any:
    """Make a new number active wherever ``x`` is. With no pullback, they share a cotangent."""
    tape = state.tape
    while tape is not IDLE:
        if (source := tape.slot_of(x)) is not None:
            slot = tape.activate(number)
            if pullback is None:
                tape.entries.append((pull_view, slot, source, ..., None))
            else:
                tape.entries.append((Totals.pull_directly, slot, pullback, (source,)))
        tape = tape.outer
    return number
