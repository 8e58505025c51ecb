"""Which array owns some memory, and where in it a view's elements lie."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from plait.rules import GradientError
from plait.rules.arrays import is_basic_index
from plait.rules.engine import Slot, user_line

from ._values import is_array


def owner_of(array: Any) -> Any:
    """The last array in the chain of bases, which may pass through other objects."""
    owner, base = array, array.base
    while base is not None:
        if is_array(base):
            owner = base
        beneath = base.obj if type(base) is memoryview else getattr(base, "base", None)
        base = None if beneath is base else beneath  # Cython's own arrays are their own base.
    return owner


def pointer_of(array: Any) -> int:
    """The address of an array's first element."""
    on_host = isinstance(array, np.ndarray)
    return int(array.__array_interface__["data"][0] if on_host else array.data.ptr)


def is_dense(array: Any) -> bool:
    """Tell whether the elements fill one stretch of memory, in some order of the axes."""
    if array.flags.c_contiguous:
        return True
    expected = array.itemsize
    for stride, length in sorted(zip(array.strides, array.shape, strict=True)):
        if length > 1 and stride != expected:
            return False
        expected *= length
    return True


class Buffer(NamedTuple):
    """A dense active array, whose one cotangent serves every view of its memory."""

    slot: Slot
    strides: tuple[int, ...]
    pointer: int | None  # None where it starts with its owner, since asking for that is slow.

    def locate(self, view: Any, index: Any = ...) -> tuple[Any, Any]:
        """Find ``view[index]`` in the buffer, at a cost in proportion to that part.

        Gives the index of the same elements in the buffer, and the phase: None, unless the view
        is real and the buffer complex, and then 1 for a real part and 1j for an imaginary one.
        """
        start = self.pointer or pointer_of(owner_of(view))
        slot, offset = self.slot, pointer_of(view) - start
        layout = view.shape, view.strides, view.dtype
        if not offset and layout == (slot.shape, self.strides, slot.dtype):
            return index, None
        if is_basic_index(index):
            parts = index if isinstance(index, tuple) else (index,)
            view = view[parts if any(part is ... for part in parts) else (*parts, ...)]
            offset, index = pointer_of(view) - start, ...
        is_whole = view.dtype == slot.dtype and index is ... and view.size
        if is_whole and (box := self._box(view, offset)):
            return box, None
        offsets = _offsets(view, offset)[index]
        phase = None if view.dtype == slot.dtype else self._phase(view, offsets)
        if not slot.shape:
            return ..., phase
        axes = zip(self.strides, slot.shape, strict=True)
        return tuple([offsets // (stride or 1) % length for stride, length in axes]), phase

    def _box(self, view: Any, offset: int) -> tuple[Any, ...] | None:
        """The integers and slices that give a view, where its axes are the buffer's, in order."""
        box: list[Any] = []
        remaining = list(zip(view.strides, view.shape, strict=True))[::-1]
        for stride, length in zip(self.strides, self.slot.shape, strict=True):
            first = offset // stride % length if stride else 0
            if remaining and remaining[-1][0] == stride and first + remaining[-1][1] <= length:
                box.append(slice(first, first + remaining.pop()[1]))
            else:
                box.append(first)
        return None if remaining else tuple(box)

    def _phase(self, view: Any, offsets: Any) -> Any:
        if self.slot.dtype.kind != "c" or view.dtype != np.finfo(self.slot.dtype).dtype:
            raise GradientError(
                f"{user_line()} reads memory that needs a gradient as {view.dtype}, and it holds "
                f"{self.slot.dtype}. Convert it with astype, or wrap it in stop_gradient."
            )
        return np.where(offsets % self.slot.dtype.itemsize, 1j, 1).astype(self.slot.dtype)


def _offsets(view: Any, first: int) -> Any:
    offsets = np.zeros((), np.intp, like=view) + first
    for stride, length in zip(view.strides, view.shape, strict=True):
        offsets = offsets[..., None] + stride * np.arange(length, like=view)
    return offsets


def view_like(part: Any, whole: Any, actual: Any) -> Any:
    """The view of ``actual`` that ``part`` is of ``whole``, which has the same shape.

    Gives None if there is no such view, as when NumPy would have copied ``actual`` to reshape it.
    """
    if not isinstance(whole, np.ndarray) or part.dtype != whole.dtype:
        return None
    known, wanted = _offsets(whole, 0).ravel(), _offsets(part, pointer_of(part) - pointer_of(whole))
    order = np.argsort(known)
    places = order[np.searchsorted(known, wanted, sorter=order).clip(max=known.size - 1)]
    offsets = _offsets(actual, 0).ravel()[places]
    first = np.ravel(offsets)[0]
    steps = [np.take(offsets, min(1, n - 1), at).flat[0] - first for at, n in enumerate(part.shape)]
    start = np.unravel_index(np.ravel(places)[0], actual.shape)
    corner = actual[(*[slice(at, at + 1) for at in start], ...)]
    view = as_strided(corner, part.shape, steps, writeable=part.flags.writeable)
    is_same = (known[places] == wanted).all() and (_offsets(view, first) == offsets).all()
    return view if is_same else None
