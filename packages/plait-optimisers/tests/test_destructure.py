import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plait import ad, tracker
from plait.optimisers import destructure


def make_model():
    weight = np.arange(1.0, 7.0, dtype=np.float32).reshape(3, 2).T
    return {"weight": weight, "again": weight, "bias": None, "rate": 0.5, "scale": np.float32(2)}


def loss(model):
    return np.sum(model["weight"] * model["again"]) * model["rate"] + model["scale"] ** 3


def test_rebuild_restores_dtypes_and_ties_and_shares_no_memory():
    model = make_model()
    vector, rebuild = destructure(model)
    assert_array_equal(vector, [1, 3, 5, 2, 4, 6, 0.5, 2])
    new = rebuild(vector)
    assert new["weight"] is new["again"]
    assert (new["weight"].dtype, type(new["rate"]), type(new["scale"])) == ("f4", float, np.float32)
    assert new["bias"] is None
    assert_array_equal(new["weight"], model["weight"])


def test_a_lone_array_is_copied_both_ways():
    x = np.ones(3, np.float32)
    vector, rebuild = destructure(x)
    assert vector.dtype == np.float32
    assert not np.shares_memory(vector, x)
    assert not np.shares_memory(vector, rebuild(vector))


def test_real_parameters_come_back_real_from_a_complex_vector():
    vector, rebuild = destructure([np.ones(1), np.array([2j])])
    assert [part.dtype for part in rebuild(vector)] == [float, complex]


def test_the_gradient_through_rebuild_is_the_flattened_gradient(backend):
    vector, rebuild = destructure(make_model())
    expected = [1, 3, 5, 2, 4, 6, 91, 12]
    assert_allclose(ad.grad(lambda v: loss(rebuild(v)), backend=backend)(vector), expected)
    assert_allclose(destructure(ad.grad(loss, backend=backend)(make_model()))[0], expected)


def test_destructure_is_differentiable(backend):
    model = {"weight": np.array([1.0, 2.0]), "rate": 3.0}
    grads = ad.grad(lambda model: np.sum(destructure(model)[0] ** 2), backend=backend)(model)
    assert_allclose(destructure(grads)[0], [2, 4, 6])


def test_a_vector_of_another_length_is_refused():
    with pytest.raises(ValueError, match=r"shape \(8,\), and got shape \(9,\)"):
        destructure(make_model())[1](np.ones(9))


def test_implicit_gradients_are_ordered_as_their_model():
    model = tracker.track({"a": np.array([1.0, 2.0]), "b": np.array([3.0])})
    grads = tracker.gradient(lambda: np.sum(model["b"] * model["a"] ** 2), tracker.Params(model))
    assert_array_equal(destructure(grads)[0], [6, 12, 5])


def test_an_object_that_is_not_a_tree_is_refused():
    with pytest.raises(TypeError, match="@functor"):
        destructure(object())
