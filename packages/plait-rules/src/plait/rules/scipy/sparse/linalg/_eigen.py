"""A few eigenvalues and eigenvectors of a Hermitian matrix, from `eigsh`."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from ...._define import rrule
from ...._doubts import current_nudge
from ...._errors import unserved
from ...._numpy._linalg._bases import check_repeats, inverse_gaps, repeats
from ...._numpy._linalg._splitting import splitting_hermitian
from ...._numpy._matrices import adjoint, epsilon, is_unused
from ...._primitive import primitive
from ...._sparse.storage import Matrix
from ...._types import Array, Cotangents, Function, Pullback
from .._patterns import plainly
from .._products import Places, taken_apart
from .._serving import serves

Pair = tuple[Array, Array]


class Spectrum:
    """SciPy's answer, as constants. The vectors are orthonormal in the inner product of M."""

    __plait_constant__ = True

    def __init__(self, values: Array, vectors: Array) -> None:
        self.values, self.vectors = values, vectors


@serves(linalg.eigsh)
def eigsh(
    f: Function,
    A: Any,
    k: int = 6,
    M: Any = None,
    sigma: Any = None,
    which: str = "LM",
    v0: Any = None,
    ncv: Any = None,
    maxiter: Any = None,
    tol: Any = 0,
    return_eigenvectors: bool = True,
    *args: Any,
    **kwargs: Any,
) -> Any:
    if hasattr(A, "matvec") or hasattr(M, "matvec"):
        raise unserved(f, "it is given a LinearOperator", "Pass a sparse matrix or an array")
    settings = sigma, which, v0, ncv, maxiter, tol, return_eigenvectors
    spectrum = plainly(_spectrum, A, k, M, *settings, *args, **kwargs)
    mass = sparse.eye_array(len(spectrum.vectors), dtype=spectrum.values.dtype) if M is None else M
    pairs = _eigenpairs(spectrum, *taken_apart(A), *taken_apart(mass))
    return pairs if return_eigenvectors else pairs[0]


def _spectrum(
    A: Any, k: int, M: Any, sigma: Any, which: str, v0: Any, *rest: Any, **kwargs: Any
) -> Spectrum:
    ncv, maxiter, tol, has_vectors, *more = rest

    def solve(start: Any, with_vectors: bool) -> Any:
        return linalg.eigsh(
            A, k, M, sigma, which, start, ncv, maxiter, tol, with_vectors, *more, **kwargs
        )

    w, v = solve(v0, True)
    gram = adjoint(v) @ (v if M is None else np.asarray(M @ v))
    if not np.allclose(gram, np.eye(len(w)), 0, epsilon(w) ** 0.5):
        if has_vectors or np.linalg.eigvalsh(gram)[0] <= 0:
            reason = "its eigenvectors are not orthonormal in the inner product of M"
            raise unserved(linalg.eigsh, reason, "Use real matrices and a positive definite M")
        v = v @ adjoint(np.linalg.inv(np.linalg.cholesky(gram)))
    if has_vectors:
        return Spectrum(w, v)
    # Without vectors, SciPy gives another order. From this start it finds that in a few steps.
    ranks = np.argsort(np.argsort(solve(np.sum(v, axis=1), False)))
    order = np.argsort(w)[ranks]
    return Spectrum(w[order], v[:, order])


@primitive
def _eigenpairs(spectrum: Spectrum, of_a: Places, a: Array, of_m: Places, m: Array) -> Pair:
    return spectrum.values.copy(), spectrum.vectors.copy()


@rrule(_eigenpairs)
def _eigenpairs_rule(
    spectrum: Spectrum, of_a: Places, a: Array, of_m: Places, m: Array
) -> tuple[Pair, Pullback]:
    w, v = _eigenpairs(spectrum, of_a, a, of_m, m)
    if nudge := current_nudge():
        w, v = _split(nudge, w, v)

    def pullback(cotangents: Pair) -> Cotangents:
        dw, dv = cotangents
        check_repeats("eigh", w, dw, dv)
        # The cotangent of A is left @ v.H, and that of M is (stretch - left * w) @ v.H.
        left, stretch = v * dw, 0
        if not is_unused(dv):
            overlaps = adjoint(v) @ dv
            left = left + v @ (inverse_gaps(w, repeats(w)) * overlaps)
            left = left - _outside(of_a.matrix(a), of_m.matrix(m), w, v, dv)
            stretch = -0.5 * v * np.real(np.diagonal(overlaps))

        def hermitian(places: Places, x: Array) -> Array:
            return (places.outer(x, v) + places.outer(v, x)) / 2

        return (
            None,
            None,
            lambda: hermitian(of_a, left),
            None,
            lambda: hermitian(of_m, stretch - left * w),
        )

    return (w, v), pullback


def _outside(a: Matrix, m: Matrix, w: Array, v: Array, dv: Array) -> Array:
    """Solve ``(a - w m) y = dv`` for each pair, among the eigenvectors that were not computed."""
    border, columns = m @ v, []
    for at in range(len(w)):
        column = dv[:, at]
        if not is_unused(column):
            blocks = [[a - w[at] * m, border], [adjoint(border), None]]
            right = np.concatenate([column, np.zeros(len(w), column.dtype)])
            column = linalg.spsolve(sparse.block_array(blocks, format="csc"), right)[: len(v)]
        columns.append(column)
    return np.stack(columns, axis=1)


def _split(nudge: Any, w: Array, v: Array) -> Pair:
    """Move repeated eigenvalues apart, and leave each pair in its place with its sign."""
    change = splitting_hermitian(nudge, w, np.eye(len(w), dtype=v.dtype))
    values, turn = np.linalg.eigh(np.diag(w) + change)
    ranks = np.argsort(np.argsort(w))
    values, turn = values[ranks], turn[:, ranks]
    return values, v @ (turn * np.where(np.real(np.diagonal(turn)) < 0, -1, 1))
