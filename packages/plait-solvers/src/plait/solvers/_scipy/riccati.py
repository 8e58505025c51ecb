"""The algebraic Riccati equations. Linearised, each is a Lyapunov equation of the closed loop."""

from typing import Any

import numpy as np
from scipy import linalg

from plait.rules.engine import as_array

from .._call import Call, Given, rule_of
from .._equation import root
from .._inverses import Inverse
from .._types import Array
from .._vectors import flat, shaped


def _adjoint(x: Array) -> Array:
    return np.conjugate(x.T)


def _matrices(given: Given) -> list[Array]:
    """``a, b, q, r, e, s``. SciPy takes ``q`` and ``r`` to be Hermitian, and so does this."""
    a, b, q, r = (np.atleast_2d(as_array(x)) for x in (given.a, given.b, given.q, given.r))
    e = np.eye(len(a)) if given.e is None else np.atleast_2d(as_array(given.e))
    s = np.zeros(b.shape) if given.s is None else np.atleast_2d(as_array(given.s))
    return [a, b, (q + _adjoint(q)) / 2, (r + _adjoint(r)) / 2, e, s]


def _terms(x: Array, given: Given, is_discrete: bool) -> tuple[Array, Array]:
    """The residual, and the gain of the optimal feedback."""
    a, b, q, r, e, s = _matrices(given)
    ah, bh, eh = _adjoint(a), _adjoint(b), _adjoint(e)
    if is_discrete:
        gain = np.linalg.solve(r + bh @ x @ b, bh @ x @ a + _adjoint(s))
        return ah @ x @ a - eh @ x @ e - (ah @ x @ b + s) @ gain + q, gain
    gain = np.linalg.solve(r, bh @ x @ e + _adjoint(s))
    return eh @ x @ a + ah @ x @ e - (eh @ x @ b + s) @ gain + q, gain


@rule_of(linalg.solve_continuous_are, linalg.solve_discrete_are)
def riccati(call: Call) -> Any:
    answer = call.run()
    like, is_discrete = np.array(answer), call.solver is linalg.solve_discrete_are
    if like.ndim > 2:
        return call.refuse(answer, "was given a stack of matrices. Solve them one by one")

    def lyapunov(a: Array, q: Array) -> Array:
        """Solve ``a x a' - x = q``, or ``a x + x a' = q``."""
        a = a.astype(q.dtype)
        if is_discrete:
            return linalg.solve_discrete_lyapunov(a, -q)
        return linalg.solve_continuous_lyapunov(a, q)

    def solve(right: Array, is_transposed: bool) -> Array:
        given = call.given(call.values)
        a, b, _, _, e, _ = _matrices(given)
        undo, q = np.linalg.inv(e), shaped(right, like)
        loop = (a - b @ _terms(like, given, is_discrete)[1]) @ undo
        if is_transposed:
            return flat(lyapunov(undo @ loop @ e, undo @ q @ _adjoint(undo)))
        return flat(lyapunov(_adjoint(loop), _adjoint(undo) @ q @ undo))

    inverse = Inverse(lambda x: solve(x, False), lambda x: solve(x, True))
    return root(call, answer, lambda x, given: _terms(x, given, is_discrete)[0], inverse=inverse)
