"""Drawing masks on the card."""

from typing import Any

import numpy as np

from plait.devices import implements
from plait.devices.extend import next_seed

from .._launch import Array, launch, over_elements
from ._operands import empty

_ANY_REAL = np.dtype(np.float32)


@implements("dropout_mask", device="gpu")
def dropout_mask(like: Array, shape: tuple[int, ...], p: float, rng: "np.random.Generator") -> Any:
    """The host's generator gives only a seed, so it is still all that a checkpoint must keep."""
    if not shape or not all(shape):
        return NotImplemented
    kept = empty(like, shape, np.bool_)
    seed = next_seed(rng, like)
    seeds = (seed, None) if isinstance(seed, int) else (0, seed)
    arguments = kept, kept.size, *seeds, float(p)
    launch("dropout.dropout_mask", _ANY_REAL, over_elements(kept.size), *arguments)
    return kept
