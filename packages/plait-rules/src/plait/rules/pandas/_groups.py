"""``groupby`` and ``resample``. Their routines take a table of values, and write to ``out``."""

import functools
from typing import Any

import numpy as np

from .._errors import unserved
from .._stop_gradient import stop_gradient
from .._types import Array, Function
from . import _ranges
from ._routines import Call, replaces

_GROUPS = "out values labels mask result_mask is_datetimelike skipna"
_REDUCING = f"{_GROUPS} counts min_count"
_REDUCTIONS = {
    "group_mean": _ranges.mean,
    "group_prod": _ranges.product,
    "group_max": _ranges.largest,
    "group_min": _ranges.smallest,
    "group_last": _ranges.last,
    "group_median_float64": _ranges.quantile,
    "group_skew": _ranges.skewness,
    "group_kurt": _ranges.kurtosis,
}
_ACCUMULATIONS = {
    "group_cumsum": _ranges.total,
    "group_cumprod": _ranges.product,
    "group_cummax": _ranges.largest,
    "group_cummin": _ranges.smallest,
}


def _exact(call: Call) -> Array:
    if call.values.dtype.kind == "O":
        reason = "a column of objects holds a value that needs a gradient"
        raise unserved(call.routine, reason, "Convert that column with astype(float)")
    out = stop_gradient(call.out)
    call.run(out=out)
    return out


def _sorted_columns(call: Call) -> tuple[Array, Array, Array]:
    """The columns end to end, each in the order of the groups; that order; and their offsets."""
    order = np.argsort(call.labels, kind="stable")
    table = call.values if call.mask is None else np.where(call.mask, np.nan, call.values)
    columns = table.reshape(len(order), -1).T[:, order]
    return columns.ravel(), order, len(order) * np.arange(len(columns))


def _reduce(call: Call, exact: Array, statistic: Function) -> Array:
    """Give slopes to a table with a row for each group."""
    if not call.values.size:
        return exact
    values, order, offsets = _sorted_columns(call)
    edges = np.searchsorted(call.labels[order], np.arange(len(exact) + 1))[:, None] + offsets
    return _ranges.over_ranges(exact, statistic, edges[:-1], edges[1:], values)


def _reduction(statistic: Function, call: Call) -> None:
    call.out[...] = _reduce(call, _exact(call), statistic)


def _accumulation(statistic: Function, call: Call) -> None:
    if not call.values.size:
        return
    exact = _exact(call)
    values, order, offsets = _sorted_columns(call)
    start = np.searchsorted(call.labels[order], call.labels)
    end = np.where(call.labels < 0, start, np.argsort(order) + 1)
    ranges = start[:, None] + offsets, end[:, None] + offsets
    call.out[...] = _ranges.over_ranges(exact, statistic, *ranges, values)


for _name, _statistic in _REDUCTIONS.items():
    replaces(_name, _REDUCING)(functools.partial(_reduction, _statistic))
for _name, _statistic in _ACCUMULATIONS.items():
    replaces(_name, f"{_GROUPS} ngroups")(functools.partial(_accumulation, _statistic))


@replaces("group_sum", f"{_REDUCING} initial")  # pandas starts from something only to join strings.
def total(call: Call) -> None:
    _reduction(_ranges.total, call)


@replaces("group_nth", f"{_REDUCING} rank")
def nth(call: Call) -> None:
    _reduction(lambda x, start, _: x[start + call.rank - 1], call)


@replaces("group_var", f"{_REDUCING} ddof name")
def variance(call: Call) -> None:
    def statistic(x: Array, start: Array, end: Array) -> Any:
        result = _ranges.variance(x, start, end, call.ddof)
        if call.name == "var":
            return result
        return _ranges.root(result / (end - start) if call.name == "sem" else result)

    _reduction(statistic, call)


@replaces("group_ohlc", _REDUCING)
def open_high_low_close(call: Call) -> None:
    exact = _exact(call)
    for at, statistic in enumerate(
        [_ranges.first, _ranges.largest, _ranges.smallest, _ranges.last]
    ):
        call.out[:, at : at + 1] = _reduce(call, exact[:, at : at + 1], statistic)


@replaces("group_quantile", f"{_GROUPS} qs starts ends interpolation")
def quantiles(call: Call) -> None:
    """This routine takes one column, which is already in the order of the groups."""
    exact, values = _exact(call), np.where(call.mask, np.nan, call.values)
    for at, q in enumerate(call.qs):
        statistic = functools.partial(_ranges.quantile, q=q, method=call.interpolation)
        call.out[:, at] = _ranges.over_ranges(
            exact[:, at], statistic, call.starts, call.ends, values
        )
