"""scipy.linalg.lstsq, with every driver and at every rank."""

import numpy as np
import pytest
import scipy.linalg

from plait import ad
from plait.rules import NoRuleError
from plait.rules.scipy import linalg

from ..cases import R, case, table
from ..checks import gradient
from ..special_values.engines import assert_matches_differences, on_each_engine

DRIVERS = ["gelsd", "gelss", "gelsy"]
DOUBLE = ["float64", "complex128"]
WAVES = np.cos(np.arange(15.0) ** 1.5).reshape(5, 3)


def with_last_value(value):
    def change(a):
        u, s, vh = np.linalg.svd(a, full_matrices=False)
        return (u * [*(1 + s[:-1]), value]) @ vh

    return change


test_full_rank = table(
    *[case(linalg.lstsq, R(4, 2), R(4), lapack_driver=driver) for driver in DRIVERS],
    *[case(linalg.lstsq, R(2, 4), R(2, 3), lapack_driver=driver) for driver in DRIVERS],
    case(linalg.lstsq, R(4, 2), R(4, 2, real=True), overwrite_a=True, overwrite_b=True),
    case(linalg.lstsq, R(2, 2), R(2)),
)


def solution(a, b, driver):
    return linalg.lstsq(a, b, 0.05, lapack_driver=driver)[0]


test_lower_rank = table(
    *[
        case(solution, R(*shape, then=with_last_value(last)), b, driver, dtypes=DOUBLE)
        for driver in DRIVERS
        for shape, b, last in [((4, 3), R(4), 0.02), ((3, 4), R(3, 2), 0)]
    ],
)


def everything(a):
    x, residue, rank, s = linalg.lstsq(a, np.sin(a[:, 0]))
    return np.sum(x**2) + rank * residue + s[0] / s[-1]


@on_each_engine
def test_every_result_has_its_slope(engine):
    assert_matches_differences(everything, WAVES, engine)
    assert_matches_differences(
        lambda a: np.sum(ad.grad(everything, backend=engine)(a) * WAVES), WAVES, engine
    )


@on_each_engine
@pytest.mark.parametrize("solve", [np.linalg.lstsq, linalg.lstsq])
def test_higher_derivatives_across_the_matrices_of_lower_rank(engine, solve):
    def f(t):
        return np.sum(solve(WAVES[:, [0, 1, 0]] + t * WAVES[::-1], np.arange(5.0), 0.01)[0] ** 2)

    for _ in range(2):
        f = ad.grad(f, backend=engine)
        assert_matches_differences(f, 0.0, engine)


@on_each_engine
@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("a", [WAVES, WAVES.T, WAVES[:, [0, 1, 0]], 0 * WAVES])
def test_the_values_are_scipys(engine, driver, a):
    b = np.arange(float(len(a)))
    found, _ = ad.vjp(lambda a: linalg.lstsq(a, b, 1e-9, lapack_driver=driver), a, backend=engine)
    np.testing.assert_equal(found, scipy.linalg.lstsq(a, b, 1e-9, lapack_driver=driver))


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_matrix_of_rank_zero_gives_no_slope(driver):
    found = gradient(
        lambda b: linalg.lstsq(np.zeros((3, 2)), b, lapack_driver=driver)[0], [1, 2, 3]
    )
    np.testing.assert_array_equal(found, [0, 0, 0])


def test_a_constant_may_be_a_list_of_integers():
    np.testing.assert_allclose(gradient(lambda b: linalg.lstsq([[1], [1]], b)[1], [0, 2]), [-2, 2])
    found = gradient(lambda a: linalg.lstsq(a, [0, 2])[0], [[1], [1]])
    np.testing.assert_allclose(found, [[-1], [0]], atol=1e-14)


def test_a_stack_is_refused():
    with pytest.raises(NoRuleError, match="one matrix only"):
        gradient(lambda a: linalg.lstsq(a, np.ones(3))[0], np.ones((2, 3, 1)))
