"""Set PLAIT_RANDOM_PROGRAMS to a larger number for a longer search."""

import os

import numpy as np
import pytest

from .comparing import assert_tiers_agree
from .generator import random_arguments, random_program


@pytest.mark.parametrize("seed", range(int(os.environ.get("PLAIT_RANDOM_PROGRAMS", "25"))))
def test_the_tiers_and_finite_differences_agree(seed):
    f, source = random_program(seed)
    print(source)
    for size in (3, 19):
        x, *rest = random_arguments(seed, size)
        _, gradient = assert_tiers_agree(f, x, *rest, tolerance=1e-9)
        direction = 1e-7 * np.random.default_rng(seed).normal(size=x.shape)
        difference = f(x + direction, *rest) - f(x - direction, *rest)
        slope = np.sum(gradient * direction) / 1e-7
        assert difference / 2e-7 == pytest.approx(slope, rel=1e-4, abs=1e-4)
