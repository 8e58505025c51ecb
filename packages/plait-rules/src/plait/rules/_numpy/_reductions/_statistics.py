"""Spread, weighted means and covariance."""

from typing import Any

import numpy as np

from ..._define import composite, rrule
from ..._errors import NoRuleError, name_of, unserved
from ..._scalar import masked_product
from ..._stop_gradient import stop_gradient
from ..._types import Array, Axis, Cotangents, Function, Pullback
from .._arguments import (
    UNSET,
    as_read_in,
    axes_of,
    conj,
    ensure_array,
    given,
    is_complex,
    real,
    shape_of,
)
from .._arrays._conversion import converted
from .._borrowed_slopes import evaluate, with_derivatives_of
from .._matrices import is_known_moderate, scale_of
from ._totals import count_of, keep_axes, present


def _masked(a: Array, where: Any) -> Array:
    return a if where is UNSET else np.where(where, a, 0)


def _centred(a: Array, axis: Axis, where: Any, count: Array, dtype: Any) -> Array:
    mean = np.sum(_masked(a, where), axis, keepdims=True) / (count + (count == 0))
    return _masked(a - as_read_in(dtype, mean), where)


def _scale(dy: Array, y: Array, freedom: Array, is_root: bool) -> Array:
    """What multiplies each deviation in the gradient. A zero root is a kink, with gradient zero."""
    factor = np.where(y == 0, 0, 1 / (y + (y == 0))) if is_root else np.full_like(y, 2)
    return masked_product(dy, factor / freedom)


def _define_spread(f: Function, *, is_root: bool, skips_nan: bool) -> None:
    @rrule(f)
    def spread_rule(
        a: Array,
        axis: Axis = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: bool = False,
        mean: Array = UNSET,
        *,
        where: Any = UNSET,
        correction: Any = UNSET,
    ) -> tuple[Array, Pullback]:
        if mean is not UNSET and is_complex(mean) and not is_complex(a):  # It is then no variance.
            raise unserved(f, "the data is real and the mean is complex", "Make both complex")
        options = given(where=where, mean=mean, correction=correction)
        y = f(a, axis, dtype, ddof=ddof, keepdims=keepdims, **options)

        def pullback(dy: Array) -> Cotangents:
            shape, mask = shape_of(a), present(a, where) if skips_nan else where
            count = count_of(a, axis, mask)
            if mean is not UNSET:
                deviation = _masked(a - mean, mask)
            else:
                deviation = _centred(a, axis, mask, count, dtype)
                if is_root:  # Equal values must give zeros, however their mean was rounded.
                    deviation = _centred(deviation, axis, mask, count, dtype)
            freedom = count - (ddof if correction is UNSET else correction)
            # A spread is real, even in a complex dtype.
            dy, spread = keep_axes(real(dy), shape, axis), keep_axes(real(y), shape, axis)
            if is_root and not is_known_moderate(spread):  # The slope is the same at any scale.
                deviation = deviation / scale_of(deviation, axis)
                squares = np.sum(np.square(np.abs(deviation)), axis, keepdims=True)
                spread = np.sqrt(squares / freedom)
            scale = _scale(dy, spread, freedom, is_root)
            da = _masked(masked_product(scale, conj(deviation)), mask)
            return da, None, None, None, _no_rule_for_ddof(f), None, lambda: -da

        return y, pullback


def _no_rule_for_ddof(f: Function) -> Function:
    def refuse() -> None:
        raise NoRuleError(
            f"{name_of(f)} has no derivative rule for ddof. Wrap it in stop_gradient, or divide a "
            "sum of squares yourself."
        )

    return refuse


_define_spread(np.var, is_root=False, skips_nan=False)
_define_spread(np.std, is_root=True, skips_nan=False)
_define_spread(np.nanvar, is_root=False, skips_nan=True)
_define_spread(np.nanstd, is_root=True, skips_nan=True)


@composite(np.average)
def average(
    a: Array,
    axis: Axis = None,
    weights: Array = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = ensure_array(a)
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        total = mean.dtype.type(count_of(a, axis))
    else:
        weights = _aligned(ensure_array(weights), a, axis)
        dtype = np.result_type(a.dtype, weights.dtype, *([float] if a.dtype.kind in "biu" else []))
        total = np.sum(weights, axis, dtype, keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        mean = np.sum(converted(a, dtype) * weights, axis, keepdims=keepdims) / total
    if not returned:
        return mean
    return mean, total if total.shape == mean.shape else np.copy(np.broadcast_to(total, mean.shape))


def _aligned(weights: Array, a: Array, axis: Axis) -> Array:
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = axes_of(axis, a.ndim)
    if weights.shape != tuple([a.shape[at] for at in axes]):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis."
        )
    padded = np.expand_dims(weights, tuple(range(len(axes), a.ndim)))
    return np.moveaxis(padded, tuple(range(len(axes))), axes)


@composite(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: Any = None,
) -> Array:
    value = evaluate(np.cov, m, y, rowvar, bias, ddof, fweights, aweights, dtype=dtype)
    ddof = int(not bias) if ddof is None else ddof
    rows = _variables(m, y, rowvar, value.dtype, count=len(value) if value.ndim else 1)
    weights = np.ones_like(np.real(rows[0]))
    for factor in (fweights, aweights):
        weights = weights if factor is None else weights * factor
    total = np.sum(weights)
    freedom = total - ddof * (1 if aweights is None else np.sum(weights * aweights) / total)
    deviations = rows - np.sum(rows * weights, axis=1, keepdims=True) / total
    products = (deviations * weights) @ conj(deviations).T
    return with_derivatives_of(products / freedom, value)


def _variables(m: Array, y: Array, rowvar: bool, dtype: Any, count: int) -> Array:
    """Give one row for each of ``count`` variables."""
    first, *rest = [np.atleast_2d(converted(x, dtype)) for x in (m, y) if x is not None]
    if not rowvar:
        rest = [x if len(x) == 1 else x.T for x in rest]
        # Whether a lone row is turned depends on NumPy's version, so its result decides.
        first = first.T if first.shape[1] + sum([len(x) for x in rest]) == count else first
    return np.concatenate([first, *rest])


@composite(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    scale = np.sqrt(np.real(np.diagonal(covariance)))
    correlation = covariance / scale[:, None] / scale
    # Rounding may take it just past 1. Clipping that off must not clip the derivative too.
    value = stop_gradient(correlation)
    clipped = np.clip(value.real, -1, 1)
    if is_complex(value):
        clipped = clipped + 1j * np.clip(value.imag, -1, 1)
    return with_derivatives_of(correlation, clipped)
