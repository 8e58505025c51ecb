"""Where a factorisation chooses its basis freely, and a result may depend on that choice.

The cotangents then do not hold the derivative, so these functions are exact, doubt or raise.
"""

import numpy as np

from ..._doubts import Risk, doubt
from ..._errors import GradientError
from ..._types import Array
from .._arguments import conj
from .._matrices import adjoint, diagonal_mask, epsilon, is_unused, largest, reciprocal_or_zero


def negligible(values: Array) -> Array:
    """The size below which one of a matrix's values, or a gap between two, is only rounding."""
    return max(1e-12, 8 * epsilon(values)) * largest(values, -1)


def differences(values: Array) -> Array:
    """The matrix of ``values[j] - values[i]``."""
    return values[..., None, :] - values[..., :, None]


def repeats(values: Array) -> Array:
    """Mark the pairs of different places that hold the same value."""
    gaps = np.abs(differences(values))
    return (gaps <= negligible(values)[..., None]) & ~diagonal_mask(values, values.shape[-1])


def near_repeats(values: Array) -> Array:
    """Mark the repeats, and the pairs so close that dividing by their gap loses most digits."""
    gaps = np.abs(differences(values))
    limits = max(1e-9, 160 * epsilon(values)) * np.abs(values) + negligible(values)
    is_near = (gaps <= limits[..., None]) | (gaps <= limits[..., None, :])
    return is_near & ~diagonal_mask(values, values.shape[-1])


def inverse_gaps(values: Array, repeated: Array) -> Array:
    """``1 / (values[j] - values[i])``, and zero for the diagonal and the repeated pairs."""
    ignored = repeated | diagonal_mask(values, values.shape[-1])
    return reciprocal_or_zero(differences(values), ignored)


def check_repeats(
    name: str, values: Array, dvalues: Array, *dvectors: Array, among: Array = True
) -> None:
    """Record a doubt if the result may tell repeated values apart, or use their vectors.

    It may be smooth even then, as ``v @ np.diag(f(w)) @ v.T`` is. But its derivative then has a
    term that is lost from these cotangents. Where ``f`` is zero, they do not even show that.
    ``among`` marks the pairs of values that count.
    """
    nearly = near_repeats(values) & among
    if not np.any(nearly):
        return
    spread = np.abs(differences(dvalues))
    size = largest(dvalues, -1)[..., None]
    tells_apart, is_used = spread > epsilon(dvalues) ** 0.5 * size, False
    for dv in dvectors:
        is_used = is_used | np.any(dv != 0, axis=-2, keepdims=True)
    is_equal = values[..., None, :] == values[..., :, None]
    message = (
        f"numpy.linalg.{name} was given a matrix with repeated values in its spectrum, whose "
        "vectors have no derivative. Use only the values (eigvalsh, svdvals), or a function of "
        "the whole matrix (solve, expm), or add a small diagonal that separates the values."
    )
    if np.any(repeats(values) & among & (tells_apart | is_used)):
        doubt(Risk.WRONG, message, epsilon(values))
    elif dvectors and np.any(nearly & (is_equal | is_used)):
        doubt(Risk.UNSURE, message, epsilon(values))


def is_defective(v: Array) -> Array:
    """Tell whether eigenvectors are too nearly dependent to serve as a basis."""
    return np.linalg.svd(v, compute_uv=False)[..., -1:] < max(1e-7, 100 * epsilon(v))


def with_phase_held(name: str, v: Array, dv: Array, pivots: Array) -> Array:
    """Add to a cotangent the effect of LAPACK's turning each column so that its pivot is real.

    ``pivots`` marks at most one element of each column.
    """
    slopes = np.imag(np.sum(conj(v) * dv, axis=-2, keepdims=True))  # Of the result, in each phase.
    tolerance = epsilon(v) ** 0.5
    held = pivots & (np.abs(np.real(v)) > tolerance) & (np.abs(np.imag(v)) <= 8 * epsilon(v))
    size = largest(dv)
    if np.any(~np.any(held, axis=-2, keepdims=True) & (np.abs(slopes) > tolerance * size)):
        raise GradientError(
            f"The result depends on the phase of a complex vector from numpy.linalg.{name}, which "
            "is arbitrary for this matrix. Fix the phase, for instance by dividing by an element."
        )
    return dv - 1j * slopes * reciprocal_or_zero(np.real(v), ~held)


def without_complement(name: str, q: Array, dq: Array, count: int) -> tuple[Array, Array]:
    """Keep the first columns of a unitary matrix, and pass them the cotangent of the rest.

    The rest are any basis of the space at right angles, so only that space has a derivative.
    """
    if q.shape[-1] == count:
        return q, dq
    first, rest, drest = q[..., :count], q[..., count:], dq[..., count:]
    if is_unused(drest):
        return first, dq[..., :count]
    turning = adjoint(rest) @ drest
    size = largest(drest)
    if np.any(np.abs(turning - adjoint(turning)) > epsilon(q) ** 0.5 * size):
        raise GradientError(
            f"The result depends on the vectors with which numpy.linalg.{name} completes its "
            "basis, which are arbitrary. Use the reduced factorisation, or a projector onto them."
        )
    return first, dq[..., :count] - rest @ (adjoint(drest) @ first)
