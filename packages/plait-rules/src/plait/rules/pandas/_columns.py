"""The statistics of whole columns that pandas does not leave to NumPy."""

import functools
from typing import Any

import numpy as np

from .._internals.pandas import routine_named
from .._types import Array, Function
from . import _ranges
from ._routines import Call, replaces, substitute


def _moment(statistic: Function, call: Call) -> Array:
    values = call.values if call.mask is None else np.where(call.mask, np.nan, call.values)
    if values.ndim == 1:
        return float(_ranges.over_rows(np.array([call.run()]), statistic, values[None])[0])
    return _ranges.over_rows(call.run(), statistic, values if call.axis else values.T)


def _deviation(variance: Function, values: Array, /, **options: Any) -> Any:
    return _ranges.root(variance(values, **options))


for _name, _statistic in {"skew": _ranges.skewness, "kurt": _ranges.kurtosis}.items():
    _define = replaces(f"scalar_{_name} axis_{_name}", "values axis skipna mask")
    _define(functools.partial(_moment, _statistic))


if (_variance := routine_named("nanvar")) is not None:
    substitute("nanstd", functools.partial(_deviation, _variance))


@replaces("nancorr", "mat cov minp")
def pairwise(call: Call) -> Array:
    statistic = _ranges.covariance if call.cov else _ranges.correlation
    exact, columns = call.run(), np.where(np.isfinite(call.mat), call.mat, np.nan).T
    rows = [
        _ranges.over_rows(row, statistic, np.broadcast_to(column, columns.shape), columns)
        for row, column in zip(exact, columns, strict=True)
    ]
    return np.stack(rows)


@replaces("kth_smallest", "arr k")
def kth_smallest(call: Call) -> Array:
    return float(np.sort(call.arr)[call.k])
