"""Eigenvalues and eigenvectors."""

from typing import Any

import numpy as np

from ..._define import rrule
from ..._doubts import Risk, current_nudge, doubt
from ..._types import Array, Cotangents, Pullback
from .._arguments import beside, conj, is_complex, real
from .._matrices import adjoint, diagonal, epsilon, from_diagonal, is_unused, onto_triangle
from ._bases import check_repeats, inverse_gaps, is_defective, repeats, with_phase_held
from ._splitting import splitting_general, splitting_hermitian

Pair = tuple[Array, Array]


@rrule(np.linalg.eigvalsh)
def eigvalsh_rule(a: Array, UPLO: Any = "L") -> tuple[Array, Pullback]:
    w, v = np.linalg.eigh(a, UPLO)
    lower = UPLO.upper() == "L"
    return w, lambda dw: (onto_triangle((v * dw[..., None, :]) @ adjoint(v), lower=lower), None)


@rrule(np.linalg.eigh)
def eigh_rule(a: Array, UPLO: Any = "L") -> tuple[Pair, Pullback]:
    w, v = result = np.linalg.eigh(a, UPLO)
    if nudge := current_nudge():
        w, v = result = np.linalg.eigh(a + splitting_hermitian(nudge, w, v), UPLO)
    lower = UPLO.upper() == "L"

    def pullback(cotangents: Pair) -> Cotangents:
        inner = in_eigenbasis(w, v, *cotangents, real_row=0 if lower else w.shape[-1] - 1)
        return onto_triangle(v @ inner @ adjoint(v), lower=lower), None

    return result, pullback


def in_eigenbasis(w: Array, v: Array, dw: Array, dv: Array, real_row: int | None) -> Array:
    """The cotangent of a Hermitian matrix. ``real_row`` is the row of ``v`` that is kept real."""
    check_repeats("eigh", w, dw, dv)
    if is_unused(dv):
        return from_diagonal(dw)
    if is_complex(v):
        pivots = beside(v, np.arange(w.shape[-1])[:, None] == real_row)
        dv = with_phase_held("eigh", v, dv, pivots)
    return from_diagonal(dw) + inverse_gaps(w, repeats(w)) * (adjoint(v) @ dv)


@rrule(np.linalg.eigvals)
def eigvals_rule(a: Array) -> tuple[Array, Pullback]:
    w, v = _eig(a)

    def pullback(dw: Array) -> Cotangents:
        check_repeats("eigvals", w, dw)
        return (_in_standard_basis(v, from_diagonal(dw)),)

    return w, pullback


@rrule(np.linalg.eig)
def eig_rule(a: Array) -> tuple[Pair, Pullback]:
    w, v = result = _eig(a)

    def pullback(cotangents: Pair) -> Cotangents:
        dw, dv = cotangents
        check_repeats("eig", w, dw, dv)
        inner = from_diagonal(dw)
        if not is_unused(dv):
            if is_complex(v):
                largest = np.argmax(np.abs(np.real(v)), axis=-2)[..., None, :]
                pivots = beside(v, np.arange(w.shape[-1])[:, None]) == largest
                dv = with_phase_held("eig", v, dv, pivots)
            overlaps = adjoint(v) @ dv
            # Each vector is kept at length 1.
            overlaps = overlaps - adjoint(v) @ (v * real(diagonal(overlaps))[..., None, :])
            inner = inner + conj(inverse_gaps(w, repeats(w))) * overlaps
        return (_in_standard_basis(v, inner),)

    return result, pullback


def _eig(a: Array) -> Any:
    nudge = current_nudge()
    return np.linalg.eig(a + splitting_general(nudge, a) if nudge else a)


def _in_standard_basis(v: Array, inner: Array) -> Array:
    if np.any(is_defective(v)):
        message = (
            "numpy.linalg.eig was given a matrix that is defective, or nearly so, and its "
            "eigenvalues have no derivative. Use a function of the whole matrix (det, trace, expm)."
        )
        doubt(Risk.WRONG, message, epsilon(v))
        return np.zeros_like(inner)
    return np.linalg.solve(adjoint(v), inner @ adjoint(v))
