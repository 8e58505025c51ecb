from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plait import ad, devices, functors, nn, tracker
from plait.optimisers import Adam, Descent, Momentum, Rule, setup, step, update

Pair = namedtuple("Pair", "a b")


@dataclass(frozen=True, slots=True)
class Slotted:
    a: object
    b: object


@pytest.mark.parametrize(
    "node",
    [
        Pair,
        Slotted,
        lambda a, b: [a, b],
        lambda a, b: {"a": a, "b": (b, [])},
        lambda a, b: SimpleNamespace(a=a, b=b),
    ],
)
def test_every_kind_of_node_is_stepped_and_checked_on_every_call(node):
    model = node(np.zeros(2), np.zeros(3))
    state = setup(Descent(1.0), model)
    for _ in range(2):
        step(state, model, node(np.ones(2), np.full(3, 2.0)))
    with pytest.raises(ValueError, match="has shape"):
        step(state, model, node(np.ones(2), np.ones(1)))
    assert_array_equal(np.concatenate(functors.trainables(model)), [-2, -2, -4, -4, -4])


@pytest.mark.parametrize(
    ("grads", "message"),
    [
        ({"w": np.ones(2)}, "does not fit the model"),
        ({"w": np.ones(2), "bias": None, "extra": None}, "does not fit the model"),
        ([np.ones(2), None], "does not fit the model"),
        ({"w": np.ones(2), "bias": np.ones(2)}, "at bias, where the model has None"),
        ({"w": 1.0, "bias": None}, r"w has shape \(\)"),
        ({"w": {"a": 1.0}, "bias": None}, "w is a dict"),
        ({"w": np.ones(2, complex), "bias": None}, "w is complex128"),
    ],
)
def test_a_gradient_that_does_not_fit_is_an_error(grads, message):
    model = {"w": np.ones(2), "bias": None}
    with pytest.raises(ValueError, match=message):
        step(setup(Adam(), model), model, grads)
    assert_array_equal(model["w"], 1)


def test_the_keys_of_a_gradient_may_come_in_another_order():
    model = {"a": np.zeros(1), "b": np.zeros(1)}
    step(setup(Descent(1.0), model), model, {"b": np.array([2.0]), "a": np.array([1.0])})
    assert (model["a"], model["b"]) == (-1, -2)


def test_a_model_that_changes_between_steps_is_looked_at_again():
    model = {"w": np.zeros(2), "bias": None}
    state, grads = setup(Descent(1.0), model), {"w": np.ones(2), "bias": None}
    step(state, model, grads)
    old, model["w"] = model["w"], np.zeros(2, np.float32)
    step(state, model, grads)
    assert_array_equal([old, model["w"]], -1)
    model["bias"] = np.zeros(2)
    with pytest.raises(ValueError, match=r"bias of shape \(2,\).*Call setup"):
        step(state, model, grads)


def test_a_state_for_other_shapes_is_refused():
    with pytest.raises(ValueError, match=r"w of shape \(3,\) where .* w of shape \(2,\)"):
        step(setup(Adam(), {"w": np.ones(2)}), {"w": np.ones(3)}, {"w": np.ones(3)})


def test_a_number_in_an_immutable_parent_points_to_update():
    model = (np.ones(1), 2.0)
    state, grads = setup(Descent(1.0), model), (np.ones(1), 0.5)
    with pytest.raises(TypeError, match=r"at 1 is a number .* Use update"):
        step(state, model, grads)
    assert model[0] == 1
    assert update(state, model, grads)[1] == (0, 1.5)


def test_a_read_only_array_is_refused_before_any_other_changes():
    model = [np.ones(1), np.ones(1)]
    state = setup(Momentum(1.0), model)
    step(state, model, [np.ones(1), np.ones(1)])
    model[1].flags.writeable = False
    with pytest.raises(TypeError, match="at 1 is a read-only array"):
        step(state, model, [np.ones(1), np.ones(1)])
    assert model[0] == 0


def test_a_gradient_may_be_another_parameter():
    a, b = np.array([1.0]), np.array([4.0])
    step(setup(Momentum(0.5), [a, b]), [a, b], [b, a])
    assert (a, b) == (-1, 3.5)


