"""Reading and writing parts of arrays."""

import operator
from typing import Any

import numpy as np
from numpy import float64

from plait.rules import GradientError
from plait.rules.arrays import is_basic_index
from plait.rules.engine import Totals, user_line

from . import _calls
from ._arguments import subclass_error, unwrapped
from ._backward import pull_view, undo_write
from ._matrices import plain
from ._memory import Buffer, owner_of
from ._reach import reaches_active
from ._results import fresh
from ._swap import Swap
from ._tape import IDLE, Tape, state, under
from ._uploads import operands_together
from ._values import (
    INERT,
    SCALARS,
    changes_numpy,
    is_array,
    is_masked,
    is_numeric,
    is_on_device,
    is_wrapper,
    unmasked,
)

# Another array could be made on the memory of these, and no base would lead from it to the first.
_LENDERS = frozenset({"PyCapsule", "nditer", "bytearray", "array", "mmap"})
_LONGEST_SEARCH = 10_000  # Values. A list of data that is longer would slow every call.
_LARGE_VIEW = 4096  # Elements.
_FEW_WINDOWS = 3  # To take fewer than one window in this many, index the memory beneath them.


def read(array: Any, index: Any) -> Any:
    """Give ``array[index]``, for a real array or a NumPy scalar."""
    tape = state.tape
    part = array[index] if tape.is_outermost else under(tape.outer, read, array, index)
    source = tape.slots.get(id(array))
    if source is None and not (is_array(array) and tape.holds(array)):
        is_text = tape.exports is not None and tape.exports.carries(array)
        return tape.start_exports().mark(part) if is_text else part
    is_basic = type(index) is int or is_basic_index(index)
    is_view = is_basic and is_array(part) and is_array(array)
    is_new_view = array.base is not None and tape.entries and tape.entries[-1][1] is source
    if is_new_view and _is_little_of(array, part):
        source = None  # As in x.T[i, j], where the view's own cotangent would be mostly zeros.
    if source is None:  # A view from before the last write. Only the part read need be found.
        if not is_view:
            buffer: Any = tape.buffer_of(array)
            place = buffer.locate(array, _frozen(tape, index))
            part, slot = _activate(tape, part)
            tape.entries.append((pull_view, slot, buffer.slot, *place))
        return part
    if is_view:
        slot = tape.activate_view(part)
    elif type(part) is float64 and part is not array:
        slot = tape.activate(part)
    else:
        part, slot = _activate(tape, part)
    index = index if type(index) is int else _frozen(tape, index)
    tape.entries.append((Totals.pull_read, slot, source, index))
    return part


def _is_little_of(view: Any, part: Any) -> bool:
    """Less is asked of a view that repeats its memory, as sliding windows do: it may be vast."""
    if view.size <= _LARGE_VIEW:
        return False
    repeats = view.nbytes > owner_of(view).nbytes
    return bool(view.size > (_FEW_WINDOWS if repeats else _LARGE_VIEW) * np.size(part))


def view_as(array: Any, cls: type) -> Any:
    """Give ``array.view(cls)``. It is known to be a view by its base, like any other."""
    view: Any = np.ndarray.view(array, cls)
    is_followed = cls is np.matrix or is_masked(view)
    if changes_numpy(view) and not is_followed and state.tape.is_active(array):
        raise subclass_error(view)
    return view


def _activate(tape: Tape, part: Any) -> tuple[Any, Any]:
    if not is_array(part):
        part = fresh(tape, part)
    elif part.base is not None:  # Indexing by arrays may give a transposed temporary.
        return part, tape.activate_buffer(part, owner_of(part))
    return part, tape.activate(part)


def _frozen(tape: Tape, index: Any) -> Any:
    if type(index) is tuple:
        return tuple([_frozen(tape, part) for part in index])
    if type(index) is slice or is_array(index):
        return tape.snapshots.of(index)
    if type(index) in INERT:
        return index
    if is_wrapper(index):
        return _frozen(tape, unwrapped(index))
    if hasattr(index, "__index__"):
        return operator.index(index)
    copy = np.array(index)
    return copy if copy.size else copy.astype(np.intp)


