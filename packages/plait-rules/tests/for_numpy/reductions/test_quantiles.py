import numpy as np
import pytest

from ...checks import ENGINE, assert_gradient, check_at
from ...tables import assert_fails_as_numpy_does, cases, check, mistakes, sample

METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen
weibull linear median_unbiased normal_unbiased lower higher midpoint nearest"""


@pytest.mark.parametrize("method", METHODS.split())
def test_every_method_in_the_data_and_in_q(method):
    q = np.array([0.03, 0.31, 0.55, 0.98])
    check_at(lambda m, q: np.quantile(m, q, axis=1, method=method), sample("m", np.float64), q)


@cases(
    real=[
        lambda v, m, s: (np.median(v), np.median(m), np.median(m, 0), np.median(s)),
        lambda t: np.median(t, (0, 2), keepdims=True),
        lambda m, row: np.median(m, 0, row),
        lambda t: (np.quantile(t, 0.3), np.quantile(t, [[0, 1], [0.5, 0.7]], 1, keepdims=True)),
        lambda m, s: np.percentile(m, s * 80, axis=-1),
        lambda m: np.quantile(m, [0.2, 0.7], 1, method="inverted_cdf", weights=[1, 5, 2, 1]),
    ],
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


def test_a_table_of_q_over_several_axes():
    q, t = np.array([[0.1, 0.3], [0.6, 0.9]]), sample("t", np.float64)
    value, pullback = ENGINE.vjp(lambda t: np.nanquantile(t, q, (0, 2))[0, 1, 2], t)
    np.testing.assert_allclose([value, np.vdot(*pullback(1.0), t)], np.quantile(t[:, 2], 0.3))


def test_the_median_follows_the_element_chosen():
    assert_gradient(np.median, [1, 1, 1], [0, 1, 0])
    assert_gradient(np.median, [np.inf, 1, 2], [0, 0, 1])


def test_q_has_a_slope_at_both_ends():
    assert_gradient(lambda q: np.quantile([0.0, 1.0, 5.0], q), [0, 1], [2, 8])


@mistakes(lambda v: np.quantile(v, 2), lambda v: np.quantile(v, 0.5, method="best"))
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