def test_overlapping_leaves_are_refused_and_interleaved_ones_are_not():
    weight = np.ones((4, 4))
    with pytest.raises(ValueError, match=r"encode and decode .* overlap"):
        setup(Adam(), {"encode": weight, "decode": weight.T})
    assert len(setup(Adam(), [weight[:, ::2], weight[:, 1::2]]).paths) == 2


def test_swapped_and_empty_arguments_say_what_is_wanted():
    with pytest.raises(TypeError, match="the class Adam"):
        setup(Adam, np.ones(1))
    with pytest.raises(TypeError, match="Make one with setup"):
        step(Adam(), np.ones(1), np.ones(1))
    with pytest.raises(ValueError, match="nothing to train"):
        setup(Adam(), {"count": 3})


def test_a_state_follows_a_model_that_was_converted_alone():
    x = np.ones(2, np.float32)
    state, wide = update(setup(Adam(), x), devices.f64(x), np.ones(2))
    assert {a.dtype for a in [wide, *state.arrays().values()]} == {np.dtype(float)}


def test_training_an_updated_model_spares_the_old_one():
    old = nn.BatchNorm(2)
    _, new = update(setup(Adam(), old), old, None)
    nn.trainmode(new)(np.arange(8, dtype=np.float32).reshape(4, 2))
    assert_array_equal(old.running_mean, 0)
    assert np.all(new.running_mean > 0)


def test_a_tied_network_trains_and_stays_tied(backend):
    layer = nn.Dense(3, 3, nn.tanh, bias=False, rng=0)
    model, x = nn.Chain(layer, layer), np.ones((2, 3), np.float32)
    before = layer.weight.copy()
    grads = ad.grad(lambda model: np.sum(model(x) ** 2), backend=backend)(model)
    state = setup(Momentum(0.1), model)
    _, new = update(state, model, grads)
    step(state, model, grads)
    assert len(state.arrays()) == 1
    for result in (model, new):
        assert result[0].weight is result[1].weight
        assert_allclose(result[0].weight, before - np.float32(0.1) * grads[0].weight, atol=1e-7)


def test_tracked_models_stay_tracked_and_take_implicit_gradients():
    model = tracker.track({"used": np.array([1.0, 2.0]), "other": np.ones(1)})
    used = model["used"]
    grads = tracker.gradient(lambda: np.sum(used**2), tracker.Params([used]))
    state = setup(Descent(0.25), model)
    _, new = update(state, model, grads)
    step(state, model, grads)
    assert model["used"] is used
    for result in (model, new):
        assert type(result["used"]) is type(used) is not np.ndarray
        assert_array_equal(tracker.data(result["used"]), [0.5, 1.0])
        assert_array_equal(tracker.data(result["other"]), [1.0])


@pytest.mark.parametrize("rule", [Descent(0.1), Momentum(0.1), Adam(0.1, eps=0.1)], ids=repr)
def test_a_gradient_flows_through_update(rule, backend):
    start = np.array([1.0, -2.0])
    initial = setup(rule, start)

    def after_training(x):
        state = initial
        for _ in range(2):
            state, x = update(state, x, x**3)
        return np.sum(x**2)

    expected = ad.grad(after_training, backend=ad.FiniteDiff())(start)
    with devices.portable():
        assert_allclose(ad.grad(after_training, backend=backend)(start), expected, rtol=1e-6)


def test_step_refuses_to_lose_a_gradient():
    x = np.ones(2)

    def after_training(dx):
        step(setup(Descent(), x), x, dx)
        return np.sum(x * dx)

    with pytest.raises(TypeError, match="is being differentiated"):
        ad.grad(after_training, backend=tracker.Tracker())(np.ones(2))


def test_a_gradient_may_be_a_view_of_another_parameter():
    model = {"a": np.array([1.0, 2.0]), "b": np.array([10.0, 20.0])}
    step(setup(Momentum(1.0), model), model, {"a": model["b"][::-1], "b": model["a"][::-1]})
    assert (model["a"].tolist(), model["b"].tolist()) == ([-19, -8], [8, 19])


@pytest.mark.parametrize("result", [lambda memory, dx: dx, lambda memory, dx: (dx, memory)])
def test_a_rule_that_does_not_return_its_memory_and_change_is_told_so(result):
    class Careless(Rule):
        def apply(self, memory, x, dx, t):
            return result(memory, dx)

    x = np.ones(2)
    with pytest.raises(TypeError, match=r"Careless.apply must return \(memory, change\)"):
        step(setup(Careless(), x), x, np.ones(2))
