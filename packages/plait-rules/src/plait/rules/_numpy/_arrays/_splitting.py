"""Splitting an array into parts, each a view."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._define import composite
from ..._types import Array
from .._arguments import along, outline, shape_of


@composite(np.array_split)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    length = ary.shape[axis]
    if np.ndim(indices_or_sections):
        cuts = [int(cut) for cut in indices_or_sections]
    else:
        parts = np.array_split(outline((length,)), indices_or_sections)
        cuts = np.cumsum([len(part) for part in parts[:-1]], dtype=int).tolist()
    bounds = zip([0, *cuts], [*cuts, length], strict=True)
    return [ary[along(axis, slice(start, stop))] for start, stop in bounds]


@composite(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if not np.ndim(indices_or_sections) and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


@composite(np.hsplit)
def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    np.hsplit(outline(shape_of(ary)), 1)  # NumPy checks the rank.
    return split(ary, indices_or_sections, min(1, ary.ndim - 1))


@composite(np.vsplit)
def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    np.vsplit(outline(shape_of(ary)), 1)  # NumPy checks the rank.
    return split(ary, indices_or_sections, 0)


@composite(np.dsplit)
def dsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    np.dsplit(outline(shape_of(ary)), 1)  # NumPy checks the rank.
    return split(ary, indices_or_sections, 2)


@composite(np.unstack)
def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    shape = shape_of(x)
    axis = normalize_axis_index(axis, len(shape))
    return tuple([x[along(axis, at)] for at in range(shape[axis])])
