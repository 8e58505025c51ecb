"""Queued steps are the plain ones, whatever changes between them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from plait import devices, optimisers
from plait.optimisers import (
    Accumulate,
    Adam,
    ClipNorm,
    Descent,
    Momentum,
    MovingAverage,
    SkipNonFinite,
    by_path,
    chain,
    queue_step,
    setup,
    step,
)
from plait.optimisers.schedules import Cosine

YES = np.array(True)
FALLING = Cosine(0.1, 50)
RULES = {
    "kernel": Adam(FALLING),
    "skip first": chain(SkipNonFinite(), Accumulate(3), ClipNorm(0.5), Momentum(FALLING)),
    "skip later": chain(Accumulate(2), SkipNonFinite(), Adam(FALLING), MovingAverage(0.5)),
    "parts apart": chain(
        by_path({"a": SkipNonFinite()}, default=Accumulate(2)), ClipNorm(0.5), Descent(FALLING)
    ),
}
CHANGES = {
    3: lambda state: optimisers.freeze(state, "b"),
    5: optimisers.thaw,
    9: lambda state: optimisers.adjust(state, "a", lr=0.02),
    11: lambda state: state.restore(state.record(), state.arrays()),
}


@pytest.mark.parametrize("name", RULES)
def test_they_match_plain_steps(name):
    rng = np.random.default_rng(0)
    queued, plain = [{"a": np.ones(2), "b": np.ones(3, np.float32)} for _ in range(2)]
    state, expected = setup(RULES[name], queued), setup(RULES[name], plain)
    for at in range(60):
        grads = {key: rng.normal(size=x.shape).astype(x.dtype) for key, x in plain.items()}
        if name != "kernel" and at % 7 == 1:
            grads["a"][0] = np.nan
        if at == 14:
            grads["b"] = None
        for each in (state, expected) if at in CHANGES else ():
            CHANGES[at](each)
        allowed = at % 5 != 2
        if at == 17:
            step(state, queued, grads)
            step(expected, plain, grads)
        queue_step(state, queued, grads, np.array(allowed))
        if allowed:
            step(expected, plain, grads)
    assert state.record() == expected.record()
    found, wanted = queued | state.arrays(), plain | expected.arrays()
    for key, array in found.items():
        assert array.dtype == wanted[key].dtype
        assert_allclose(array, wanted[key], rtol=1e-5, atol=1e-6)
    assert all(np.isfinite(x).all() for x in queued.values())


@pytest.mark.parametrize(
    ("schedule", "kind"),
    [([0.5, 0.25].__getitem__, IndexError), (lambda n: 0.5 - n / 4, ValueError)],
)
def test_a_schedule_fails_only_when_its_step_comes(schedule, kind):
    state = setup(Descent(schedule), x := np.ones(1))
    with pytest.raises(kind):
        for _ in range(4):
            queue_step(state, x, np.ones(1), YES)
    assert x == 0.25


def test_a_schedule_that_reads_a_variable_sees_it_change():
    rates = [0.5]
    state = setup(Descent(lambda _: rates[-1]), x := np.ones(1))
    for rate in (0.5, 0.25, 0.25):
        rates.append(rate)
        queue_step(state, x, np.ones(1), YES)
    assert x == 0


def test_master_weights_serve_a_model_that_was_converted_after_setup():
    state = setup(chain(Descent(1e-4), optimisers.MasterWeights()), np.ones(1, np.float32))
    x = devices.f16(np.ones(1))
    for _ in range(100):
        queue_step(state, x, np.ones_like(x), YES)
    assert x == np.float16(0.99)


@pytest.mark.parametrize("allowed", [True, np.ones(1, bool), np.array(1)])
def test_what_allows_the_step_is_checked(allowed):
    state = setup(Descent(), x := np.ones(1))
    with pytest.raises(TypeError, match="boolean array of no dimensions"):
        queue_step(state, x, np.ones(1), allowed)
    assert x == 1
