"""Splitting an array into parts, each a view."""

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._define import composite
from ..._types import Array
from .._arguments import along, shape_of


@composite(np.array_split)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    length = ary.shape[axis]
    if np.ndim(indices_or_sections):
        cuts = [int(cut) for cut in indices_or_sections]
    else:
        count = int(indices_or_sections)
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(length, count)
        cuts = [at * each + min(at, extra) for at in range(1, count)]
    ends = [0, *cuts, length]
    return [ary[along(axis, slice(start, stop))] for start, stop in itertools.pairwise(ends)]


@composite(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if not np.ndim(indices_or_sections) and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _require_rank(ary: Array, least: int, name: str) -> None:
    if np.ndim(ary) < least:
        raise ValueError(f"{name} only works on arrays of {least} or more dimensions")


@composite(np.hsplit)
def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    _require_rank(ary, 1, "hsplit")
    return split(ary, indices_or_sections, min(1, ary.ndim - 1))


@composite(np.vsplit)
def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    _require_rank(ary, 2, "vsplit")
    return split(ary, indices_or_sections, 0)


@composite(np.dsplit)
def dsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    _require_rank(ary, 3, "dsplit")
    return split(ary, indices_or_sections, 2)


@composite(np.unstack)
def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    shape = shape_of(x)
    axis = normalize_axis_index(axis, len(shape))
    return tuple([x[along(axis, at)] for at in range(shape[axis])])
