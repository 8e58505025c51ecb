"""scipy.linalg, to second order."""

import numpy as np
import pytest
import scipy.linalg

from plait.rules import NoRuleError, check_rrule, rule_for
from plait.rules.scipy import linalg

from ..cases import REAL, R, case, positive_definite, table, well_conditioned
from ..checks import ENGINE, gradient

A = R(3, 3, then=well_conditioned)
P = R(3, 3, then=positive_definite)
# It has a negative eigenvalue, and a complex pair.
ON_THE_CUT = np.array([[-3.0, 3, -1], [0, 3, 2], [-2, -1, 2]])
STRUCTURES = ["gen", "sym", "pos", "diagonal", "tridiagonal", "lower triangular"]
SCIPY = tuple(map(int, scipy.__version__.split(".")[:2]))


def solve_by_cholesky(a, b, lower):
    return linalg.cho_solve(linalg.cho_factor(a, lower), b)


def solve_by_lu(a, b, trans):
    return linalg.lu_solve(linalg.lu_factor(a), b, trans)


def projectors(a, b=None):
    """The signs of the default driver's vectors change with rounding."""
    w, v = linalg.eigh(a, b)
    return w, v[:, None, :] * np.conjugate(v)


def band(below, above, size):
    diagonal = np.arange(below + above + 1)[:, None] == above
    return R(below + above + 1, size, then=lambda ab: ab + 5 * diagonal)


test_solves = table(
    *[
        case(linalg.solve_triangular, A, b, trans, lower, unit)
        for b, lower, unit in [(R(3), True, False), (R(3, 2), False, True)]
        for trans in (0, "T", 2)
    ],
    *[
        case(f, P, lower=side)
        for f in (linalg.cholesky, linalg.cho_factor)
        for side in (True, False)
    ],
    case(linalg.cho_solve, (A, True), R(3)),
    case(linalg.cho_solve, (A, False), R(3, 2), overwrite_b=True),
    case(solve_by_cholesky, P, R(3), False),
    case(linalg.lu_factor, R(4, 4)),
    *[case(solve_by_lu, R(4, 4), R(4, 2), trans) for trans in range(3)],
    *[case(linalg.solve, P, R(3), assume_a=kind, dtypes=REAL) for kind in STRUCTURES[:3]],
    case(linalg.solve, P, R(3, 2), lower=True, assume_a="her", dtypes=REAL),
    case(linalg.solve, A, R(3, 2), transposed=True, dtypes=REAL),
    case(linalg.inv, A),
    case(linalg.solve_banded, (1, 1), band(1, 1, size=4), R(4)),
    case(linalg.solve_banded, (2, 1), band(2, 1, size=5), R(5, 2, real=True)),
    case(linalg.solve_banded, (0, 3), band(0, 3, size=3), R(3)),
)

if SCIPY >= (1, 17):
    test_stacks_and_structures = table(
        *[case(linalg.solve, P, R(3), assume_a=kind) for kind in STRUCTURES[3:]],
        case(linalg.inv, P, assume_a="pos", lower=True, dtypes=REAL),
        case(linalg.solve_triangular, R(2, 3, 3, then=well_conditioned), R(3, 2)),
        case(linalg.cholesky, R(2, 3, 3, then=positive_definite)),
        case(linalg.block_diag, R(2, 1, 2), R(2)),
    )

test_matrix_functions = table(
    case(linalg.expm, R(3, 3)),
    case(linalg.expm, R(2, 2, 2)),
    case(linalg.expm, np.zeros((2, 2)), dtypes=["float64"]),
    case(linalg.sqrtm, A),
    case(linalg.sqrtm, np.eye(2), dtypes=["float64"]),
    case(linalg.logm, R(2, 2, then=well_conditioned), dtypes=["float64", "complex128"]),
    case(linalg.logm, ON_THE_CUT, dtypes=["float64"]),
    case(linalg.solve_sylvester, A, R(2, 2), R(3, 2)),
    case(linalg.solve_continuous_lyapunov, A, R(3, 3)),
    case(linalg.solve_discrete_lyapunov, R(2, 2, then=lambda a: a / 4), R(2, 2)),
)

test_decompositions = table(
    case(projectors, R(3, 3)),
    case(linalg.eigh, R(3, 3), lower=False, driver="evd"),
    case(linalg.eigh, R(3, 3), P, dtypes=REAL),
    case(projectors, R(3, 3), P),
    case(linalg.eigvalsh, R(3, 3), P, lower=False),
    case(linalg.det, R(3, 3), dtypes=["float64", "complex128"]),
    case(linalg.norm, R(2, 3), 1, axis=0),
    case(linalg.svd, R(3, 2), full_matrices=False, dtypes=REAL),
    *[case(linalg.qr, R(3, 2), mode=mode, dtypes=REAL) for mode in ("full", "economic", "r")],
    case(linalg.svdvals, R(2, 3)),
    case(linalg.pinv, R(3, 2)),
    case(linalg.block_diag, R(2, 3), R(2), R(1, 1)),
    case(linalg.toeplitz, R(3)),
    case(linalg.toeplitz, R(3), R(2)),
)


def test_scipys_own_functions_have_the_same_rules():
    served_by_plait_solvers = {"solve_continuous_are", "solve_discrete_are"}
    for name in set(linalg.__all__) - served_by_plait_solvers:
        assert rule_for(getattr(scipy.linalg, name)).body is rule_for(getattr(linalg, name)).body
    check_rrule(scipy.linalg.expm, np.array([[0.0, 1.0], [-2.0, 0.5]]))


def test_the_gradient_of_expm_scales_with_a_huge_cotangent():
    a = np.array([[0.0, 1.0], [-2.0, 0.5]])
    found = gradient(lambda a: 1e30 * linalg.expm(a)[0, 1], a)
    expected = scipy.linalg.expm_frechet(a.T, np.array([[0.0, 1.0], [0, 0]]))[1]
    np.testing.assert_allclose(found, 1e30 * expected)


def test_a_stack_of_bands_is_refused():
    with pytest.raises(NoRuleError, match="one matrix only"):
        gradient(lambda ab: linalg.solve_banded((0, 0), ab, np.ones(3)), np.ones((2, 1, 3)))


def test_an_option_that_a_rule_does_not_handle_is_an_error():
    with pytest.raises(NoRuleError, match="pivoting"):
        gradient(lambda a: linalg.qr(a, pivoting=True)[1], np.diag([1.0, 2.0]))


@pytest.mark.parametrize(
    ("f", "fix"),
    [
        (lambda a: linalg.sqrtm(a[0, 0]), "two axes"),
        (lambda a: linalg.solve_sylvester(a, a, 2.0), "two axes"),
        (lambda a: linalg.solve_sylvester(a, a, 1j * a), "all complex"),
        (lambda a: linalg.solve_continuous_lyapunov(a, 1j * a), "all complex"),
        (lambda a: linalg.solve_discrete_lyapunov(a, 1j * a, "bilinear"), "all complex"),
    ],
)
def test_a_matrix_equation_that_scipy_would_not_solve_is_refused(f, fix):
    with pytest.raises(NoRuleError, match=fix):
        ENGINE.vjp(f, np.array([[0.5, 0.25], [-0.25, 0.5]]))


@pytest.mark.parametrize(
    "f", [linalg.inv, lambda a: linalg.solve(a, np.ones(2)), lambda b: linalg.solve(np.eye(2), b)]
)
def test_a_nan_is_refused_as_scipy_refuses_it(f):
    with pytest.raises(ValueError, match="infs or NaNs"):
        gradient(lambda a: f(a).sum(), np.array([[1, np.nan], [0, 1]]))
