"""Convolutions and correlations. Each gives the middle of a full convolution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import signal

from ..._define import composite, rrule
from ..._errors import unserved
from ..._numpy._arguments import conj, ensure_array
from ..._primitive import primitive
from ..._types import Array, Cotangents, Function, Pullback
from .._offer import offer

_PADDINGS: dict[str, Any] = {"fill": "constant", "pad": "constant", "wrap": "wrap"}
_PADDINGS |= {"circular": "wrap", "symm": "symmetric", "symmetric": "symmetric"}


def _pull_back(
    dy: Array, x: Array, other: Array, axes: Sequence[int], valid_part: Function
) -> Array:
    """Give the cotangent of one operand, by a function that convolves in the mode "valid"."""
    if not np.size(dy):
        return None
    if not np.ndim(dy):
        return dy * conj(other)
    sizes = enumerate(zip(x.shape, other.shape, strict=True))
    full = [n + m - 1 if axis in axes else max(n, m) for axis, (n, m) in sizes]
    margins = [((cut := n - m) // 2, cut - cut // 2) for n, m in zip(full, dy.shape, strict=True)]
    return valid_part(np.pad(dy, margins), conj(np.flip(other, tuple(axes))))


def _pullback(in1: Array, in2: Array, axes: Any, valid_part: Function, settings: int) -> Pullback:
    rank = np.ndim(in1)
    chosen = range(rank) if axes is None or not rank else [int(at) % rank for at in np.ravel(axes)]

    def pullback(dy: Array) -> Cotangents:
        return (
            lambda: _pull_back(dy, in1, in2, chosen, valid_part),
            lambda: _pull_back(dy, in2, in1, chosen, valid_part),
            *[None] * settings,
        )

    return pullback


@offer(signal.convolve, rrule)
def convolve(
    in1: Array, in2: Array, mode: str = "full", method: str = "auto"
) -> tuple[Array, Pullback]:
    y = convolve(in1, in2, mode, method)
    return y, _pullback(in1, in2, None, lambda a, b: convolve(a, b, "valid", method), 2)


@offer(signal.fftconvolve, rrule)
def fftconvolve(
    in1: Array, in2: Array, mode: str = "full", axes: Any = None
) -> tuple[Array, Pullback]:
    y = fftconvolve(in1, in2, mode, axes)
    return y, _pullback(in1, in2, axes, lambda a, b: fftconvolve(a, b, "valid", axes), 2)


@offer(signal.oaconvolve, rrule)
def oaconvolve(
    in1: Array, in2: Array, mode: str = "full", axes: Any = None
) -> tuple[Array, Pullback]:
    y = oaconvolve(in1, in2, mode, axes)
    return y, _pullback(in1, in2, axes, lambda a, b: oaconvolve(a, b, "valid", axes), 2)


@offer(signal.correlate, composite)
def correlate(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    return convolve(in1, conj(np.flip(in2)), mode, method)


@primitive
def _valid_2d(image: Array, kernel: Array) -> Array:
    return signal.convolve2d(image, kernel, "valid")


@rrule(_valid_2d)
def _valid_2d_rule(image: Array, kernel: Array) -> tuple[Array, Pullback]:
    return _valid_2d(image, kernel), _pullback(image, kernel, None, _valid_2d, 0)


def _extended(
    f: Function, image: Array, kernel: Array, mode: str, boundary: str, fillvalue: Any
) -> Array:
    """Pad an image, so that the valid part of its convolution is what ``f`` gives in a mode."""
    if np.ndim(image) != 2 or np.ndim(kernel) != 2:
        raise ValueError(f"{f.__name__} inputs must both be 2-D arrays")
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"The mode must be 'full', 'same' or 'valid', and is {mode!r}.")
    if boundary not in _PADDINGS:
        raise unserved(f, f"boundary={boundary!r} is not known", "Use 'fill', 'wrap' or 'symm'")
    if mode == "valid":
        return image
    if mode == "full":
        widths = [(n - 1, n - 1) for n in kernel.shape]
    else:  # A kernel of even size has no middle, and the two functions round differently.
        widths = [
            (n // 2, (n - 1) // 2)[:: 1 if f is signal.convolve2d else -1] for n in kernel.shape
        ]
    if _PADDINGS[boundary] != "constant":
        return np.pad(image, widths, _PADDINGS[boundary])
    image = np.astype(image, np.result_type(image.dtype, kernel.dtype), copy=False)
    return np.pad(image, widths, constant_values=np.reshape(ensure_array(fillvalue), ()))


@offer(signal.convolve2d, composite)
def convolve2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    return _valid_2d(_extended(signal.convolve2d, in1, in2, mode, boundary, fillvalue), in2)


@offer(signal.correlate2d, composite)
def correlate2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    image = _extended(signal.correlate2d, in1, in2, mode, boundary, fillvalue)
    if image.shape[0] < in2.shape[0] or image.shape[1] < in2.shape[1]:
        # SciPy swaps the operands first, and so conjugates the other one.
        return _valid_2d(conj(image), in2[::-1, ::-1])
    return _valid_2d(image, conj(in2[::-1, ::-1]))
