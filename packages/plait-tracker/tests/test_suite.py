import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait import ad
from plait.ad import testing
from plait.tracker import Tracker


@pytest.mark.parametrize("check", testing.checks(), ids=lambda check: check.__name__)
def test_passes_the_engine_suite(check):
    check(Tracker())


@settings(max_examples=200)
@given(seed=st.integers(0, 2**32), length=st.integers(1, 30))
def test_random_programs_match_differences_to_second_order(seed, length):
    f, x = testing.random_program(seed, length)
    v, step = np.random.default_rng(seed).standard_normal(x.shape), 1e-6
    evaluate = ad.value_and_grad(f, backend=Tracker())
    value, gradient = evaluate(x)
    (above, slope_above), (below, slope_below) = evaluate(x + step * v), evaluate(x - step * v)
    assert value == pytest.approx(f(x.copy()), rel=1e-12, abs=1e-12)
    assert np.sum(gradient * v) == pytest.approx((above - below) / (2 * step), rel=1e-5, abs=1e-6)
    expected = (slope_above - slope_below) / (2 * step)
    product = ad.hvp(f, x, v, backend=Tracker())
    np.testing.assert_allclose(product, expected, atol=1e-5 * (1 + np.abs(expected).max()))
