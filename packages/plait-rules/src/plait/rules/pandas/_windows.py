"""``rolling`` and ``expanding``."""

import functools
from typing import Any

import numpy as np

from .._numpy._borrowed_slopes import with_derivatives_at
from .._types import Array, Function
from . import _ranges
from ._routines import Call, replaces

_WINDOWS = "values start end minp"
_STATISTICS = {
    "roll_sum": _ranges.total,
    "roll_mean": _ranges.mean,
    "roll_max": _ranges.largest,
    "roll_min": _ranges.smallest,
    "roll_first": _ranges.first,
    "roll_last": _ranges.last,
    "roll_median_c": _ranges.quantile,
    "roll_skew": _ranges.skewness,
    "roll_kurt": _ranges.kurtosis,
}


def _rolled(statistic: Function, call: Call) -> Array:
    return _ranges.over_ranges(call.run(), statistic, call.start, call.end, call.values)


for _name, _statistic in _STATISTICS.items():
    replaces(_name, _WINDOWS)(functools.partial(_rolled, _statistic))


@replaces("roll_var", f"{_WINDOWS} ddof")
def variance(call: Call) -> Array:
    return _rolled(functools.partial(_ranges.variance, ddof=call.ddof), call)


@replaces("zsqrt", "x")
def deviation(call: Call) -> Any:
    if isinstance(call.x, np.ndarray):
        return _ranges.root(call.x)
    is_flat = call.x <= 0
    return np.sqrt(call.x.mask(is_flat, 1)).mask(is_flat, 0)


@replaces("roll_quantile", f"{_WINDOWS} quantile interpolation")
def quantile(call: Call) -> Array:
    statistic = functools.partial(_ranges.quantile, q=call.quantile, method=call.interpolation)
    return _rolled(statistic, call)


@replaces("roll_cov", "x y start end minp ddof")
def covariance(call: Call) -> Array:
    statistic = functools.partial(_ranges.covariance, ddof=call.ddof)
    return _ranges.over_ranges(call.run(), statistic, call.start, call.end, call.x, call.y)


@replaces("roll_corr", "x y start end minp")
def correlation(call: Call) -> Array:
    statistic = _ranges.correlation
    return _ranges.over_ranges(call.run(), statistic, call.start, call.end, call.x, call.y)


@replaces("roll_apply", "obj start end minp function raw args kwargs")
def apply(call: Call) -> Array:
    values = np.asarray(call.obj)
    rows: Any = values if call.raw else call.obj.iloc
    results = np.full(len(call.start), np.nan)
    for at, (start, end) in enumerate(zip(call.start, call.end, strict=True)):
        if np.isfinite(values[start:end]).sum() >= call.minp:
            results[at] = call.function(rows[start:end], *call.args, **call.kwargs)
    return results


def _weighted_sums(values: Array, weights: Array) -> Array:
    return np.convolve(values, weights[::-1])[: len(values)]


@replaces("roll_weighted_sum", "values weights minp")
def weighted_total(call: Call) -> Array:
    exact, is_missing = call.run(), np.isnan(call.values)
    where = ~np.isnan(exact)
    sums = _weighted_sums(np.where(is_missing, 0, call.values), call.weights)
    return with_derivatives_at(exact, where, sums[where])


@replaces("roll_weighted_mean", "values weights minp")
def weighted_mean(call: Call) -> Array:
    exact, is_missing = call.run(), np.isnan(call.values)
    where = ~np.isnan(exact)
    sums = _weighted_sums(np.where(is_missing, 0, call.values), call.weights)
    weights = _weighted_sums(1.0 - is_missing, call.weights)
    return with_derivatives_at(exact, where, sums[where] / weights[where])
