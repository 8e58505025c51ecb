"""The singular value decomposition."""

from typing import Any

import numpy as np

from ..._define import rrule
from ..._doubts import Risk, current_nudge, doubt
from ..._types import Array, Cotangents, Pullback
from .._arguments import UNSET, beside, given, is_complex
from .._matrices import (
    adjoint,
    diagonal,
    epsilon,
    from_diagonal,
    is_unused,
    onto_triangle,
    reciprocal_or_zero,
)
from ._bases import (
    check_repeats,
    inverse_gaps,
    negligible,
    repeats,
    with_phase_held,
    without_complement,
)
from ._splitting import splitting_singular


@rrule(np.linalg.svdvals)
def svdvals_rule(x: Array) -> tuple[Array, Pullback]:
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return s, lambda ds: (from_singular_values(u, s, vh, ds),)


def from_singular_values(u: Array, s: Array, vh: Array, ds: Array) -> Array:
    """Pull back from the values alone. One that is zero is at a kink, as ``abs(0)`` is."""
    return (u * np.where(s == 0, 0, ds)[..., None, :]) @ vh


@rrule(np.linalg.svd)
def svd_rule(
    a: Array, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False
) -> tuple[Any, Pullback]:
    options = given(hermitian=hermitian or UNSET)
    if compute_uv and (nudge := current_nudge()):
        a = a + splitting_singular(nudge, a, hermitian)
    u, s, vh = result = np.linalg.svd(a, full_matrices and compute_uv, **options)

    def pullback(dy: Any) -> Cotangents:
        if not compute_uv:
            da = from_singular_values(u, s, vh, dy)
        else:
            da = _from_factors(u, s, adjoint(vh), dy[0], dy[1], adjoint(dy[2]))
        return onto_triangle(da, lower=True) if hermitian else da, None, None, None

    return result if compute_uv else s, pullback


def _from_factors(u: Array, s: Array, v: Array, du: Array, ds: Array, dv: Array) -> Array:
    rows, columns, count = u.shape[-2], v.shape[-2], s.shape[-1]
    u, du = without_complement("svd", u, du, count)
    v, dv = without_complement("svd", v, dv, count)
    repeated, is_zero = repeats(s), (s <= negligible(s))[..., None, :]
    check_repeats("svd", s, ds, du, dv)
    if rows != columns or is_complex(u):
        _check_zeros(s, is_zero, du if rows >= columns else dv)
    if is_unused(du) and is_unused(dv):
        return (u * ds[..., None, :]) @ adjoint(v)
    if is_complex(u):
        du, dv = _with_phases_held(u, v, du, dv)

    of_row, of_column = s[..., :, None], s[..., None, :]
    inverse = reciprocal_or_zero(of_column, is_zero)
    along_u, along_v = adjoint(u) @ du, adjoint(v) @ dv
    turning = (along_u - adjoint(along_u)) * of_column + of_row * (along_v - adjoint(along_v))
    sums = of_row + of_column
    inner = turning * inverse_gaps(s, repeated) * reciprocal_or_zero(sums, sums == 0)
    if is_complex(u):
        ds = ds + 1j * np.imag(diagonal(along_u)) * inverse[..., 0, :]
    left = u @ (inner + from_diagonal(ds))
    if rows > columns:
        left = left + (du - u @ along_u) * inverse
    da = left @ adjoint(v)
    return da + (u * inverse) @ adjoint(dv - v @ along_v) if columns > rows else da


def _with_phases_held(u: Array, v: Array, du: Array, dv: Array) -> tuple[Array, Array]:
    """LAPACK makes the first row of ``v`` real, unless the matrix is wide."""
    rows, columns = u.shape[-2], v.shape[-2]
    pivots = beside(v, (np.arange(rows + columns)[:, None] == rows) & (rows >= columns))
    both, dboth = np.concatenate([u, v], axis=-2), np.concatenate([du, dv], axis=-2)
    dboth = with_phase_held("svd", both, dboth, pivots)
    return dboth[..., :rows, :], dboth[..., rows:, :]


def _check_zeros(s: Array, is_zero: Array, dvectors: Array) -> None:
    """The longer vector of a zero value is any that is at right angles to the others."""
    message = (
        "numpy.linalg.svd was given a matrix with a singular value of zero, whose vectors have "
        "no derivative. Use only the vectors of the other values."
    )
    if np.any(is_zero & (dvectors != 0)):
        doubt(Risk.WRONG, message, epsilon(s))
    elif np.any(s == 0):
        doubt(Risk.UNSURE, message, epsilon(s))
