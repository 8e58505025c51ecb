import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait import devices
from plait.nn._kernels import _activation as kernels

from ..twins import ACTIVATIONS, arrays, channels, check, run

NAMES = ACTIVATIONS[1:]
SIZES = np.concatenate([np.geomspace(1e-30, 1e38, 5000), np.linspace(0, 100, 50_001), [np.inf]])
EVERYWHERE = np.concatenate([SIZES, -SIZES, [np.nan]]).astype(np.float32)


@given(arrays, st.integers(1, 9), channels, st.sampled_from(NAMES))
def test_activations_and_gradients_match_their_twins(new, rows, width, name):
    x = new(new.batch(rows), width, scale=3, nan=True)
    y = check(kernels.activation, x, name)
    check(kernels.activation_gradient, new(*x.shape), x, y, name)


@pytest.mark.parametrize("name", NAMES)
def test_values_are_right_over_the_whole_range(name):
    with devices.portable(), np.errstate(all="ignore"):
        expected = kernels.activation(EVERYWHERE.astype(np.float64), name)
    found = run(kernels.activation, EVERYWHERE, name)
    # Far into its lower tail, a gelu magnifies the rounding of its own argument.
    magnified = (EVERYWHERE < -2) & name.startswith("gelu")
    np.testing.assert_allclose(found[~magnified], expected[~magnified], rtol=1e-6, atol=1e-35)
    np.testing.assert_allclose(found[magnified], expected[magnified], rtol=3e-5, atol=1e-35)


@pytest.mark.parametrize("name", NAMES)
def test_slopes_are_right_over_the_whole_range_and_a_zero_cotangent_stays_zero(name):
    y = run(kernels.activation, EVERYWHERE, name)
    check(kernels.activation_gradient, np.ones_like(y), EVERYWHERE, y, name, tolerance=3e-6)
    assert not run(kernels.activation_gradient, np.zeros_like(y), EVERYWHERE, y, name).any()
