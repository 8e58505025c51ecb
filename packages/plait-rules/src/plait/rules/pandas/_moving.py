"""The routines that move values from row to row, as for alignment, filling and reshaping."""

import functools
from typing import Any

import numpy as np

from .._internals.pandas import joined, rearranged, routines_starting
from .._types import Array
from ._routines import Call, replaces, substitute


def _take(axes: tuple[int, ...], call: Call) -> None:
    """An index of -1 asks for the fill value."""
    indexers = call.indexer if len(axes) > 1 else [call.indexer]
    may_fill = getattr(call, "allow_fill", True)
    values, index = call.values, [np.arange(size) for size in call.values.shape]
    for axis, indexer in zip(axes, indexers, strict=True):
        index[axis] = indexer
    if values.size:
        is_whole_rows = axes == (0,)
        call.out[...] = values[index[0]] if is_whole_rows else values[np.ix_(*index)]
    for axis in axes if may_fill else ():
        if (is_absent := index[axis] == -1).any():
            call.out[(*[slice(None)] * axis, is_absent)] = call.fill_value


_AXES = {"take_1d_": (0,), "take_2d_axis0_": (0,), "take_2d_axis1_": (1,), "take_2d_multi_": (0, 1)}
for _prefix, _axes in _AXES.items():
    _names = " ".join(routines_starting(_prefix))
    replaces(_names, "values indexer out fill_value allow_fill")(functools.partial(_take, _axes))


for _name in ("copy", "ravel", "repeat", "reshape", "swapaxes", "transpose"):
    substitute(f"NDArrayBacked.{_name}", rearranged(_name))
substitute("NDArrayBacked._concat_same_type", joined)


def _positions(values: Array) -> Array:
    """A routine that only moves values shows where it puts them when it is given these."""
    return np.arange(values.size).reshape(values.shape)


@replaces("pad_inplace pad_2d_inplace backfill_inplace backfill_2d_inplace", "values mask limit")
def fill_from_neighbours(call: Call) -> None:
    sources = _positions(call.values)
    call.run(values=sources)
    call.values[...] = call.values.ravel()[sources]


@replaces(
    "scalar_fillna_inplace scalar_fillna_2d_inplace", "values fill_val mask is_datetimelike limit"
)
def fill_with_number(call: Call) -> Any:
    is_gap = call.values != call.values if getattr(call, "mask", None) is None else call.mask
    marks = np.where(is_gap, np.nan, 0.0)
    count = call.run(values=marks, fill_val=1.0)
    call.values[marks == 1] = call.fill_val
    return count


@replaces("unstack", "values mask stride length width new_values new_mask")
def unstack(call: Call) -> None:
    sources = np.full(call.new_values.shape, -1)
    call.run(values=_positions(call.values), new_values=sources)
    call.new_values[sources >= 0] = call.values.ravel()[sources[sources >= 0]]


@replaces("diff_2d", "arr out periods axis datetimelike")
def differences(call: Call) -> None:
    values, out = (call.arr.T, call.out.T) if call.axis else (call.arr, call.out)
    rows = np.arange(len(values))
    rows = rows[(rows >= call.periods) & (rows - call.periods < len(values))]
    out[rows] = values[rows] - values[rows - call.periods]
