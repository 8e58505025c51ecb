"""Changes to a matrix that part its repeated values, and leave its other values alone."""

import numpy as np

from ..._define import non_differentiable
from ..._doubts import Nudge
from ..._types import Array
from .._arguments import is_complex
from .._matrices import adjoint, largest
from .._nudges import random_step
from ._bases import differences, is_defective, near_repeats, negligible


def _scales(nudge: Nudge, values: Array) -> Array:
    """For each value, the distance over which a function of it is taken to change."""
    sizes, floor = np.abs(values), negligible(values)
    if nudge.scale == "unit":
        return np.ones_like(sizes)
    if nudge.scale == "whole":
        return np.broadcast_to(largest(values, -1), sizes.shape)
    gaps = np.abs(differences(values))
    nearest = np.min(np.where((gaps == 0) | near_repeats(values), np.inf, gaps), axis=-1)
    of_zeros = np.where(nearest == np.inf, 1, nearest) * (nudge.scale == "own")
    return np.where(sizes <= floor, of_zeros, np.minimum(sizes, nearest))


def _within_repeats(nudge: Nudge, values: Array, like: Array) -> Array:
    """A random Hermitian block for each run of equal values, in the basis of their vectors."""
    repeated = near_repeats(values)
    counts = np.sum(repeated, axis=-1).astype(np.abs(values).dtype)
    blocks = repeated | ((counts > 0)[..., None] & (values[..., None, :] == values[..., :, None]))
    step = random_step(nudge, like, repeated.shape)
    scales = _scales(nudge, values) / np.sqrt(4 + 4 * counts)
    return np.where(blocks, (step + adjoint(step)) * scales[..., None], 0)


@non_differentiable
def splitting_hermitian(nudge: Nudge, w: Array, v: Array) -> Array:
    """The change for `eigh`, whose vectors may be orthogonal in the measure of another matrix."""
    inverse = np.linalg.inv(v)
    return adjoint(inverse) @ _within_repeats(nudge, w, v) @ inverse


@non_differentiable
def splitting_general(nudge: Nudge, a: Array) -> Array:
    """The change for `eig`. Where it can, it keeps real eigenvalues real."""
    w, v = np.linalg.eig(a)
    if np.any(is_defective(v)):
        return random_step(nudge, a, a.shape) * (1 if nudge.scale == "unit" else largest(a))
    change = v @ _within_repeats(nudge, w, a) @ np.linalg.inv(v)
    return change if is_complex(a) else np.real(change)


@non_differentiable
def splitting_singular(nudge: Nudge, a: Array, hermitian: bool) -> Array:
    """The change for `svd`. It also lifts the values that are zero."""
    u, s, vh = np.linalg.svd(a, False, True, hermitian) if hermitian else np.linalg.svd(a, False)
    is_zero = s <= negligible(s)
    u, vh = np.where(is_zero[..., None, :], 0, u), np.where(is_zero[..., None], 0, vh)
    outside = random_step(nudge, u, a.shape) / max(a.shape[-2:]) ** 0.5
    outside = outside - u @ (adjoint(u) @ outside)
    outside = outside - (outside @ adjoint(vh)) @ vh
    scale = np.where(is_zero, _scales(nudge, s), 0)[..., -1:, None]
    return u @ _within_repeats(nudge, s, u) @ vh + scale * outside
