"""The small changes that take an array off a point at which its rule has doubts."""

from typing import Any

import numpy as np

from .._doubts import Nudge
from .._types import Array, Shape
from ._arguments import beside, is_complex


def random_step(nudge: Nudge, like: Array, shape: Shape) -> Array:
    """Random numbers of about the size of the step. Each seed gives one direction."""
    rng = np.random.default_rng(nudge.seed)
    direction: Any = rng.standard_normal(shape)
    if is_complex(like):
        direction = direction + 1j * rng.standard_normal(shape)
    return beside(like, (nudge.step * direction).astype(like.dtype))
