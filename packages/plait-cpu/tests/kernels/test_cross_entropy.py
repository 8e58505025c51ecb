import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.nn._kernels import _cross_entropy as kernels
from plait.nn.losses._fused import mean_cross_entropy

from ..twins import Arrays, arrays, channels, check, run

integers = st.sampled_from([np.int64, np.int32, np.uint8])


@given(arrays, st.sampled_from([1, 9, 700]), channels, st.sampled_from([1, 300]), integers)
def test_cross_entropy_matches_its_twins(new, rows, classes, scale, dtype):
    logits = new(new.batch(rows), classes, scale=scale, nan=True)
    labels = new.laid_out(new.rng.integers(classes, size=len(logits), dtype=dtype))
    _, probabilities = check(kernels.cross_entropy, logits, labels)
    for dlosses in (new(len(logits)), 0.25, new.dtype(0.5)):
        check(kernels.cross_entropy_gradient, dlosses, probabilities, labels)


def test_infinite_logits_give_their_limits():
    inf = np.inf
    logits = np.array([[inf, 0, 1], [inf, inf, 0], [-inf, 0, 1], [-inf, -inf, -inf]], np.float32)
    for label in range(3):
        check(kernels.cross_entropy, logits, np.full(4, label))


def test_a_label_out_of_range_gives_nan_and_is_not_followed():
    labels = np.array([-(2**40), 3, 2**40])
    losses, probabilities = run(kernels.cross_entropy, np.zeros((3, 3), np.float32), labels)
    assert np.isnan(losses).all()
    assert np.isnan(run(kernels.cross_entropy_gradient, 1.0, probabilities, labels)).all()


@given(st.integers(1, 256), channels, st.sampled_from([1, 300]), integers)
def test_the_mean_of_a_small_batch_matches_its_twin(rows, classes, scale, dtype):
    new = Arrays()
    labels = new.laid_out(new.rng.integers(classes, size=rows, dtype=dtype))
    check(mean_cross_entropy, new(rows, classes, scale=scale), labels)


@pytest.mark.parametrize("label", [-1, 3, 2**40])
def test_the_mean_refuses_a_label_out_of_range(label):
    with pytest.raises(ValueError, match=f"label {label} at target"):
        mean_cross_entropy(np.zeros((2, 3), np.float32), np.array([0, label]))


def test_a_row_with_no_cotangent_gets_zeros_even_from_nan():
    probabilities, labels = np.full((2, 19), np.nan, np.float32), np.array([18, 0])
    dlogits = run(kernels.cross_entropy_gradient, np.float32([0, 1]), probabilities, labels)
    assert (dlogits[0] == 0).all() and np.isnan(dlogits[1]).all()
