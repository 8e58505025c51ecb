"""The methods of ufuncs: reduce, accumulate, reduceat, outer and at."""

from typing import Any

import numpy as np

from ..._define import composite, non_differentiable
from ..._types import Array, Axis, Function
from .._arguments import UNSET, axes_of, beside, ensure_array, given, shape_of
from .._arrays._conversion import converted
from .._arrays._scattering import apply_at, written
from ._segments import reduce_segments
from ._totals import keep_axes, merge_axes

_REDUCTIONS: dict[Any, Function] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
}
_ACCUMULATIONS: dict[Any, Function] = {np.add: np.cumsum, np.multiply: np.cumprod}

# These can be regrouped, so they take a logarithmic number of array operations.
_ASSOCIATIVE = (np.maximum, np.minimum, np.fmax, np.fmin, np.logaddexp, np.logaddexp2, np.hypot)


def _reduce(ufunc: Any, a: Array, axis: Axis, initial: Any, where: Any) -> Array:
    axes = axes_of(axis, a.ndim)
    if initial is UNSET:
        initial = ufunc.identity
    rows = merge_axes(a, axes)
    if initial is not None:
        dtype = ufunc.resolve_dtypes((a.dtype, a.dtype, None))[0]  # Floats, to divide integers.
        first = np.broadcast_to(converted(initial, dtype), (*rows.shape[:-1], 1))
        rows = np.concatenate([beside(a, first), rows], axis=-1)
    masks = None if where is UNSET else merge_axes(np.broadcast_to(where, a.shape), axes)
    if masks is not None and ufunc.identity is not None:
        rows = np.where(np.insert(masks, 0, True, axis=-1), rows, ufunc.identity)
    elif masks is not None:
        return _fold(ufunc, rows, masks)
    if ufunc in (np.fmax, np.fmin):
        return _ignoring_nan(np.max if ufunc is np.fmax else np.min, rows)
    return np.copy(_accumulate(ufunc, np.moveaxis(rows, -1, 0))[-1])[()]


def _fold(ufunc: Any, rows: Array, masks: Array) -> Array:
    total = rows[..., 0]
    for at in range(masks.shape[-1]):
        total = np.where(masks[..., at], ufunc(total, rows[..., at + 1]), total)
    return np.copy(total)[()]


def _ignoring_nan(extreme: Function, rows: Array) -> Array:
    """As nanmax or nanmin, which would warn of a row that is all NaN."""
    opposite = -np.inf if extreme is np.max else np.inf
    skipped = np.isnan(rows) & ~np.all(np.isnan(rows), axis=-1, keepdims=True)
    return extreme(np.where(skipped, opposite, rows), axis=-1)


def _accumulate(ufunc: Any, a: Array) -> Array:
    """Accumulate along the first axis."""
    if len(a) <= 1:
        return np.copy(a)
    if ufunc not in _ASSOCIATIVE:
        totals = [a[0]]
        for at in range(1, len(a)):
            totals.append(ufunc(totals[-1], a[at]))
        return np.stack(totals)
    odd = _accumulate(ufunc, ufunc(a[:-1:2], a[1::2]))
    even = ufunc(odd[: (len(a) - 1) // 2], a[2::2])
    return written(written(a, slice(1, None, 2), odd), slice(2, None, 2), even)


def _define_binary(ufunc: Any) -> None:
    @composite(ufunc.reduce)
    def reduce(
        array: Array,
        axis: Axis = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = UNSET,
        where: Any = UNSET,
    ) -> Array:
        a = converted(ensure_array(array), dtype)
        where = UNSET if where is True else where
        options = given(initial=initial, where=where)
        if ufunc in _REDUCTIONS:
            return _REDUCTIONS[ufunc](a, axis, keepdims=keepdims, **options)
        _check_reduction(ufunc, a, axis, options)
        result = _reduce(ufunc, a, axis, initial, where)
        return keep_axes(result, a.shape, axes_of(axis, a.ndim)) if keepdims else result

    @composite(ufunc.accumulate)
    def accumulate(array: Array, axis: int = 0, dtype: Any = None, out: Any = None) -> Array:
        a = converted(array, dtype)
        if ufunc in _ACCUMULATIONS:
            return _ACCUMULATIONS[ufunc](a, axis)
        return np.moveaxis(_accumulate(ufunc, np.moveaxis(a, axis, 0)), 0, axis)

    @composite(ufunc.reduceat)
    def reduceat(
        array: Array, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
    ) -> Array:
        a = np.moveaxis(converted(array, dtype), axis, 0)
        return np.moveaxis(reduce_segments(ufunc, a, indices), 0, axis)

    @composite(ufunc.at)
    def at(a: Any, indices: Any, b: Array) -> None:
        apply_at(ufunc, a, indices, b)


def _check_reduction(ufunc: Any, a: Array, axis: Axis, options: dict[str, Any]) -> None:
    """Let NumPy refuse several axes, a mask or no elements, where this ufunc cannot take them."""
    sample = np.ones([min(size, 1) for size in a.shape])
    initial = None if options.get("initial") is None else 1.0
    stand_ins = {"initial": initial, "where": np.ones((), bool)}
    ufunc.reduce(sample, axis, **{name: stand_ins[name] for name in options})


def _define_outer(ufunc: Any) -> None:
    @composite(ufunc.outer)
    def outer(a: Array, b: Array, **keywords: Any) -> Array:
        b = ensure_array(b)
        return ufunc(np.reshape(a, shape_of(a) + (1,) * b.ndim), b, **keywords)


def _define_unary(ufunc: Any) -> None:
    @composite(ufunc.at)
    def at(a: Any, indices: Any) -> None:
        apply_at(ufunc, a, indices)


for _ufunc in {f for f in vars(np).values() if isinstance(f, np.ufunc) and f.signature is None}:
    if _ufunc.nin == 2:
        _define_outer(_ufunc)
    if _ufunc.nout == 1 and _ufunc.nin == 1:
        _define_unary(_ufunc)
    elif _ufunc.nout == 1:
        _define_binary(_ufunc)
for _ufunc in (np.logical_and, np.logical_or, np.logical_xor):
    for _method in (_ufunc.reduce, _ufunc.accumulate, _ufunc.reduceat):
        non_differentiable(_method)
