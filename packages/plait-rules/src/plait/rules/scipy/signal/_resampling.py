"""`upfirdn`, whose output ``m`` is the sum over ``t`` of ``h[m * down - t * up] * x[t]``."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from ..._define import composite, rrule
from ..._numpy._arguments import conj, real_dtype
from ..._numpy._signals._fourier import resized
from ..._primitive import primitive
from ..._types import Array, Cotangents, Pullback
from .._offer import offer


@primitive
def _resampled(h: Array, x: Array, up: int, down: int) -> Array:
    """Along the last axis, with zeros beyond the ends."""
    return signal.upfirdn(h, x, up, down)


@rrule(_resampled)
def _resampled_rule(h: Array, x: Array, up: int, down: int) -> tuple[Array, Pullback]:
    y, length = _resampled(h, x, up, down), x.shape[-1]

    def pullback(dy: Array) -> Cotangents:
        def dx() -> Array:
            delay = math.ceil((len(h) - 1) / up)
            backward = conj(resized(h, delay * up + 1, 0)[::-1])
            return resized(_resampled(backward, dy, down, up)[..., delay:], length, -1)

        return lambda: _by_tap(dy, conj(x), len(h), up, down), dx, None, None

    return y, pullback


def _by_tap(dy: Array, x: Array, taps: int, up: int, down: int) -> Array:
    """Outputs that are ``up`` apart use the same taps, which are ``up`` apart too."""
    width = math.ceil(taps / up)
    windows = sliding_window_view(_padded(x, width - 1, width), width, axis=-1)[..., ::-1]
    starts, phases = np.divmod(np.arange(min(up, dy.shape[-1])) * down, up)
    rows = []
    for first, start in enumerate(starts):
        outputs = dy[..., first::up]
        inputs = windows[..., start::down, :][..., : outputs.shape[-1], :]
        rows.append(np.sum(np.einsum("...m,...mi->...i", outputs, inputs).reshape(-1, width), 0))
    return np.ravel(np.stack(rows).T @ np.eye(up)[phases])[:taps]


def _padded(x: Array, before: int, after: int, mode: Any = "constant", **options: Any) -> Array:
    return np.pad(x, [*[(0, 0)] * (x.ndim - 1), (before, after)], mode, **options)


def _extended(x: Array, width: int, mode: str, cval: Any) -> Array:
    length = x.shape[-1]
    if mode == "constant":
        return _padded(x, width, width, constant_values=cval)
    if mode in ("wrap", "edge", "symmetric", "reflect"):
        return _padded(x, width, width, mode)
    if mode == "antireflect":
        return _padded(x, width, width, "reflect", reflect_type="odd")
    places = np.arange(-width, length + width)
    if mode == "antisymmetric":
        mirrored = _padded(x, width, width, "symmetric")
        return np.where(places // length % 2 == 0, mirrored, -mirrored)
    if mode == "smooth":
        left, right = x[..., 1:2] - x[..., :1], x[..., -1:] - x[..., -2:-1]
    elif mode == "line":
        left = right = (x[..., -1:] - x[..., :1]) / (length - 1)
    else:
        raise ValueError(f"Unknown mode: {mode}")
    beyond = (places - np.clip(places, 0, length - 1)).astype(real_dtype(x))
    return _padded(x, width, width, "edge") + np.where(beyond < 0, left, right) * beyond


@offer(signal.upfirdn, composite)
def upfirdn(
    h: Array,
    x: Array,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: Any = 0,
) -> Array:
    up, down, mode, x = int(up), int(down), mode.lower(), np.moveaxis(x, axis, -1)
    if min(up, down) < 1 or (mode == "constant" and type(cval) is int and cval == 0):
        return np.moveaxis(_resampled(h, x, up, down), -1, axis)
    strides = math.ceil(np.size(h) / (up * down))  # The extension must not move the samples kept.
    x = np.astype(x, np.result_type(h.dtype, x.dtype, np.float32), copy=False)
    y = _resampled(h, _extended(x, strides * down, mode, cval), up, down)
    return np.moveaxis(y[..., strides * up : -strides * up], -1, axis)
