"""Functions of a whole matrix, and matrix equations. None needs distinct eigenvalues."""

import numpy as np
from scipy import linalg as la

from ..._context import is_active
from ..._define import composite, rrule
from ..._doubts import Risk, current_nudge, doubt
from ..._errors import GradientError, name_of, unserved, user_line
from ..._numpy._arguments import is_complex
from ..._numpy._borrowed_slopes import evaluate, with_derivatives_of
from ..._numpy._matrices import adjoint, diagonal, epsilon, from_diagonal, largest, scale_of
from ..._stop_gradient import stop_gradient
from ..._types import Array, Cotangents, Function, Pullback
from .._offer import offer


def _check_matrices(f: Function, *operands: Array) -> None:
    """SciPy takes numbers and mixed kinds, but its result then need not solve the equation."""
    if any(np.ndim(x) < 2 for x in operands):
        raise unserved(f, "an argument is not a matrix", "Give each two axes with np.atleast_2d")
    if len(set(map(is_complex, operands))) > 1:
        raise unserved(f, "it mixes real and complex matrices", "Make them all complex")


def _along(f: Function, a: Array, direction: Array) -> Array:
    """The derivative of a matrix function, which is a corner of its value at a block matrix."""
    size = a.shape[-1]
    # A long direction would make the block matrix harder than `a` is.
    length = scale_of(direction) * size
    top = np.concatenate([a, direction / length], axis=-1)
    bottom = np.concatenate([np.zeros_like(a), a], axis=-1)
    return f(np.concatenate([top, bottom], axis=-2))[..., :size, size:] * length


@offer(la.expm, rrule)
def expm(A: Array) -> tuple[Array, Pullback]:
    return expm(A), lambda dy: (_along(expm, adjoint(np.atleast_2d(A)), dy),)


@offer(la.logm, rrule)
def logm(A: Array) -> tuple[Array, Pullback]:
    y = logm(A)

    def pullback(dy: Array) -> Cotangents:
        if np.any(np.linalg.slogdet(np.atleast_2d(stop_gradient(A)))[0] == 0):
            raise GradientError(f"At {user_line()}, {_singular(la.logm)}")
        # An eigenvalue of A may lie on the branch cut, where rounding would pick a side anew. But
        # y is twice the logarithm of a square root of A, whose eigenvalues are far from it.
        root = adjoint(expm(y / 2))
        scale = scale_of(root)  # The slope of the logarithm is inversely proportional to it.
        return (_from_root(la.logm, root, 2 * _along(logm, root / scale, dy) / scale),)

    return y, pullback


@offer(la.sqrtm, rrule)
def sqrtm(A: Array) -> tuple[Array, Pullback]:
    _check_matrices(la.sqrtm, A)
    root = sqrtm(A)
    return root, lambda dy: (_from_root(la.sqrtm, adjoint(root), dy),)


def _from_root(f: Function, root: Array, dy: Array) -> Array:
    """Pull back through a square root. Where the slope is infinite, LAPACK gives a large number.

    The program may still have a derivative, if it cannot raise the rank, as in ``sqrtm(x @ x.T)``.
    """
    da = solve_sylvester(root, root, dy)
    size = largest(root)
    if not np.any((size == 0) | (largest(da) * (size * 8 * epsilon(da)) > largest(dy))):
        return da
    if (nudge := current_nudge()) is None:
        doubt(Risk.WRONG, _singular(f), epsilon(da))
        return np.zeros_like(da)
    root = root + from_diagonal(nudge.step * scale_of(root)[..., 0] * np.ones_like(diagonal(root)))
    return solve_sylvester(root, root, dy)


def _singular(f: Function) -> str:
    return (
        f"{name_of(f)} was given a singular matrix, where it has no derivative. Add a small "
        "diagonal to the matrix."
    )


@offer(la.fractional_matrix_power, composite)
def fractional_matrix_power(A: Array, t: Array) -> Array:
    """SciPy's own code takes short cuts where elements are zero, which would drop their slopes."""
    _check_matrices(la.fractional_matrix_power, A)
    value = evaluate(la.fractional_matrix_power, A, t)
    if not is_active(t) and t == int(t):
        return with_derivatives_of(np.linalg.matrix_power(A, int(t)), value)
    return with_derivatives_of(expm(t * logm(A)), value)


@offer(la.solve_sylvester, rrule)
def solve_sylvester(a: Array, b: Array, q: Array) -> tuple[Array, Pullback]:
    _check_matrices(la.solve_sylvester, a, b, q)
    x = solve_sylvester(a, b, q)

    def pullback(dx: Array) -> Cotangents:
        dq = solve_sylvester(adjoint(a), adjoint(b), dx)
        return lambda: -dq @ adjoint(x), lambda: -adjoint(x) @ dq, dq

    return x, pullback


@offer(la.solve_continuous_lyapunov, composite)
def solve_continuous_lyapunov(a: Array, q: Array) -> Array:
    _check_matrices(la.solve_continuous_lyapunov, a, q)
    return solve_sylvester(a, adjoint(a), q)


@offer(la.solve_discrete_lyapunov, rrule)
def solve_discrete_lyapunov(
    a: Array, q: Array, method: str | None = None
) -> tuple[Array, Pullback]:
    _check_matrices(la.solve_discrete_lyapunov, a, q)
    x = solve_discrete_lyapunov(a, q, method)

    def pullback(dx: Array) -> Cotangents:
        dq = solve_discrete_lyapunov(adjoint(a), dx, method)
        return lambda: dq @ a @ adjoint(x) + adjoint(dq) @ a @ x, dq, None

    return x, pullback
