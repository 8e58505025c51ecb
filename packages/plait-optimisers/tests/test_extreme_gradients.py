"""Rules that divide by a norm, on gradients whose squares overflow."""

import numpy as np
import pytest

from plait.optimisers import ClipNorm, Descent, Muon, chain, setup, update

HUGE = [np.float64(1e200), np.float64(4e307), np.float32(1e25), np.float32(8e37)]


@pytest.mark.parametrize("limit", [1.0, 1e-9])
@pytest.mark.parametrize("size", HUGE)
def test_a_huge_gradient_is_clipped_to_the_limit(size, limit):
    xs = [np.zeros(1, size.dtype), np.zeros(1, size.dtype), np.zeros(0, size.dtype)]
    dxs = [xs[0] + 3 * size, xs[1] + 4 * size, xs[2]]
    _, found = update(setup(chain(ClipNorm(limit), Descent(1.0)), xs), xs, dxs)
    np.testing.assert_allclose(np.concatenate(found), [-0.6 * limit, -0.8 * limit], rtol=1e-6)


@pytest.mark.parametrize("size", [np.float64(1e200), np.float32(1e25)])
def test_muon_takes_the_same_step_at_any_scale(size):
    x = np.zeros((2, 2), size.dtype)
    dx = x + np.array([[3, 1], [-1, 2]], size.dtype)
    usual, huge = (update(setup(Muon(), x), x, scale * dx)[1] for scale in (1, size))
    np.testing.assert_allclose(huge, usual, rtol=1e-4)
