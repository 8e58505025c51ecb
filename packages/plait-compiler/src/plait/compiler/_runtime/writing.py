"""Whether machine code may write to an array of the caller's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_MOST_WORK = 1000  # For NumPy's exact test of whether two arrays overlap.


def can_write(place: int, sources: Sequence[Any]) -> bool:
    """An input is written through a private copy, which no other input would see."""
    array = sources[place]
    others = [x for at, x in enumerate(sources) if at != place and type(x) is np.ndarray]
    if not array.flags.writeable or _overlaps_itself(array):
        return False
    try:
        return not any(np.shares_memory(array, x, max_work=_MOST_WORK) for x in others)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return False


def _overlaps_itself(array: Any) -> bool:
    reach = 1
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < reach:
            return bool(array.size)
        reach += stride * (size - 1)
    return False
