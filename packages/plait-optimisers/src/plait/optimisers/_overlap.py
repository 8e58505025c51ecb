"""Refusing parameters that share memory, which a step would change twice."""

import numpy as np
from numpy.lib.array_utils import byte_bounds

from plait import devices, functors

from ._rule import Array


def check_overlap(flat: functors.Flattened) -> None:
    arrays = [devices.unwrap(leaf) for leaf in flat.leaves]
    if all(getattr(x, "base", None) is None for x in arrays):  # Each owns its memory.
        return
    spans = sorted((*_span(x), at) for at, x in enumerate(arrays) if functors.is_array(x))
    trainable = set(flat.trainable)
    unfinished: list[tuple[int, int]] = []
    for start, stop, index in spans:
        unfinished = [(end, other) for end, other in unfinished if end > start]
        for _, other in unfinished:
            if trainable & {index, other} and np.shares_memory(arrays[index], arrays[other]):
                first, second = (flat.paths()[at] for at in sorted((index, other)))
                raise ValueError(
                    f"{first} and {second} are different arrays that overlap in memory, so a step "
                    "on one would change the other. To tie them, use the same array object in "
                    "both places, and take the view in the forward pass. Otherwise copy one."
                )
        unfinished.append((stop, index))


def _span(x: Array) -> tuple[int, int]:
    """An interval that meets the interval of every array that ``x`` may overlap."""
    if isinstance(x, np.ndarray):
        return byte_bounds(x)
    while getattr(x, "base", None) is not None:
        x = x.base
    return -id(x), 1 - id(x)
