"""The transforms of `scipy.fftpack`, written in those of `scipy.fft`."""

from typing import Any

import scipy.fftpack

from .._define import composite
from .._numpy._signals._fourier import OPPOSITE
from .._types import Array, Function
from ._offer import offer, shared_names
from .fft._transforms import STAND_INS


def _fourier(name: str) -> Function:
    f, usual_axes = STAND_INS[name], (-2, -1) if name.endswith("2") else None

    def along_one_axis(x: Array, n: Any = None, axis: int = -1, overwrite_x: bool = False) -> Array:
        return f(x, n, axis)

    def along_many_axes(
        x: Array,
        shape: Any = None,
        axes: Any = usual_axes,
        overwrite_x: bool = False,
    ) -> Array:
        return f(x, shape, axes)

    return along_one_axis if name.endswith("t") else along_many_axes


def _trigonometric(name: str) -> Function:
    f = STAND_INS[name]
    norms = OPPOSITE if name.startswith("i") else {}  # These inverses are scaled as transforms are.

    def along_one_axis(
        x: Array,
        type: int = 2,
        n: Any = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
    ) -> Array:
        return f(x, type, n, axis, norms.get(norm, norm))

    def along_many_axes(
        x: Array,
        type: int = 2,
        shape: Any = None,
        axes: Any = None,
        norm: str | None = None,
        overwrite_x: bool = False,
    ) -> Array:
        return f(x, type, shape, axes, norms.get(norm, norm))

    return along_one_axis if name.endswith("t") else along_many_axes


for _name in [
    "fft",
    "ifft",
    "fft2",
    "ifft2",
    "fftn",
    "ifftn",
    "dct",
    "idct",
    "dst",
    "idst",
    "dctn",
    "idctn",
    "dstn",
    "idstn",
]:
    _body = _fourier(_name) if "fft" in _name else _trigonometric(_name)
    globals()[_name] = offer(getattr(scipy.fftpack, _name), composite)(_body)

__all__ = shared_names(globals(), scipy.fftpack)
