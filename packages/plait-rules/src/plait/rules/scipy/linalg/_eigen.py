"""Hermitian eigenproblems, for the whole spectrum or a part of it."""

from typing import Any

import numpy as np
from scipy import linalg as la

from ..._define import composite, rrule
from ..._doubts import current_nudge
from ..._numpy._arguments import conj, is_complex, real
from ..._numpy._linalg._bases import (
    check_repeats,
    inverse_gaps,
    negligible,
    repeats,
    with_phase_held,
)
from ..._numpy._linalg._splitting import splitting_hermitian
from ..._numpy._matrices import (
    adjoint,
    diagonal,
    from_diagonal,
    hermitian_from,
    is_unused,
    largest,
    onto_triangle,
    reciprocal_or_zero,
)
from ..._primitive import primitive
from ..._stop_gradient import stop_gradient
from ..._types import Array, Cotangents, Pullback
from .._offer import offer


@offer(la.eigh, rrule)
def eigh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> tuple[Any, Pullback]:
    options = {"lower": lower, "check_finite": check_finite, "driver": driver}
    subset = {"subset_by_index": subset_by_index, "subset_by_value": subset_by_value}
    if not eigvals_only and (nudge := current_nudge()):
        a = a + splitting_hermitian(nudge, *eigh(a, b, **options))
    w, v = eigh(a, b, **options, **subset)

    def pullback(dy: Any) -> Cotangents:
        left = (
            v * dy[..., None, :] if eigvals_only else _left_factor(a, b, w, v, dy[0], dy[1], lower)
        )

        def db() -> Array:
            weighted = left * w[..., None, :]
            if not eigvals_only:  # The vectors have length 1 in the measure of b.
                weighted = weighted + v * real(diagonal(adjoint(v) @ dy[1]))[..., None, :] / 2
            return -onto_triangle(weighted @ adjoint(v), lower=lower)

        return lambda: onto_triangle(left @ adjoint(v), lower=lower), db

    return w if eigvals_only else (w, v), pullback


@offer(la.eigvalsh, composite)
def eigvalsh(a: Array, b: Array = None, **options: Any) -> Array:
    return eigh(a, b, eigvals_only=True, **options)


def _left_factor(
    a: Array, b: Array, w: Array, v: Array, dw: Array, dv: Array, lower: bool
) -> Array:
    """The cotangent of the Hermitian matrix is this times ``adjoint(v)``."""
    size, count = v.shape[-2:]
    real_row = None if b is not None else 0 if lower else size - 1
    spectrum = stop_gradient(w)
    if count < size:
        b = None if b is None else hermitian_from(b, lower=lower)
        bv = v if b is None else b @ v
        rest = _deflated(hermitian_from(a, lower=lower), b, w, bv)
        left_out = la.eigvalsh(*stop_gradient((rest, b)))[..., : size - count]
        spectrum = np.concatenate([spectrum, left_out], axis=-1)

    is_chosen = np.arange(size) < count
    padded = [np.pad(d, [(0, 0)] * (d.ndim - 1) + [(0, size - count)]) for d in (dw, dv)]
    check_repeats("eigh", spectrum, *padded, among=is_chosen | is_chosen[:, None])
    if is_unused(dv):
        return v * dw[..., None, :]
    if is_complex(v):
        dv = with_phase_held("eigh", v, dv, np.arange(size)[:, None] == real_row)
    overlaps, repeated = adjoint(v) @ dv, repeats(spectrum)[..., :count, :count]
    left = v @ (from_diagonal(dw) + inverse_gaps(w, repeated) * overlaps)
    return left if count == size else left - _solve_shifted(rest, b, w, dv - bv @ overlaps)


def _deflated(a: Array, b: Array, w: Array, bv: Array) -> Array:
    """The matrix with the chosen eigenvalues moved above all the others."""
    radius = largest(la.eigvalsh(*stop_gradient((a, b))), -1)
    above = np.where(radius == 0, 1, 2 * radius)
    return a + (bv * (above - w)[..., None, :]) @ adjoint(bv)


@primitive
def _solve_shifted(a: Array, b: Array, shifts: Array, r: Array) -> Array:
    """Solve ``(a - shifts[j] * b) @ x[:, j] = r[:, j]``, leaving out what is singular.

    It has a rule of its own because the eigenvectors that it uses may have no derivative.
    """
    w, v = la.eigh(a, b)
    gaps = w[..., None] - shifts[..., None, :]
    is_singular = np.abs(gaps) <= negligible(w)[..., None] / 2
    return v @ (reciprocal_or_zero(gaps, is_singular) * (adjoint(v) @ r))


@rrule(_solve_shifted)
def _solve_shifted_rule(a: Array, b: Array, shifts: Array, r: Array) -> tuple[Array, Pullback]:
    x = _solve_shifted(a, b, shifts, r)

    def pullback(dx: Array) -> Cotangents:
        dr = _solve_shifted(a, b, shifts, dx)
        return (
            lambda: -dr @ adjoint(x),
            lambda: (dr * shifts[..., None, :]) @ adjoint(x),
            lambda: real(np.sum(conj(dr) * (x if b is None else b @ x), axis=-2)),
            dr,
        )

    return x, pullback
