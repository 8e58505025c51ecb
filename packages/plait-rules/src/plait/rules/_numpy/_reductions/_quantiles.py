"""Medians and quantiles, by every method.

Each is a blend of two neighbours in sorted order. Where they lie is the same quantile of
``0, 1, 2, ...``, so NumPy itself supplies each method's definition.
"""

from typing import Any

import numpy as np

from plait import devices

from ..._define import composite
from ..._stop_gradient import stop_gradient
from ..._types import Array, Axis, Function
from .._arguments import UNSET, axes_of, beside, ensure_array, given
from .._arrays._conversion import converted
from .._borrowed_slopes import evaluate, with_derivatives_of
from ._totals import merge_axes

# As q goes from 0 to 1, a continuous method moves through the count plus this many places.
_SPANS = {
    "interpolated_inverted_cdf": 0,
    "hazen": 0,
    "weibull": 1,
    "linear": -1,
    "median_unbiased": 1 / 3,
    "normal_unbiased": 1 / 4,
}


def _blend(rows: Array, q: Array, method: Any, skips_nan: bool) -> Array:
    """Give quantiles of shape ``(rows, q)``."""
    fixed_q, length = stop_gradient(q), rows.shape[1]
    counts = np.sum(~np.isnan(rows), axis=1, keepdims=True)
    sizes, which = np.unique(devices.cpu(np.maximum(counts[:, 0], 1)), return_inverse=True)
    table = [np.quantile(np.arange(float(n)), devices.cpu(fixed_q), method=method) for n in sizes]
    places = beside(rows, np.array(table)[which])
    if not skips_nan:  # The result is then a NaN, and those are sorted last.
        places = np.where(counts < length, length - 1, places)
    order = np.argsort(rows, axis=1, kind="stable")

    def element(ranks: Array) -> Array:
        return np.take_along_axis(rows, np.take_along_axis(order, ranks.astype(np.intp), 1), 1)

    # At a whole place take the side above, or for q = 1 below, so that q has a slope there too.
    lower = np.floor(places) - ((fixed_q == 1) & (places > 0))
    upper = np.minimum(lower + 1, np.maximum(counts - 1, np.ceil(places)))
    fraction = places - lower
    if method in _SPANS:
        is_held = ((places == 0) | (places == counts - 1)) & (method != "linear")
        fraction = fraction + np.where(is_held, 0, counts + _SPANS[method]) * (q - fixed_q)
    with np.errstate(invalid="ignore"):  # An infinite neighbour may have no weight.
        return (1 - fraction) * element(lower) + fraction * element(upper)


def _with_gradient(
    value: Array, a: Array, q: Array, axis: Axis, method: Any, skips_nan: bool
) -> Array:
    """Make NumPy's result differentiable. With no method, it is known to be an element."""
    a = ensure_array(a)
    if not a.size or not value.size:
        return value
    merged = merge_axes(a, axes_of(axis, a.ndim))
    rows = np.reshape(merged, (-1, merged.shape[-1]))
    if method is None:
        found = np.reshape(value, (-1, len(rows), 1))
        places = [np.argmax(rows == column, axis=1) for column in found]
        formula = np.take_along_axis(rows, np.stack(places, axis=1), 1)
    else:
        formula = _blend(rows, beside(a, converted(np.ravel(q), np.float64)), method, skips_nan)
    if skips_nan:
        formula = np.where(np.all(np.isnan(rows), axis=1, keepdims=True), 0, formula)
    return with_derivatives_of(formula.T, value)


def _define_quantile(f: Function, *, whole: int, skips_nan: bool) -> None:
    @composite(f)
    def quantile(
        a: Array,
        q: Array,
        axis: Axis = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: Any = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
    ) -> Array:
        if np.ndim(q) > 1:  # Over several axes, nanquantile would mix up those of q with the rest.
            flat = quantile(a, np.ravel(q), axis, None, False, method, keepdims, weights=weights)
            return np.reshape(flat, q.shape + flat.shape[1:])
        options = given(weights=UNSET if weights is None else weights)
        value = evaluate(f, a, q, axis, method=method, keepdims=keepdims, **options)
        method = method if weights is None else None
        return _with_gradient(value, a, q / whole, axis, method, skips_nan)


def _define_median(f: Function, *, skips_nan: bool) -> None:
    @composite(f)
    def median(
        a: Array,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Array:
        value = evaluate(f, a, axis, keepdims=keepdims)
        return _with_gradient(value, a, 0.5, axis, "midpoint", skips_nan)


_define_quantile(np.quantile, whole=1, skips_nan=False)
_define_quantile(np.nanquantile, whole=1, skips_nan=True)
_define_quantile(np.percentile, whole=100, skips_nan=False)
_define_quantile(np.nanpercentile, whole=100, skips_nan=True)
_define_median(np.median, skips_nan=False)
_define_median(np.nanmedian, skips_nan=True)
