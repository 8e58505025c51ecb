"""The sum of two arrays, which is large in a residual connection."""

from plait import devices

from .._types import Array


@devices.kernel("add")
def add(x: Array, y: Array) -> Array:
    """Give ``x + y``, for two arrays of one shape."""
    return x + y
