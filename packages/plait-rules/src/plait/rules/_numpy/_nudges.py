"""The small changes that take an array off a point at which its rule has doubts."""

from typing import Any

import numpy as np

from .._context import is_active
from .._doubts import Nudge, Risk, current_nudge, doubt
from .._types import Array, Shape
from ._arguments import beside, is_complex


def random_step(nudge: Nudge, like: Array, shape: Shape) -> Array:
    """Random numbers of about the size of the step. Each seed gives one direction."""
    rng = np.random.default_rng(nudge.seed)
    direction: Any = rng.standard_normal(shape)
    if is_complex(like):
        direction = direction + 1j * rng.standard_normal(shape)
    return beside(like, (nudge.step * direction).astype(like.dtype))


def made_real(z: Array) -> Array:
    """Drop an imaginary part that is zero, though its slope may not be. A nudge keeps it."""
    if is_complex(z) and is_active(z):
        if (nudge := current_nudge()) and nudge.keeps_zeros:
            return z
        message = (
            "NumPy dropped an imaginary part that is zero and needs a gradient, in real_if_close "
            "or poly. Keep the array complex, or take its real part with np.real."
        )
        doubt(Risk.MADE_REAL, message, float(np.finfo(z.dtype).eps))
    return np.real(z)
