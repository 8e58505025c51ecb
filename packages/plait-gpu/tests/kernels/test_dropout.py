import numpy as np
import pytest

from plait import devices

from ..twins import KERNELS


def draw(p, rng, shape=(300, 400)):
    return devices.cpu(KERNELS["dropout_mask"](devices.gpu(np.ones(1)), shape, p, rng))


@pytest.mark.parametrize("p", [0, 0.1, 0.5, 1])
def test_the_share_that_is_dropped(p, rng):
    kept = draw(p, rng)
    assert (kept.shape, kept.dtype) == ((300, 400), bool)
    assert 1 - kept.mean() == pytest.approx(p, abs=5 * np.sqrt(p * (1 - p) / kept.size))


def test_neighbours_and_successive_masks_are_independent(rng):
    first, second = draw(0.5, rng), draw(0.5, rng)
    for a, b in [(first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])]:
        assert np.mean(a == b) == pytest.approx(0.5, abs=0.01)


def test_a_mask_depends_only_on_the_state_of_the_generator():
    np.testing.assert_array_equal(*[draw(0.5, np.random.default_rng(1)) for _ in range(2)])
