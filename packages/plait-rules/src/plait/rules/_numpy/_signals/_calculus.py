"""Differences, slopes and integrals of sampled data."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._define import composite
from ..._stop_gradient import stop_gradient
from ..._types import Array, Axis
from .._arguments import UNSET, along, axes_of, beside, ensure_array, lying_along, shape_of
from .._arrays._conversion import converted
from .._borrowed_slopes import evaluate, with_derivatives_of

_LATER, _EARLIER = slice(1, None), slice(None, -1)


@composite(np.diff)
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array = UNSET, append: Array = UNSET
) -> Array:
    n = operator.index(n)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n == 0:
        return a
    axis = normalize_axis_index(axis, np.ndim(a))
    end_shape = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    parts = [
        part if shape_of(part) else np.broadcast_to(part, end_shape)
        for part in (prepend, a, append)
        if part is not UNSET
    ]
    if len(parts) > 1:
        a = np.concatenate(parts, axis)
    for _ in range(n - 1):
        a = _steps(a, axis)
    return _steps(a, axis)


def _steps(a: Array, axis: int) -> Array:
    return a[along(axis, _LATER)] - a[along(axis, _EARLIER)]


@composite(np.ediff1d)
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Array:
    steps = diff(np.ravel(ary))
    parts = [ensure_array(part) for part in (to_begin, steps, to_end) if part is not None]
    return np.concatenate(parts, axis=None, dtype=steps.dtype)


@composite(np.gradient)
def gradient(f: Array, *varargs: Any, axis: Axis = None, edge_order: int = 1) -> Any:
    values = evaluate(np.gradient, f, *varargs, axis=axis, edge_order=edge_order)
    axes = axes_of(axis, f.ndim)
    spacings = varargs if len(varargs) == len(axes) else (varargs or (1.0,)) * len(axes)
    slopes = []
    for at, spacing, value in zip(
        axes, spacings, values if len(axes) > 1 else [values], strict=True
    ):
        samples = np.moveaxis(converted(f, value.dtype), at, -1)
        formula = _slopes(samples, beside(f, ensure_array(spacing)), edge_order)
        slopes.append(with_derivatives_of(np.moveaxis(formula, -1, at), value))
    return slopes[0] if len(axes) == 1 else tuple(slopes)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """Along the last axis, the slope of the parabola through each point and its neighbours."""
    spacing = converted(spacing, np.result_type(spacing.dtype, 1.0))
    gaps = diff(spacing) if spacing.ndim else np.broadcast_to(spacing, f.shape[-1] - 1)
    chords = diff(f) / gaps
    bends = diff(chords) / (gaps[1:] + gaps[:-1])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * gaps[0], last + bends[..., -1:] * gaps[-1]
    return np.concatenate([first, chords[..., :-1] + bends * gaps[:-1], last], axis=-1)


@composite(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    if x is not None:
        dx = lying_along(diff(x), axis, y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    return np.sum(dx * (y[along(axis, _LATER)] + y[along(axis, _EARLIER)]) / 2.0, axis)


@composite(np.unwrap)
def unwrap(p: Array, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Array:
    value = evaluate(np.unwrap, p, discont, axis, period=period)
    turns = np.rint(stop_gradient((value - p) / period))
    return with_derivatives_of(p + turns * period, value)
