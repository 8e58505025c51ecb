"""Drawing which elements dropout keeps."""

import numpy as np

from plait import devices

from .._types import Array, Sizes


@devices.kernel("dropout_mask")
def dropout_mask(like: Array, shape: Sizes, p: float, rng: np.random.Generator) -> Array:
    """Draw booleans of a shape, each false with probability ``p``, on the device of ``like``.

    The result depends only on the state of ``rng``, which the call advances.
    """
    return devices.to(np.asarray(rng.random(shape, np.float32) >= p), devices.device_of(like))