def write(target: Any, index: Any, value: Any) -> None:
    """Do ``target[index] = value``, for a real array."""
    tape = state.tape
    if tape is IDLE:
        target[index] = value
        return
    if type(index) is int and type(value) is float64 and tape.is_outermost and target.base is None:
        # The short way, for a loop that fills an active vector.
        slot, old = tape.slots.get(id(target)), target[index]
        if slot is not None and type(old) is float64:
            target[index] = value
            tape.expire_views(target)
            tape.written[id(target)] = target
            source = tape.slots.get(id(value))
            tape.entries.append((undo_write, target, index, old, slot, index, None, source))
            return
    if target.dtype.kind == "O" and not is_wrapper(value):
        # It is only held. What NumPy does with it later is checked then.
        target[index] = _as_objects(tape, value, np.broadcast_to(0, target.shape)[index].ndim)
        return
    if np.matrix in (type(target), type(value)):
        if type(target) is np.matrix and is_basic_index(index) and np.ndim(part := target[index]):
            target, index = part, ...  # A column keeps both its axes.
        write(plain(target), index, plain(value))
        return
    if type(value) is np.ndarray and type(target) is not np.ndarray:
        _, value = operands_together(target, value)
    if not is_numeric(value):
        value = _as_numeric(tape, value)
    elif type(value) not in SCALARS and value.dtype.hasobject and reaches_active(tape, (value,)):
        value = _calls.call(np.asarray, value, target.dtype)  # NumPy would call their __float__.
    elif is_on_device(value) and not value.ndim and type(target) is np.ndarray:
        value = _calls.call(value.item)  # As NumPy would, but so that its cotangent goes back.
    buffer, source = tape.buffer_of(target), tape.slot_of(value)
    if source is not None and target.dtype.kind not in "fc":
        _check_discards(target)
        source = None
    is_borrowed = tape.borrowed and id(owner_of(target)) in tape.borrowed
    if buffer is None and source is None and not is_borrowed:
        under(tape.outer, write, target, index, value)
        return
    index = index if type(index) is int else _frozen(tape, index)
    old = under(tape.outer, _copy_of_part, target, index)
    owner = target if target.base is None else owner_of(target)
    _check_dtype(target, owner.dtype if buffer is None else buffer.slot.dtype)
    if buffer is None:
        _check_can_hold(target, owner)
    under(tape.outer, write, target, index, value)
    if buffer is None:
        buffer = Buffer(tape.activate(owner), owner.strides, None)
    place, phase = (index, None) if target is owner else buffer.locate(target, index)
    tape.expire_views(owner)
    tape.written[id(owner)] = owner
    tape.entries.append((undo_write, target, index, old, buffer.slot, place, phase, source))


def _copy_of_part(array: Any, index: Any) -> Any:
    if state.tape is IDLE:
        part = array[index]
        return part if type(part) is float64 else part.copy()
    part = read(array, index)
    return _calls.call(np.copy, part) if is_array(part) else part


def _as_objects(tape: Tape, value: Any, ndim: int) -> Any:
    """Take apart the arrays that NumPy would, to fill so many axes, keeping each number active."""
    if is_array(value) and not value.ndim and tape.is_active(value):
        value = _calls.call(np.ndarray.item, unmasked(value))
    if not ndim:
        return value
    if type(value) in SCALARS:
        box = np.empty((), object)
        box[()] = value
        return box
    if type(value) in (list, tuple):
        return [x if type(x) in SCALARS else _as_objects(tape, x, ndim - 1) for x in value]
    if hasattr(value, "__array__") and reaches_active(tape, (value,)):
        array = _calls.call(np.asarray, value)
        if tape.is_active(array):
            return np.array(_calls.call(np.ndarray.tolist, array), object).reshape(array.shape)
        return array
    return value


def _as_numeric(tape: Tape, value: Any) -> Any:
    if is_wrapper(value):
        return unwrapped(value)
    if type(value) in INERT or not reaches_active(tape, (value,)):
        return value
    return _calls.call(np.asarray, value)


def _check_discards(target: Any) -> None:
    """Integers and booleans are constants. Anything else would hide the value from the tape."""
    if target.dtype.kind not in "iub":
        raise GradientError(
            f"{user_line()} writes a value that needs a gradient into an array of dtype "
            f"{target.dtype}, which cannot carry one. Use a float array, or a list."
        )


def _check_can_hold(target: Any, owner: Any) -> None:
    if changes_numpy(target):
        raise subclass_error(target)
    is_lent = type(getattr(owner.base, "obj", owner.base)).__name__ in _LENDERS
    if is_lent:
        raise GradientError(
            f"{user_line()} writes a value that needs a gradient into an array that Cached cannot "
            "follow, since it is on memory lent by another object. "
            "Write into a plain array, made with np.zeros or np.array."
        )


def _check_dtype(target: Any, dtype: Any) -> None:
    """A view that is written to must have its buffer's dtype, or be its real or imaginary half."""
    if target.dtype == dtype:
        return
    is_real = dtype.kind == "c" and target.dtype == np.finfo(dtype).dtype
    if not is_real or any(stride % dtype.itemsize for stride in target.strides):
        raise GradientError(
            f"{user_line()} writes through a view whose dtype is not that of its base, where a "
            "gradient is needed. Write to the base itself, or to its .real and .imag."
        )


def note_escapes(tape: Tape, roots: list[Any]) -> None:
    """Count as written the active arrays that a function has left where its caller may write."""

    def note(x: Any) -> Any:
        if is_array(x) and tape.holds(x):
            tape.written[id(owner_of(x))] = owner_of(x)
        return x

    Swap(note, most=_LONGEST_SEARCH)(roots)


def keep_final_contents(tape: Tape) -> None:
    """Let a pullback that outlives its call see written arrays as the call left them."""
    for owner in tape.written.values():
        whole = owner[...]  # The owner may be a rule's temporary, which tapes know only by views.
        tape.entries.append((undo_write, whole, ..., fresh(tape, whole), None, None, None, None))
