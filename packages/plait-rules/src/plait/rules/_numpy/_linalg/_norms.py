"""Norms and condition numbers. A norm has gradient 0 at 0, and splits ties evenly."""

from typing import Any

import numpy as np

from ..._conversions import cast
from ..._define import composite, rrule
from ..._types import Array, Axis, Cotangents, Pullback
from .._arguments import axes_of, ensure_array
from .._matrices import divided, is_known_moderate, scale_of
from .._reductions._totals import merge_axes
from ._bases import negligible
from ._svd import from_singular_values


@rrule(np.linalg.norm)
def norm_rule(
    x: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False
) -> tuple[Array, Pullback]:
    y = np.linalg.norm(x, ord, axis, keepdims)
    return y, norm_pullback(x, y, ord, axis, keepdims)


def norm_pullback(x: Array, y: Array, order: Any, axis: Axis, keepdims: bool) -> Pullback:
    def pullback(dy: Array) -> Cotangents:
        rank, norm = np.ndim(x), y
        axes = axes_of(axis, rank)
        if not keepdims and len(axes) < rank:
            norm, dy = np.expand_dims(y, axes), np.expand_dims(dy, axes)
        if order in (None, "fro", "f") or (order == 2 and len(axes) == 1):
            dx = divided(*_in_range(x, norm, 2, axes)) * dy
        elif len(axes) == 1:
            dx = _vector_slope(x, norm, order, axes[0]) * dy
        else:
            dx = _matrix_slope(x, order, *axes) * dy
        return dx, lambda: _order_slope(x, norm, order, axes) * dy, None, None

    return pullback


def _in_range(x: Array, norm: Array, order: float, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """Rescale a vector and its norm, if powers of it may have overflowed or vanished.

    The slope of a norm is the same at any scale.
    """
    if is_known_moderate(norm, order):
        return x, norm
    x = ensure_array(x)
    x = x / scale_of(x, axes) if order > 0 else x * scale_of(divided(1, np.abs(x)), axes)
    if len(axes) == 1:
        return x, np.linalg.norm(x, order, axes[0], keepdims=True)
    return x, np.reshape(np.linalg.norm(merge_axes(x, axes), axis=-1), np.shape(norm))


def _shares(sizes: Array, is_max: bool, axis: int, slack: Array = 0) -> Array:
    """The derivative of a maximum or minimum."""
    extreme = (np.max if is_max else np.min)(sizes, axis=axis, keepdims=True)
    chosen = cast(np.abs(sizes - extreme) <= slack, sizes.dtype)
    return chosen / np.sum(chosen, axis=axis, keepdims=True)


def _vector_slope(x: Array, norm: Array, order: float, axis: int) -> Array:
    if order == 0:
        return np.zeros_like(x)
    if order == 1:
        return np.sign(x)
    if order in (np.inf, -np.inf):
        return np.sign(x) * _shares(np.abs(x), order > 0, axis)
    x, norm = _in_range(x, norm, order, (axis,))
    is_kink = (x == 0) | (norm == 0)
    ratio = np.where(is_kink, 1, divided(np.abs(x), norm))
    return np.where(is_kink, 0, np.sign(x) * ratio ** (order - 1))


def _order_slope(x: Array, norm: Array, order: Any, axes: tuple[int, ...]) -> Array:
    """The derivative of a vector's p-norm in p. Any other order only names a norm."""
    if len(axes) != 1 or order in (0, np.inf, -np.inf):
        return np.zeros_like(norm)
    ratio = np.where((x == 0) | (norm == 0), 1, divided(np.abs(x), norm))
    return norm / order * np.sum(ratio**order * np.log(ratio), axis=axes, keepdims=True)


def _matrix_slope(x: Array, order: Any, rows: int, columns: int) -> Array:
    if order not in ("nuc", 2, -2):
        summed, compared = (rows, columns) if order in (1, -1) else (columns, rows)
        sums = np.sum(np.abs(x), axis=summed, keepdims=True)
        return np.sign(x) * _shares(sums, order > 0, compared)
    u, s, vh = np.linalg.svd(np.moveaxis(x, (rows, columns), (-2, -1)), full_matrices=False)
    ds = np.ones_like(s) if order == "nuc" else _shares(s, order > 0, -1, negligible(s))
    return np.moveaxis(from_singular_values(u, s, vh, ds), (-2, -1), (rows, columns))


@composite(np.linalg.matrix_norm)
def matrix_norm(x: Array, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)


@composite(np.linalg.vector_norm)
def vector_norm(x: Array, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Array:
    axes = axes_of(axis, np.ndim(x))
    y = np.linalg.norm(merge_axes(ensure_array(x), axes), ord, -1)
    return np.expand_dims(y, axes) if keepdims else y


@composite(np.linalg.cond)
def cond(x: Array, p: Any = None) -> Array:
    if p in (None, 2, -2):
        s = np.linalg.svd(x, compute_uv=False)
        return s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    return np.linalg.norm(x, p, (-2, -1)) * np.linalg.norm(np.linalg.inv(x), p, (-2, -1))
