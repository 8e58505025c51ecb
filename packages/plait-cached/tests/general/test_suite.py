import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait import ad
from plait.ad import testing
from plait.cached import Cached
from plait.tracker import Tracker


@pytest.mark.parametrize("check", testing.checks(), ids=lambda check: check.__name__)
def test_passes_the_engine_suite(check):
    check(Cached(native=False))


@settings(max_examples=100)
@given(seed=st.integers(0, 2**32), length=st.integers(1, 30))
def test_random_programs_match_differences_and_the_tape_engine(seed, length):
    f, x = testing.random_program(seed, length)
    v, step = np.random.default_rng(seed).standard_normal(x.shape), 1e-6
    value, gradient = ad.value_and_grad(f, backend=Cached(native=False))(x)
    slope = (f(x + step * v) - f(x - step * v)) / (2 * step)
    assert value == f(x.copy())
    assert np.sum(gradient * v) == pytest.approx(slope, rel=1e-5, abs=1e-6)
    np.testing.assert_allclose(
        ad.hvp(f, x, v, backend=Cached()), ad.hvp(f, x, v, backend=Tracker()), rtol=1e-9, atol=1e-9
    )
