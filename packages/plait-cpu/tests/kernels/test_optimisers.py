import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.optimisers import _kernels as kernels

from ..twins import Arrays, fenced, run

shapes = st.lists(st.sampled_from([(), (0,), (1,), (17,), (5, 7), (64,), (301, 99)]), min_size=1)
examples = st.builds(Arrays, st.integers(0, 99), st.sampled_from(["plain", "layouts", "nan"]))


def check_step(kernel, new, shapes, states, *settings):
    def written():
        arrays = [fenced(shape) for shape in shapes]
        for array in arrays:
            array[...] = new.rng.random(array.shape)
        return arrays

    gradients = [new(*shape, nan=True) if shape else np.array(1, np.float32) for shape in shapes]
    lists = [written(), gradients, *(written() for _ in range(states))]
    twins = [[array.astype(np.float64) for array in arrays] for arrays in lists]
    run(kernel, *lists, *settings)
    run(kernel, *twins, *settings, fast=False)
    for arrays, expected in zip(lists, twins, strict=True):
        for array, twin in zip(arrays, expected, strict=True):
            np.testing.assert_allclose(array, twin, rtol=1e-5, atol=1e-6)


@given(examples, shapes, st.sampled_from([0.0, 0.1]), st.sampled_from([1, 7, 10_000]))
def test_adam_matches_its_twin(new, shapes, weight_decay, t):
    check_step(kernels.adam_step, new, shapes, 2, 0.1, 0.9, 0.999, 1e-8, weight_decay, t)


@given(examples, shapes, st.booleans())
def test_momentum_matches_its_twin(new, shapes, nesterov):
    check_step(kernels.momentum_step, new, shapes, 1, 0.1, 0.9, nesterov)


def test_moments_decay_to_zero_and_never_to_denormals():
    x, gradient = np.ones(3, np.float32), np.zeros(3, np.float32)
    mean, square = np.full((2, 3), 2e-38, np.float32)
    run(kernels.adam_step, [x], [gradient], [mean], [square], 0.1, 0.5, 0.5, 1e-8, 0.0, 1)
    assert not mean.any()
    assert not square.any()


@pytest.mark.parametrize("odd", [np.ones(8, np.float32)[::2], np.ones(4), np.ones(2, ">f4")])
def test_one_unsuitable_leaf_leaves_the_whole_step_to_the_twin(odd):
    parameters = [np.ones(4, np.float32), odd]
    gradients, velocities = ([np.ones_like(x) for x in parameters] for _ in range(2))
    run(kernels.momentum_step, parameters, gradients, velocities, 0.25, 1.0, False, fast=False)
    np.testing.assert_array_equal(parameters[0], 0.5)


@pytest.mark.parametrize("shape", [(3,), (1, 3), (2, 1), ()])
def test_a_gradient_of_another_shape_is_left_to_the_twin(shape):
    x, velocity = np.ones((2, 2, 3), np.float32)
    gradient = np.ones(shape, np.float32)
    run(kernels.momentum_step, [x], [gradient], [velocity], 0.25, 1.0, False, fast=False)
    np.testing.assert_array_equal(x, 0.5)


def test_a_read_only_parameter_is_not_written():
    x, gradient, velocity = (np.ones(3, np.float32) for _ in range(3))
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        kernels.momentum_step([x], [gradient], [velocity], 0.25, 1.0, False)
    np.testing.assert_array_equal(x, 1)


def test_arrays_that_were_pickled_are_stepped_in_place():
    x, gradient, velocity = pickle.loads(pickle.dumps([np.ones(3, np.float32) for _ in range(3)]))
    run(kernels.momentum_step, [x], [gradient], [velocity], 0.25, 1.0, False)
    np.testing.assert_array_equal([x, velocity], [[0.5] * 3, [2] * 3])
