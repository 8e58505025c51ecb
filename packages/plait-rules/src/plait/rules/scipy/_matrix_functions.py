"""Functions of a whole matrix, and matrix equations. None needs distinct eigenvalues."""

import numpy as np
from scipy import linalg as la

from .._define import composite, rrule
from .._errors import unserved
from .._numpy._arguments import is_complex
from .._numpy._matrices import adjoint, largest
from .._stop_gradient import stop_gradient
from .._types import Array, Cotangents, Function, Pullback
from ._offer import offer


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
    length = largest(stop_gradient(direction))
    length = np.where(length == 0, 1, length * size)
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
        # An eigenvalue of A may lie on the branch cut, where rounding would pick a side anew. But
        # y is twice the logarithm of a square root of A, whose eigenvalues are far from it.
        root = adjoint(expm(y / 2))
        return (solve_sylvester(root, root, 2 * _along(logm, root, dy)),)

    return y, pullback


@offer(la.sqrtm, rrule)
def sqrtm(A: Array) -> tuple[Array, Pullback]:
    _check_matrices(la.sqrtm, A)
    root = sqrtm(A)
    return root, lambda dy: (solve_sylvester(adjoint(root), adjoint(root), dy),)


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
