import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.nn._kernels import _dense as kernels

from ..twins import ACTIVATIONS, Arrays, arrays, channels, check, run

leading = st.lists(st.integers(1, 13), max_size=2)


@given(arrays, leading, channels, channels, st.sampled_from(ACTIVATIONS), st.booleans())
def test_dense_matches_its_twin(new, leading, inputs, outputs, activation, keep):
    x = new(*map(new.batch, leading), inputs, nan=True)
    check(kernels.dense, x, new(inputs, outputs), new.maybe(outputs), activation, keep)


@given(arrays, leading, channels, channels)
def test_both_gradients_match_their_twins(new, leading, inputs, outputs):
    leading = [*map(new.batch, leading)]
    dz = new(*leading, outputs, nan=True)
    check(kernels.dense_input_gradient, dz, new(inputs, outputs))
    check(kernels.dense_weight_gradient, dz, new(*leading, inputs))


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"),
    [
        (1, 1500, 700),
        (1, 9, 13_001),
        (3, 1500, 700),
        (601, 90, 37),
        (130, 801, 300),
        (5003, 9, 20),
        (7, 3, 1100),
        (400, 400, 1),
    ],
)
def test_products_that_are_cut_into_blocks_are_whole(rows, inputs, outputs):
    new = Arrays()
    x, weight, dz = new(rows, inputs), new(inputs, outputs), new(rows, outputs)
    check(kernels.dense, x, weight, new(outputs), "relu", False)
    check(kernels.dense, x, new(outputs, inputs).T, None, "identity", False)
    check(kernels.dense_input_gradient, dz, weight)
    check(kernels.dense_weight_gradient, dz, x)


@given(arrays, st.sampled_from([1, 7, 40, 1500]), channels, st.sampled_from(ACTIVATIONS))
def test_the_bias_gradient_matches_its_twin(new, rows, width, activation):
    dy, kept = (new(new.batch(rows), width, nan=True) for _ in range(2))
    z, y = (kept, None) if kernels.keeps_input(activation, kept) else (None, kept)
    check(kernels.bias_activation_gradient, dy, z, y, activation)


def test_shapes_that_disagree_get_numpys_error():
    new = Arrays()
    with pytest.raises(ValueError, match="mismatch"):
        kernels.dense(new(4, 5), new(6, 3), None, "identity", False)
    with pytest.raises(ValueError, match="broadcast"):
        kernels.dense(new(4, 5), new(5, 3), new(2), "identity", False)


def test_subclasses_and_other_byte_orders_are_declined():
    weight = Arrays()(3, 2)
    for x in (np.ones((2, 3), ">f4"), Arrays()(2, 3).view(np.recarray), np.ones((2, 3), np.int32)):
        run(kernels.dense_input_gradient, x, weight.T, fast=False)
