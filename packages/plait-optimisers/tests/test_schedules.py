import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from plait.optimisers import Descent, setup, step
from plait.optimisers.schedules import Cosine, Exponential, OneCycle, Step, Warmup


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (Cosine(3.0, 3, final=1.0), [3, 2.5, 1.5, 1, 1]),
        (Warmup(Cosine(1.0, 2), 2), [0.5, 1, 1, 0.5, 0]),
        (Warmup(2.0, 0), [2, 2]),
        (Step(1.0, 2), [1, 1, 0.1, 0.1, 0.01]),
        (Exponential(2.0, 0.5), [2, 1, 0.5]),
        (OneCycle(1.0, 5, rise=0.6, start=0.2, final=0.0), [0.2, 0.6, 1, 0.5, 0, 0]),
        (lambda step: np.float64(math.factorial(step)), [1, 1, 2, 6]),
    ],
)
def test_a_rule_follows_its_schedule_from_step_zero(schedule, expected):
    x = np.zeros(1, np.float32)
    state, rates = setup(Descent(schedule), x), []
    for _ in expected:
        x[...] = 0
        step(state, x, np.ones_like(x))
        rates.append(-x[0])
    assert_allclose(rates, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("schedule", "settings", "message"),
    [(Cosine, [0], "steps=0"), (Warmup, [-1], "steps=-1"), (OneCycle, [100, 30], "rise=30")],
)
def test_a_setting_out_of_range_is_refused(schedule, settings, message):
    with pytest.raises(ValueError, match=message):
        schedule(1.0, *settings)


def test_a_schedule_that_goes_negative_is_an_error():
    x = np.zeros(1)
    with pytest.raises(ValueError, match=r"lr=-1\.0 for step 0"):
        step(setup(Descent(lambda step: -1), x), x, np.ones(1))
