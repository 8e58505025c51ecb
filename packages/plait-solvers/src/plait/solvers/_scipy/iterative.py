"""The iterative solvers of `scipy.sparse.linalg`. The pullback is one more iterative solve."""

import contextlib
import functools
from typing import Any

import numpy as np
from scipy.sparse import linalg

from plait.rules.engine import as_array

from .._call import Call, Given, rule_of
from .._engine import pull
from .._equation import root
from .._inverses import Inverse, probe
from .._types import Array, Function
from .._vectors import flat, shaped

_SYMMETRIC = (linalg.cg, linalg.minres)
_GENERAL = (linalg.bicg, linalg.bicgstab, linalg.cgs, linalg.gcrotmk, linalg.gmres, linalg.lgmres)


def _product(given: Given, x: Array) -> Array:
    """``A @ x``, where ``A`` is an array, a sparse matrix or anything that has ``matvec``."""
    matrix = given.A
    return _shifted(given, matrix.matvec(x) if hasattr(matrix, "matvec") else matrix @ x, x)


def _shifted(given: Given, y: Array, x: Array) -> Array:
    return np.ravel(y) - given.shift * x if hasattr(given, "shift") else np.ravel(y)


def _adjoint_product(given: Given, y: Array, like: Array) -> Array:
    """``A.conj().T @ y``. An operator that cannot give it is differentiated."""
    matrix = given.A
    if not hasattr(matrix, "matvec"):
        return _shifted(given, np.conjugate(matrix.T @ np.conjugate(y)), y)
    with contextlib.suppress(NotImplementedError, AttributeError):
        return _shifted(given, matrix.rmatvec(y), y)
    return pull(lambda x: _product(given, x), [np.ones_like(like)], y)[0]


def _is_hermitian(product: Function, size: int) -> bool:
    """`cg` also converges for some other matrices, such as one with rows that fix a boundary."""
    u, v = np.split(probe(2 * size) - 1, 2)
    au, av = product(u), product(v)
    return bool(abs(np.vdot(u, av) - np.vdot(au, v)) <= 1e-9 * (np.abs(u) @ np.abs(av)))


def _solve(solver: Function, product: Function, like: Array, right: Array, **options: Any) -> Array:
    """Solve for a real vector, or give NaN. Solvers only estimate the residual, so check it."""
    operator = linalg.LinearOperator((len(like), len(like)), product, dtype=like.dtype)
    b = shaped(right, like)
    length = np.linalg.norm(b)
    if length == 0:
        return right
    for attempt, settings in ((solver, options), (linalg.lgmres, {"rtol": options["rtol"]})):
        x = attempt(operator, b / length, **settings)[0] * length
        if np.linalg.norm(product(x) - b) <= 10 * options["rtol"] * length:
            return flat(x)
    return right * np.nan


@rule_of(*_SYMMETRIC, *_GENERAL, linalg.qmr, linalg.tfqmr)
def square(call: Call) -> Any:
    answer, code = call.run()
    like = answer.astype(np.result_type(answer, float))
    rtol = float(np.clip(call.plain.rtol / 10, 1e-12, 1e-6))

    def solve(right: Array, is_transposed: bool) -> Array:
        given = call.given(call.values)
        product = functools.partial(_product, given)
        if call.solver in _SYMMETRIC and _is_hermitian(product, len(like)):
            return _solve(call.solver, product, like, right, rtol=rtol, M=given.M)
        if is_transposed:
            product = functools.partial(_adjoint_product, given, like=like)
        inverse = _preconditioner(getattr(given, "M", None), is_transposed)
        return _solve(linalg.lgmres, product, like, right, rtol=rtol, M=inverse)

    inverse = Inverse(lambda x: solve(x, False), lambda x: solve(x, True))
    answer = root(
        call, answer, lambda x, given: _product(given, x) - np.ravel(given.b), inverse=inverse
    )
    return call.unless(code == 0, f"Its info is {code}.", answer), code


def _preconditioner(inverse: Any, is_transposed: bool) -> Any:
    """One that has no transpose is used as it is, which can only slow the solve."""
    if inverse is None or not is_transposed:
        return inverse
    operator = linalg.aslinearoperator(inverse)
    with contextlib.suppress(NotImplementedError):
        operator.rmatvec(np.zeros(operator.shape[0]))
        return operator.H
    return operator


@rule_of(linalg.lsqr, linalg.lsmr)
def least_squares(call: Call) -> Any:
    answer, code, iterations, *norms = call.run()
    rows, columns = call.plain.A.shape
    is_wide = rows < columns and call.plain.damp == 0
    answer = _shortest(call, answer) if is_wide else _best_fit(call, answer)
    answer = call.unless(code not in (3, 6, 7), f"Its istop is {code}.", answer)

    def misfit(given: Given, x: Array) -> Array:
        return np.linalg.norm(_product(given, x) - np.ravel(given.b))

    others = {f"output {at}": part for at, part in enumerate(norms[1:], 4)}
    call.refuse_fields(others, *others)
    if call.solver is linalg.lsqr or call.plain.damp == 0:
        norm = call.attach(norms[0], misfit, answer)
    else:
        norm = call.refuse(norms[0], "gives a damped norm with no derivative. Compute it yourself")
    return answer, code, iterations, norm, *others.values()


def _start(given: Given) -> Any:
    """The damping, and the choice among exact solutions, go by the distance from ``x0``."""
    return 0.0 if given.x0 is None else np.ravel(as_array(given.x0))


def _gram_inverse(call: Call, gram: Function, like: Array) -> Inverse:
    def solve(right: Array) -> Array:
        product = functools.partial(gram, given=call.given(call.values))
        return _solve(linalg.cg, product, like, right, rtol=1e-10)

    return Inverse(solve, solve)


def _best_fit(call: Call, answer: Array) -> Array:
    like = np.array(answer)

    def gram(x: Array, given: Given) -> Array:
        return _adjoint_product(given, _product(given, x), like) + given.damp**2 * x

    def normal_equations(x: Array, given: Given) -> Array:
        right = _adjoint_product(given, np.ravel(given.b), like) + given.damp**2 * _start(given)
        return gram(x, given) - right

    return root(call, answer, normal_equations, inverse=_gram_inverse(call, gram, like))


def _shortest(call: Call, answer: Array) -> Array:
    """With more unknowns than equations, the answer is ``x0 + A.T @ y``, where ``y`` is unique."""
    like, rows = np.array(answer), np.zeros(call.plain.A.shape[0], answer.dtype)

    def gram(y: Array, given: Given) -> Array:
        return _product(given, _adjoint_product(given, y, like))

    def residual(y: Array, given: Given) -> Array:
        return gram(y, given) + _product(given, _start(given) + 0 * like) - np.ravel(given.b)

    inverse = _gram_inverse(call, gram, rows)
    call.look_back()
    right = -flat(residual(rows, call.given(call.values)))
    y = root(call, shaped(inverse.solve(right), rows), residual, inverse=inverse)
    return call.attach(answer, lambda given, y: _start(given) + _adjoint_product(given, y, like), y)
