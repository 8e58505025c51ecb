"""Rules for the transforms. The adjoint of each is its inverse, with the opposite normalisation.

A term that stands for two, as most do in half of a spectrum, is weighted before or after that.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import fft

from ..._define import rrule
from ..._errors import unserved
from ..._numpy._arguments import is_complex, lying_along
from ..._numpy._signals._fourier import OPPOSITE, multiplicities, resized
from ..._primitive import primitive
from ..._types import Array, Cotangents, Function, Pullback, Shape

_TO_HALF, _FROM_HALF = ("rfft", "ihfft"), ("irfft", "hfft")
_FOURIER, _TRIGONOMETRIC = ("fft", "ifft", *_TO_HALF, *_FROM_HALF), ("dct", "idct", "dst", "idst")

# The ends of its input that a transform counts once, where it counts all other terms twice.
_SINGLE_ENDS = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}
_INVERSE_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}

STAND_INS: dict[str, Function] = {
    name: primitive(getattr(fft, name))
    for family in (*_FOURIER, *_TRIGONOMETRIC)
    for name in (family, f"{family}n", f"{family}2")
    if hasattr(fft, name)
}


def _inverse(family: str) -> Function:
    """The inverse of a transform, in its form for many axes."""
    return STAND_INS[f"{family[1:]}n" if family.startswith("i") else f"i{family}n"]


def _axes_from(s: Any, axes: Any, ndim: int) -> list[int]:
    if axes is None:
        axes = range(-(ndim if s is None else np.size(s)), 0)
    return [int(axis) % ndim for axis in np.ravel(axes)]


def _with_shape(x: Array, shape: Shape, axes: Sequence[int]) -> Array:
    for axis in axes:
        x = resized(x, shape[axis], axis)
    return x


def _fourier(
    name: str, x: Array, s: Any, axes: Any, norm: Any, **options: Any
) -> tuple[Array, Pullback]:
    family, shape = name.rstrip("n2"), np.shape(x)
    y = STAND_INS[name](x, s, axes, norm, **options)
    axes = _axes_from(s, axes, y.ndim)
    if not axes:
        return np.copy(y), lambda dy: (dy, *[None] * 5)
    sizes, last = [y.shape[axis] for axis in axes], axes[-1]
    if family in _TO_HALF:
        wanted = -1 if s is None else np.ravel(s)[-1]
        sizes[-1] = shape[last] if wanted == -1 else int(wanted)

    def pullback(dy: Array) -> Cotangents:
        if family in _TO_HALF:
            dy = dy / multiplicities(dy, sizes[-1], last)
        dx = _inverse(family)(dy, sizes, axes, OPPOSITE[norm], workers=options["workers"])
        if family in _FROM_HALF:
            dx = dx * multiplicities(dx, sizes[-1], last)
        return _with_shape(dx, shape, axes), *[None] * 5

    return y, pullback


def _with_ends_times(factor: float, x: Array, ends: Sequence[int], axes: Sequence[int]) -> Array:
    for axis in axes if ends else ():
        weights = np.ones(x.shape[axis], np.finfo(x.dtype).dtype)
        weights[ends] = factor
        x = x * lying_along(weights, axis, x.ndim)
    return x


def _trigonometric(
    name: str, x: Array, type: int, s: Any, axes: Any, norm: Any, **options: Any
) -> tuple[Array, Pullback]:
    family, shape = name.rstrip("n"), np.shape(x)
    y = STAND_INS[name](x, type, s, axes, norm, **options)
    axes = _axes_from(s, axes, y.ndim)
    is_orthogonal = norm == "ortho"
    if options["orthogonalize"] not in (None, is_orthogonal):
        if is_complex(y):
            reason = "SciPy does not apply orthogonalize= to complex values"
            raise unserved(STAND_INS[name], reason, "Transform the two parts separately")
        is_orthogonal = not is_orthogonal
    types = [type, _INVERSE_TYPE[type]][:: -1 if family.startswith("i") else 1]
    own, inverses = ([] if is_orthogonal else _SINGLE_ENDS.get((family[-3:], t), []) for t in types)

    def pullback(dy: Array) -> Cotangents:
        dy = _with_ends_times(2, dy, inverses, axes)
        dx = _inverse(family)(dy, type, None, axes, OPPOSITE[norm], **options)
        return _with_shape(_with_ends_times(0.5, dx, own, axes), shape, axes), *[None] * 7

    return y if axes else np.copy(y), pullback


# No rule passes `overwrite_x` on. It only permits a change, and a pullback may need the array.


def _fourier_rule(name: str) -> Function:
    usual_axes = (-2, -1) if name.endswith("2") else None

    def along_one_axis(
        x: Array,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> tuple[Array, Pullback]:
        return _fourier(name, x, n, axis, norm, workers=workers, plan=plan)

    def along_many_axes(
        x: Array,
        s: Any = None,
        axes: Any = usual_axes,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> tuple[Array, Pullback]:
        return _fourier(name, x, s, axes, norm, workers=workers, plan=plan)

    return along_one_axis if name in _FOURIER else along_many_axes


def _trigonometric_rule(name: str) -> Function:
    def along_one_axis(
        x: Array,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> tuple[Array, Pullback]:
        options = {"workers": workers, "orthogonalize": orthogonalize}
        return _trigonometric(name, x, type, n, axis, norm, **options)

    def along_many_axes(
        x: Array,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> tuple[Array, Pullback]:
        options = {"workers": workers, "orthogonalize": orthogonalize}
        return _trigonometric(name, x, type, s, axes, norm, **options)

    return along_one_axis if name in _TRIGONOMETRIC else along_many_axes


for _name, _stand_in in STAND_INS.items():
    _rule = _fourier_rule(_name) if "fft" in _name else _trigonometric_rule(_name)
    rrule(_stand_in)(rrule(getattr(fft, _name))(_rule))
