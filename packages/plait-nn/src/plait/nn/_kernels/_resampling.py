"""Weighted sums of the slices along one axis, of which interpolation is made."""

import numpy as np

from plait import devices

from .._types import Array


@devices.kernel("resample")
def resample(x: Array, axis: int, sources: Array, weights: Array | None) -> Array:
    """Give ``sum(weights * x[sources], 0)``, with the indexing done along ``axis``.

    ``sources`` and ``weights`` are ``(taps, new)``, and the sources are known to be in range.
    None stands for weights that are all 1. A term whose weight is 0 is left out, even if it is
    not finite.
    """
    total = None
    for tap in range(len(sources)):
        term = np.take(x, sources[tap], axis=axis)
        if weights is not None:
            shares = np.reshape(weights[tap], (-1, *[1] * (x.ndim - axis - 1)))
            term = shares * np.where(shares == 0, 0, term)
        total = term if total is None else total + term
    return total
