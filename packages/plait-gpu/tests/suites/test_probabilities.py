"""A loss checks its probabilities on the GPU as it does on the host."""

import numpy as np
import pytest

from plait import ad, devices, nn, optimisers, train

from ..twins import assert_same, each_engine, on_both

NAMES = ["binary_cross_entropy", "binary_focal", "cross_entropy", "focal", "kl_divergence"]
each_loss = pytest.mark.parametrize("loss", [getattr(nn.losses, name) for name in NAMES], ids=NAMES)
TARGET = np.array([[0, 1], [0.5, 0.5]], np.float32)


@each_engine
@each_loss
def test_one_rounded_past_either_end_is_brought_back(loss, engine):
    rounded = np.array([[1 + 1e-6, -1e-7], [0.25, 0.75]], np.float32)
    value_and_grad = ad.value_and_grad(loss, backend=engine)
    assert all(np.isfinite(part).all() for part in value_and_grad(rounded, TARGET))
    on_both(value_and_grad, rounded, TARGET)


@each_engine
@each_loss
def test_logits_are_the_same_error_as_on_the_host(loss, engine):
    def fit(logits, target):
        train.fit(loss, logits, [target] * 2, optimisers.Adam(), backend=engine, progress=False)

    logits = np.array([[2.5, -1], [0.25, 0.75]], np.float32)
    with pytest.raises(ValueError, match="takes probabilities") as expected:
        loss(logits, TARGET)
    arguments = devices.gpu((logits, TARGET))
    for call in (loss, ad.grad(loss, backend=engine), fit):
        with pytest.raises(ValueError, match="takes probabilities") as caught:
            call(*arguments)
        assert str(caught.value) == str(expected.value)
    assert_same(arguments[0], logits)


@each_engine
def test_the_check_makes_no_step_of_fit_wait(engine, traffic):
    p, target = devices.gpu((np.full((2, 2), 0.5, np.float32), TARGET))
    loss = nn.losses.binary_cross_entropy
    train.fit(loss, p, [target] * 5, optimisers.Adam(), backend=engine, progress=False)
    assert traffic["waits"] == 2
