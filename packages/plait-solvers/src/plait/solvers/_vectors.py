"""The real vectors in which the mathematics is written."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import functors
from plait.rules.engine import as_array, inspection

from ._types import Array


def flat(x: Any) -> Array:
    """A number, an array or a nested list as one real vector, with imaginary parts at its end."""
    x = x if functors.is_array(x) else as_array(x)
    x = x if x.ndim == 1 else np.ravel(x)
    if x.dtype.kind == "c":
        x = np.concatenate([np.real(x), np.imag(x)])
    return x if x.dtype == np.float64 else x.astype(np.float64)


def flat_or_empty(x: Any) -> Array:
    return flat(() if x is None else x)


def shaped(vector: Array, like: Any) -> Array:
    """Undo `flat`, for a value of the shape and kind of ``like``."""
    shape, is_complex = _layout(like)
    if is_complex:
        vector = complex_from(vector)
    return vector if len(shape) == 1 else np.reshape(vector, shape) if shape else vector[0]


def complex_from(parts: Array) -> Array:
    """Join the real parts, in the first half of the first axis, to the imaginary parts."""
    half = len(parts) // 2
    return parts[:half] + 1j * parts[half:]


@inspection
def _layout(like: Any) -> tuple[tuple[int, ...], bool]:
    return np.shape(like), np.iscomplexobj(like)


def joined(parts: Sequence[Any]) -> Array:
    """Several values as one real vector."""
    return flat(parts[0]) if len(parts) == 1 else np.concatenate([flat(part) for part in parts])


def split(vector: Array, likes: Sequence[Any]) -> list[Array]:
    """Undo `joined`."""
    parts, start = [], 0
    for like in likes:
        stop = start + np.size(like) * (2 if np.iscomplexobj(like) else 1)
        parts.append(shaped(vector[start:stop], like))
        start = stop
    return parts


def unit_vector(size: int, at: int | np.integer) -> Array:
    return 1.0 * (np.arange(size) == at)
