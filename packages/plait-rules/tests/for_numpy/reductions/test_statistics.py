import numpy as np
import pytest

from plait import rules

from ...checks import assert_gradient, gradient
from ...tables import MASK, assert_fails_as_numpy_does, cases, check, mistakes


@cases(
    lambda m: (m.var(), m.std(0), np.var(m, 1, ddof=1), np.std(m, correction=1)),
    lambda m: (np.var(m, 1, where=MASK), np.std(m, 0, where=MASK, keepdims=True)),
    lambda m, column: (np.var(m, 1, mean=column), np.std(m, 1, mean=column, ddof=1)),
    lambda m: (np.std(m, 0, dtype=complex), np.var(m, dtype=complex)),
    lambda m, n: (np.average(m), np.average(m, weights=n + 1), np.average(m, 0, returned=True)),
    lambda m, row: np.average(m, -1, row + 1, returned=True, keepdims=True),
    lambda t, m: np.average(t, (2, 1), m.T + 1),
    lambda row: np.average(np.arange(4), weights=row + 1),
    lambda m, v: (np.cov(m), np.cov(v), np.cov(m, rowvar=False, bias=True), np.cov(m, ddof=2)),
    lambda u, v: (np.cov(u, v), np.cov(u, v, rowvar=False)),
    lambda m, column: np.cov(m, column, rowvar=False),
    lambda m: np.cov(m, fweights=[1, 2, 0, 3]),
    lambda m, u, v: (np.corrcoef(m), np.corrcoef(u, v), np.corrcoef(m, rowvar=False)),
    real=[
        lambda m, row: np.cov(m, fweights=[1, 2, 1, 3], aweights=row + 1),
        lambda s: np.nanvar(np.arange(3), mean=s),
    ],
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@pytest.mark.parametrize("f", [np.std, np.nanstd, lambda x: np.std(x) ** 2])
@pytest.mark.parametrize("value", [0, 2, 0.1])
def test_equal_values_have_gradient_zero(f, value):
    assert_gradient(f, [value] * 3, [0, 0, 0])


def test_an_active_ddof_is_refused():
    with pytest.raises(rules.NoRuleError, match="ddof"):
        gradient(lambda x: np.var(x, ddof=x[0]), [1.0, 2.0, 4.0])


@mistakes(
    lambda m, row: np.average(m, weights=row),
    lambda m, row: np.average(m, 0, row),
    lambda v: np.average(v, weights=v * 0),
    lambda t: np.cov(t),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)


@pytest.mark.parametrize("f", [np.var, np.std, np.nanvar, np.nanstd])
def test_a_complex_mean_of_real_data_is_refused(f):
    with pytest.raises(rules.NoRuleError, match="Make both complex"):
        gradient(lambda x: f(x, mean=np.array([1j])), np.ones(3))
