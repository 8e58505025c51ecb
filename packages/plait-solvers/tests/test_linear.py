import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from .checks import Table, gradient, refused

case = Table()
RING = linalg.circulant([2.0, -1, 0, -1])
DRIFT = np.eye(4, k=1)
WEIGHTS = np.arange(1.0, 5)
TALL = np.cos(np.arange(12.0) ** 2).reshape(4, 3)
GENERAL = ("gmres", "bicgstab", "bicg", "cgs", "lgmres", "gcrotmk", "qmr", "tfqmr")


@case(
    np.ones(4),
    lambda x: linalg.solve(RING + np.diag(x), np.ones(4)) @ WEIGHTS,
    1e-5,
    over=("cg", "minres"),
)
def at_a_uniform_design(x, sp, name):
    return getattr(sp, name)(RING + np.diag(x), np.ones(4))[0] @ WEIGHTS


@case([1, 2, 3, 4], lambda x: linalg.solve(RING + np.eye(4), x)[0] ** 2, 1e-5)
def started_at_the_solution(x, sp):
    matrix = sparse.csr_array(RING + np.eye(4))
    start = linalg.solve(matrix.toarray(), WEIGHTS)
    return sp.cg(matrix, x, x0=start, M=np.eye(4) / 3)[0][0] ** 2


@case(np.zeros(4), lambda x: linalg.solve(RING + np.eye(4), x)[0], 1e-5, order=1)
def with_no_load(x, sp):
    return sp.cg(RING + np.eye(4), x)[0][0]


ROD = np.array([[1.0, 0, 0, 0], [-1, 2, -1, 0], [0, -1, 2, -1], [0, 0, 0, 1]])


@case([0, 1, 2, 0], lambda x: linalg.solve(ROD, x)[1], 1e-5, order=1, over=("cg", "minres"))
def with_rows_that_fix_the_ends(x, sp, name):
    return getattr(sp, name)(ROD, x)[0][1]


def drifting(x):
    return linalg.solve(RING + x[0] * np.eye(4) + x[1] * DRIFT, WEIGHTS)[0]


@case([1, 0.7], drifting, 1e-4, over=GENERAL)
def not_symmetric(x, sp, name):
    return getattr(sp, name)(RING + x[0] * np.eye(4) + x[1] * DRIFT, WEIGHTS)[0][0]


@case([1, 0.7], drifting, 1e-4, tracker=False)
def of_an_operator_with_no_transpose(x, sp):
    operator = LinearOperator((4, 4), lambda v: RING @ v + x[0] * v + x[1] * np.append(v[1:], 0))
    return sp.gmres(operator, WEIGHTS, M=LinearOperator((4, 4), lambda v: v / 3))[0][0]


@case([1, 0.7], lambda x: drifting([x[0], 1j * x[1]]).imag, 1e-4, order=1)
def complex_valued(x, sp):
    return np.imag(sp.gmres(RING + x[0] * np.eye(4) + 1j * x[1] * DRIFT, WEIGHTS)[0][0])


@case([-0.5], lambda x: drifting([-x[0], 0]), 1e-4, order=1)
def with_a_shift(x, sp):
    return sp.minres(RING, WEIGHTS, shift=x[0])[0][0]


def ridge(x):
    a = TALL + x[0]
    return linalg.solve(a.T @ a + x[1] ** 2 * np.eye(3), a.T @ (x[2] + WEIGHTS))[0]


@case([0.3, 0.5, 1], ridge, 1e-4, over=("lsqr", "lsmr"))
def damped_least_squares(x, sp, name):
    return getattr(sp, name)(TALL + x[0], x[2] + WEIGHTS, damp=x[1])[0][0]


@case([0.3, 1], lambda x: linalg.lstsq(TALL.T + x[0], x[1] + WEIGHTS[:3])[0][0], 1e-4)
def the_shortest_solution(x, sp):
    return sp.lsqr(TALL.T + x[0], x[1] + WEIGHTS[:3])[0][0]


@case(
    [0.5, 2, 1.5, 0.7],
    lambda x: x[3] * (x[0] + np.sqrt(x[0] ** 2 + x[1] ** 2 * x[2] / x[3])) / x[1] ** 2,
)
def scalar_riccati(x, sp):
    return sp.solve_continuous_are(x[0], x[1], x[2], x[3])[0, 0]


def regulator(x, solve):
    a, b = np.eye(2, k=1) * x[0] + np.diag([1, 0.9]), np.eye(2)[:, 1:] + x[1]
    e, s = np.eye(2) + x[4] * np.eye(2, k=-1), x[5] * np.ones((2, 1))
    return np.sum(solve(a, b, np.diag(x[1:3]) + 1, [[x[3]]], e=e, s=s) * [[1, 2], [3, 4]])


for name in ("solve_discrete_are", "solve_continuous_are"):

    @case(
        [0.4, 0.3, 2, 0.5, 0.2, 0.1],
        lambda x, name=name: regulator(x, getattr(linalg, name)),
        1e-5,
        over=(name,),
    )
    def riccati(x, sp, name):
        return regulator(x, getattr(sp, name))


test_solutions = case.as_test()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_singular_system_is_an_error():
    with refused("singular"):
        gradient(lambda x: cg(RING, x)[0][0], [1, -1, 1, -1])


def test_a_failure_is_an_error():
    with refused("failed"):
        gradient(lambda x: cg(RING + np.diag(x), WEIGHTS, maxiter=1)[0][0], [1, 2, 3, 5])


def _band(x):
    return sparse.diags_array([x[:3], 4 + x, x[:3]], offsets=[-1, 0, 1], format="csc")


PRECONDITIONERS = {
    "cg": lambda a: sparse.diags_array(1 / a.diagonal()),
    "gmres": lambda a: LinearOperator(a.shape, sparse.linalg.spilu(a, drop_tol=0.1).solve),
}


@pytest.mark.parametrize("name", PRECONDITIONERS)
def test_a_sparse_matrix_that_is_assembled_with_a_zero_in_it(name):
    def iterated(x):
        matrix, solve = _band(x), getattr(sparse.linalg, name)
        return solve(matrix, WEIGHTS, M=PRECONDITIONERS[name](matrix), rtol=1e-10)[0] @ WEIGHTS

    x = np.array([0.7, 0, -1.2, 0.4])
    solution = linalg.solve(_band(x).toarray(), WEIGHTS)
    expected = -(solution**2) - np.append(2 * solution[:3] * solution[1:], 0)
    np.testing.assert_allclose(gradient(iterated, x), expected, 1e-6)
