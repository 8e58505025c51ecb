"""`numpy.fft`. The adjoint of a transform is its inverse, with the opposite normalisation."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._define import composite, rrule
from ..._types import Array, Axis, Cotangents, Function, Pullback
from .._arguments import along, beside, lying_along

Sizes = Sequence[int] | None

OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}
_INVERSES: dict[Function, Function] = {
    np.fft.fft: np.fft.ifft,
    np.fft.ifft: np.fft.fft,
    np.fft.rfft: np.fft.irfft,
    np.fft.irfft: np.fft.rfft,
    np.fft.hfft: np.fft.ihfft,
    np.fft.ihfft: np.fft.hfft,
}
_TO_HALF = (np.fft.rfft, np.fft.ihfft)
_FROM_HALF = (np.fft.irfft, np.fft.hfft)


def _transform(
    f: Function, a: Array, n: int | None, axis: int, norm: Any
) -> tuple[Array, Function]:
    """Transform one axis, and give the adjoint."""
    y, length = f(a, n, axis, norm), a.shape[axis]
    size = (n or length) if f in _TO_HALF else y.shape[axis]

    def adjoint(dy: Array) -> Array:
        if f in _TO_HALF:
            dy = dy / multiplicities(dy, size, axis)
        da = _INVERSES[f](dy, size, axis, OPPOSITE[norm])
        if f in _FROM_HALF:
            da = da * multiplicities(da, size, axis)
        return resized(da, length, axis)

    return y, adjoint


def multiplicities(half: Array, size: int, axis: int) -> Array:
    """How many terms of a whole spectrum each term of its first half stands for."""
    counts = np.full(size // 2 + 1, 2, np.finfo(half.dtype).dtype)
    counts[0] = 1
    if size % 2 == 0:
        counts[-1] = 1
    return beside(half, lying_along(counts, axis, half.ndim))


def resized(x: Array, length: int, axis: int) -> Array:
    """Cut an axis or pad it with zeros, which is its own adjoint."""
    axis %= x.ndim
    missing = length - x.shape[axis]
    if missing <= 0:
        return x[along(axis, slice(length))] if missing else x
    zeros = np.zeros_like(x, shape=(*x.shape[:axis], missing, *x.shape[axis + 1 :]))
    return np.concatenate([x, zeros], axis=axis)


def _define_along_one_axis(f: Function) -> None:
    @rrule(f, linear=1)
    def rule(
        a: Array, n: int | None = None, axis: int = -1, norm: Any = None, out: None = None
    ) -> tuple[Array, Pullback]:
        y, adjoint = _transform(f, a, n, axis, norm)
        return y, lambda dy: (adjoint(dy), None, None, None, None)


def _define_along_many_axes(f: Function, last: Function, others: Function, usual: Sizes) -> None:
    """Register a function that transforms the last of its axes one way, and the rest another."""

    @rrule(f, linear=1)
    def rule(
        a: Array, s: Sizes = None, axes: Sizes = usual, norm: Any = None, out: None = None
    ) -> tuple[Array, Pullback]:
        if axes is None:
            axes = range(-(a.ndim if s is None else len(s)), 0)
        sizes: list[Any] = [a.shape[axis] for axis in axes] if s is None else list(s)
        if len(sizes) != len(axes):
            raise ValueError("Shape and axes have different lengths.")
        steps = [
            (others, a.shape[axis] if n == -1 else n, axis)
            for n, axis in zip(sizes, axes, strict=True)
        ]
        if steps:
            n = None if s is None and last in _FROM_HALF else steps[-1][1]
            steps[-1] = (last, n, axes[-1])
        y, adjoints = a if steps else np.copy(a), []
        for transform, n, axis in steps if last in _FROM_HALF else reversed(steps):
            y, adjoint = _transform(transform, y, n, axis, norm)
            adjoints.append(adjoint)

        def pullback(dy: Array) -> Cotangents:
            for adjoint in reversed(adjoints):
                dy = adjoint(dy)
            return dy, None, None, None, None

        return y, pullback


for _f in _INVERSES:
    _define_along_one_axis(_f)

_define_along_many_axes(np.fft.fftn, np.fft.fft, np.fft.fft, None)
_define_along_many_axes(np.fft.ifftn, np.fft.ifft, np.fft.ifft, None)
_define_along_many_axes(np.fft.rfftn, np.fft.rfft, np.fft.fft, None)
_define_along_many_axes(np.fft.irfftn, np.fft.irfft, np.fft.ifft, None)
_define_along_many_axes(np.fft.fft2, np.fft.fft, np.fft.fft, (-2, -1))
_define_along_many_axes(np.fft.ifft2, np.fft.ifft, np.fft.ifft, (-2, -1))
_define_along_many_axes(np.fft.rfft2, np.fft.rfft, np.fft.fft, (-2, -1))
_define_along_many_axes(np.fft.irfft2, np.fft.irfft, np.fft.ifft, (-2, -1))


@rrule(np.fft.fftshift)
def fftshift_rule(x: Array, axes: Axis = None) -> tuple[Array, Pullback]:
    return np.fft.fftshift(x, axes), lambda dy: (np.fft.ifftshift(dy, axes), None)


@rrule(np.fft.ifftshift)
def ifftshift_rule(x: Array, axes: Axis = None) -> tuple[Array, Pullback]:
    return np.fft.ifftshift(x, axes), lambda dy: (np.fft.fftshift(dy, axes), None)


@composite(np.fft.fftfreq)
def fftfreq(n: int, d: Any = 1.0) -> Array:
    half = operator.index(n) // 2
    return np.roll(np.arange(n) - half, -half) * (1.0 / (n * d))


@composite(np.fft.rfftfreq)
def rfftfreq(n: int, d: Any = 1.0) -> Array:
    return np.arange(operator.index(n) // 2 + 1) * (1.0 / (n * d))
