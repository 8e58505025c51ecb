import numpy as np
import pytest

from plait.nn._kernels._resampling import resample

from ..twins import Arrays, check


@pytest.mark.parametrize("flavour", ["plain", "layouts", "nan", "float64"])
@pytest.mark.parametrize(("axis", "width"), [(1, 1), (1, 17), (2, 3), (2, 48)])
def test_resampling_matches_its_twin(axis, width, flavour):
    new = Arrays(width, flavour)
    x, sources = new(2, 5, 5, width, nan=True), new.rng.integers(5, size=(3, 7))
    check(resample, x, axis, sources, np.maximum(new(3, 7), 0))
    check(resample, x, axis, sources, None)
