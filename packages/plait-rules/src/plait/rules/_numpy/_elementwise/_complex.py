"""The functions of complex numbers that have no complex derivative.

The cotangent of ``z = x + iy`` is ``dL/dx + i dL/dy``.
"""

from typing import Any

import numpy as np

from ..._define import composite, rrule
from ..._scalar import masked_product
from ..._stop_gradient import stop_gradient
from ..._types import Array, Cotangents, Pullback
from .._arguments import conj, is_complex
from .._nudges import made_real


@rrule(np.real, view=True)
def real_rule(val: Array) -> tuple[Array, Pullback]:
    return np.real(val), lambda dy: (dy,)


@rrule(np.imag, view=True)
def imag_rule(val: Array) -> tuple[Array, Pullback]:
    varies = is_complex(val)
    return np.imag(val), lambda dy: (1j * dy if varies else None,)


@rrule(np.conjugate, linear=1)
def conjugate_rule(x: Array) -> tuple[Array, Pullback]:
    return np.conjugate(x), lambda dy: (conj(dy),)


@rrule(np.sign)
def sign_rule(x: Array) -> tuple[Array, Pullback]:
    y = np.sign(x)
    if not is_complex(x):
        return y, lambda dy: (None,)

    def pullback(dy: Array) -> Cotangents:
        turn = np.imag(dy * np.conjugate(y))
        return (masked_product(turn, np.where(x == 0, 0, -1j / (x + (x == 0)))),)

    return y, pullback


@composite(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    radians = np.arctan2(np.imag(z), np.real(z)) if is_complex(z) else np.arctan2(0, z)
    return radians * (180 / np.pi) if deg else radians


@composite(np.real_if_close)
def real_if_close(a: Array, tol: Any = 100) -> Array:
    return a if is_complex(np.real_if_close(stop_gradient(a), tol)) else made_real(a)
