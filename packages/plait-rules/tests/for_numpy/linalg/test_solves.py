"""Systems, inverses, determinants and least squares."""

import numpy as np
import pytest
from numpy import linalg

from ...cases import R, case, positive_definite, table, well_conditioned
from ...checks import check_at, gradient


def A(*shape):
    return R(*shape, then=well_conditioned)


test_systems_and_inverses = table(
    case(linalg.solve, A(3, 3), R(3)),
    case(linalg.solve, A(3, 3), R(3, 2, real=True)),
    case(linalg.solve, A(2, 3, 3), R(3)),
    case(linalg.solve, A(3, 3), R(2, 3, 3)),
    case(linalg.solve, A(2, 1, 2, 2), R(3, 2, 1)),
    case(linalg.inv, A(2, 3, 3)),
    case(linalg.tensorsolve, R(2, 2, 4), R(2, 2)),
    case(linalg.tensorsolve, R(2, 4, 2), R(4), axes=(2, 0)),
    case(linalg.tensorinv, R(2, 2, 4)),
    case(linalg.tensorinv, R(4, 2, 2), ind=1),
    *[case(linalg.matrix_power, A(2, 2, 2), n) for n in (-3, -1, 0, 1, 2, 6)],
)

test_determinants = table(
    case(linalg.det, R(3, 3)),
    case(linalg.det, R(2, 1, 1)),
    case(linalg.det, R(2, 4, 4)),
    case(linalg.slogdet, R(3, 3)),
    case(linalg.slogdet, R(2, 3, 3)),
)

SINGULAR = {
    "rank 2": np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]]),
    "rank 2 but for rounding": np.arange(1.0, 10).reshape(3, 3) / 10,
    "rank 1": np.ones((3, 3)),
    "zero": np.zeros((2, 2)),
    "zero of size 1": np.zeros((1, 1)),
    "complex": np.array([[1j, 2], [-1, 2j]]),
    "one of a stack": np.array([[[1.0, 2], [2, 4]], [[1, 2], [3, 4]]]),
}


@pytest.mark.parametrize("name", SINGULAR)
def test_det_is_smooth_at_singular_matrices(name):
    check_at(linalg.det, SINGULAR[name])


def test_the_gradient_of_det_is_the_cofactors_when_det_underflows():
    np.testing.assert_allclose(gradient(linalg.det, np.eye(2) * 1e-200), np.eye(2) * 1e-200)


def with_values(*values):
    def bend(a):
        u, _, vh = linalg.svd(a, full_matrices=False)
        return (u * values) @ vh

    return bend


def low_rank_pinv(left, right):
    return linalg.pinv(left @ right, 1e-5)


def low_rank_lstsq(left, right, b):
    return linalg.lstsq(left @ right, b, 1e-5)[0]


test_least_squares = table(
    case(linalg.pinv, R(4, 2)),
    case(linalg.pinv, R(2, 2, 3)),
    case(linalg.pinv, A(3, 3), rtol=None),
    case(linalg.pinv, np.eye(3), dtypes=["float64"]),
    case(linalg.pinv, R(3, 3, then=positive_definite), hermitian=True),
    case(linalg.pinv, R(4, 3, then=with_values(3, 2, 0.5)), rcond=0.3),
    case(linalg.pinv, R(3, 4, then=with_values(3, 0.8, 0.5)), rtol=0.5),
    case(low_rank_pinv, R(4, 2), R(2, 3)),
    case(linalg.lstsq, R(5, 3), R(5)),
    case(linalg.lstsq, R(5, 2), R(5, 2), rcond=-1),
    case(linalg.lstsq, R(2, 4), R(2)),
    case(linalg.lstsq, A(3, 3), R(3, 1)),
    case(linalg.lstsq, R(4, 3, then=with_values(3, 2, 0.5)), R(4), rcond=0.3),
    case(low_rank_lstsq, R(4, 2), R(2, 3), R(4)),
)


def test_an_ill_conditioned_fit_keeps_its_digits():
    a = np.vander(np.linspace(0, 1, 30), 9)
    exact = np.arange(1.0, 10)
    found = gradient(lambda scale: linalg.lstsq(a * scale, a @ exact)[0].sum(), np.ones(9))
    np.testing.assert_allclose(found, -exact, rtol=1e-4)
