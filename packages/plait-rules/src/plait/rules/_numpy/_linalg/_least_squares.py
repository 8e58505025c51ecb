"""Pseudo-inverses and least squares, differentiated with the rank held as it was found."""

from typing import Any

import numpy as np

from ..._context import is_active, nesting
from ..._define import rrule
from ..._types import Array, Cotangents, Pullback
from .._arguments import UNSET, given, real
from .._matrices import (
    adjoint,
    diagonal,
    epsilon,
    hermitian_from,
    is_known_moderate,
    is_unused,
    largest,
    onto_triangle,
    reciprocal_or_zero,
    scale_of,
)
from ._svd import from_singular_values


@rrule(np.linalg.pinv)
def pinv_rule(
    a: Array, rcond: Any = None, hermitian: bool = False, *, rtol: Any = UNSET
) -> tuple[Array, Pullback]:
    options = given(
        rcond=UNSET if rcond is None else rcond, hermitian=hermitian or UNSET, rtol=rtol
    )
    p = np.linalg.pinv(a, **options)

    def pullback(dp: Array) -> Cotangents:
        if not hermitian:
            return from_pinv(a, p, dp), None, None
        as_read = hermitian_from(a, lower=True)
        return onto_triangle(from_pinv(as_read, p, dp), lower=True), None, None

    return p, pullback


def from_pinv(a: Array, p: Array, dp: Array) -> Array:
    """The products are grouped so that nothing is square in the longer side."""
    if a.shape[-2] < a.shape[-1]:
        return adjoint(from_pinv(adjoint(a), adjoint(p), adjoint(dp)))
    if not is_known_moderate(largest(p), 3):  # Products of p with itself would be out of range.
        scale = scale_of(p)
        return _from_scaled_pinv(a * scale, p / scale, dp * scale) * scale
    return _from_scaled_pinv(a, p, dp)


def _from_scaled_pinv(a: Array, p: Array, dp: Array) -> Array:
    projector = p @ a
    cut_off = largest(a - a @ projector) * largest(p)
    if np.any(cut_off > 0.01 * epsilon(p) ** 0.5):
        return _from_truncated_pinv(a, projector, adjoint(dp))
    if not is_active(a) or np.all(real(np.sum(diagonal(projector), axis=-1)) > a.shape[-1] - 0.5):
        return _at_fixed_rank(a, p, projector, dp)
    # What was cut off is zero, but its derivatives are not. Each round is right to one more order.
    kept = a @ projector
    da = first = _at_fixed_rank(kept, p, projector, dp)
    for _ in range(nesting()):
        da = first + adjoint(p) @ (adjoint(da) @ (a - kept)) + (a - kept) @ adjoint(p @ da)
    return da


def _at_fixed_rank(a: Array, p: Array, projector: Array, dp: Array) -> Array:
    off_range = adjoint(dp) @ (p @ adjoint(p))
    off_rows = p @ adjoint(dp)
    within = off_rows - off_rows @ projector - dp @ adjoint(p)
    return adjoint(p) @ within + off_range - a @ (p @ off_range)


def _from_truncated_pinv(a: Array, projector: Array, dy: Array) -> Array:
    """Pull back through ``u f(s) vh``, where the values that were cut off are not zero."""
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    is_kept = real(diagonal(vh @ projector @ adjoint(vh))) > 0.5
    f = reciprocal_or_zero(s, ~is_kept)
    fi, fj, si, sj = f[..., :, None], f[..., None, :], s[..., :, None], s[..., None, :]
    alike = is_kept[..., :, None] == is_kept[..., None, :]
    of_differences = (fi - fj) * reciprocal_or_zero(si - sj, alike) - fi * fj
    of_sums = (fi + fj) * reciprocal_or_zero(si + sj, alike) + fi * fj
    along_v = dy @ adjoint(vh)
    g = adjoint(u) @ along_v
    inner = ((g + adjoint(g)) * of_differences + (g - adjoint(g)) * of_sums) / 2
    return (u @ inner + (along_v - u @ g) * fj * fj) @ vh


@rrule(np.linalg.lstsq)
def lstsq_rule(a: Array, b: Array, rcond: Any = None) -> tuple[Any, Pullback]:
    result = np.linalg.lstsq(a, b, rcond)
    if rcond is None:
        rcond = np.finfo(np.float64).eps * max(a.shape)  # NumPy solves in double precision.
    elif not 0 < rcond < 1:
        rcond = np.finfo(np.float64).eps / 2  # As LAPACK takes it.
    pullback = lstsq_pullback(a, b, result, rcond)
    return result, lambda cotangents: (*pullback(cotangents), None)


def lstsq_pullback(a: Array, b: Array, result: tuple[Array, ...], rcond: Any) -> Pullback:
    """Pull back from the solution, the residuals, the rank and the singular values."""
    x, residuals, _, s = result

    def pullback(cotangents: tuple[Array, ...]) -> Cotangents:
        dx, dresiduals, _, ds = cotangents
        xs, bs, dx = (x[:, None], b[:, None], dx[:, None]) if b.ndim == 1 else (x, b, dx)
        p = np.linalg.pinv(a, rcond)
        misfit = np.zeros_like(bs)
        if np.size(residuals):  # They are real, though SciPy 1.18 may give them a complex dtype.
            misfit = 2 * (bs - a @ xs) * real(dresiduals)

        def da() -> Array:
            total = from_pinv(a, p, dx @ adjoint(bs)) - misfit @ adjoint(xs)
            if s is None or is_unused(ds):
                return total
            u, _, vh = np.linalg.svd(a, full_matrices=False)
            return total + from_singular_values(u, s, vh, ds)

        return da, lambda: np.reshape(adjoint(p) @ dx + misfit, b.shape)

    return pullback
