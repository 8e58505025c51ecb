import numpy as np
import pytest

from plait import ad, nn, rules, tracker


def make_model(seed):
    return nn.Chain(nn.Dense(2, 3, rng=seed), nn.BatchNorm(3), nn.Dense(3, 1, rng=seed))


def test_a_state_is_loaded_in_place_and_shares_no_memory():
    source, model = make_model(0), make_model(1)
    source[1].running_mean += 5
    weight, saved = model[0].weight, nn.state(source)
    assert nn.load_state(model, saved) is model
    saved["layers.0.weight"][...] = 0
    assert model[0].weight is weight
    assert weight.all()
    np.testing.assert_equal(nn.state(model), nn.state(source))


def test_a_model_is_not_a_state():
    with pytest.raises(TypeError, match=r"got a Chain\. Pass nn\.state"):
        nn.load_state(make_model(0), make_model(1))


def test_values_take_the_models_dtype():
    layer = nn.load_state(nn.Dense(1, 1), {"weight": np.ones((1, 1)), "bias": [2]})
    np.testing.assert_array_equal(layer.bias, np.array([2], np.float32), strict=True)


def test_every_fault_is_listed_and_nothing_is_loaded():
    model, saved = make_model(0), nn.state(make_model(1))
    before = nn.state(model)
    del saved["layers.1.running_var"]
    saved |= {"layers.2.bias": np.ones(2), "layers.3.bias": np.ones(1), "layers.1.bias": ["a"] * 3}
    with pytest.raises(ValueError, match="nothing was loaded") as caught:
        nn.load_state(model, saved)
    assert str(caught.value).splitlines()[1:] == [
        "  layers.1.bias is float32, but is given <U1",
        "  layers.1.running_var is missing",
        "  layers.2.bias has shape (1,), but is given (2,)",
        "  layers.3.bias is not in the model",
    ]
    np.testing.assert_equal(nn.state(model), before)


def test_a_read_only_array_stops_the_whole_load():
    layer = nn.Dense(1, 1, init=[[1]])
    layer.bias.flags.writeable = False
    with pytest.raises(ValueError, match="bias is read-only"):
        nn.load_state(layer, {"weight": [[2]], "bias": [2]})
    assert layer.weight.item() == 1


def test_a_tied_array_is_saved_once_and_stays_tied():
    shared = np.zeros(1)
    model = {"a": shared, "b": shared}
    assert list(nn.state(model)) == ["a"]
    for saved in {"a": [1]}, {"b": [2]}, {"a": [3], "b": [3]}:
        nn.load_state(model, saved)
        assert model["a"] is model["b"]
        assert [shared.tolist()] == list(saved.values())[:1]
    with pytest.raises(ValueError, match="a is tied to b"):
        nn.load_state(model, {"a": [1], "b": [2]})


def test_the_models_own_arrays_can_change_places():
    model = {"a": np.zeros(1), "b": np.ones(1)}
    nn.load_state(model, {"a": model["b"], "b": model["a"]})
    np.testing.assert_equal(model, {"a": [1], "b": [0]})


def test_numbers_that_train_are_saved_and_keep_their_type():
    layer = nn.Module()
    layer.gain, layer.setting = np.float32(1), 0.5
    assert list(nn.state(layer)) == ["gain"]
    nn.load_state(layer, {"gain": np.array(3.0)})
    assert (layer.gain, type(layer.gain)) == (3, np.float32)


def test_a_tracked_model_gives_plain_arrays_and_stays_tracked():
    model, saved = tracker.track(make_model(0)), nn.state(make_model(1))
    kind = type(model[0].weight)
    loaded = nn.state(nn.load_state(model, saved))
    assert type(model[0].weight) is kind
    assert {type(array) for array in loaded.values()} == {np.ndarray}
    np.testing.assert_equal(loaded, saved)


def test_a_penalty_on_the_state_has_a_gradient(backend):
    def penalty(layer):
        return sum(np.sum(array**2) for array in nn.state(layer).values())

    grads = ad.grad(penalty, backend=backend)(nn.Dense(1, 1, init=[[3]], bias=[-1]))
    assert (grads.weight.item(), grads.bias.item()) == (6, -2)


@pytest.mark.parametrize("argnums", [0, 1], ids=["model", "state"])
def test_loading_never_loses_a_tracked_gradient(argnums):
    layer, saved = nn.Dense(1, 1, init=[[3]], bias=False), {"weight": np.ones((1, 1))}
    gradient = ad.grad(
        lambda *pair: np.sum(nn.load_state(*pair)([1])), argnums, backend=tracker.Tracker()
    )
    with pytest.raises(rules.GradientError, match=r"test_state.py:\d+ calls load_state"):
        gradient(layer, saved)
    assert layer.weight.item() == 3


def test_two_arrays_cannot_have_one_name():
    with pytest.raises(ValueError, match=r"both have the path a\.b"):
        nn.state({"a.b": np.ones(1), "a": {"b": np.ones(1)}})


@pytest.mark.parametrize(("dtype", "value"), [(np.float16, 1e9), (np.int8, 300)])
def test_a_value_that_would_overflow_is_refused(dtype, value):
    model = {"first": np.zeros(1), "narrow": np.zeros(1, dtype)}
    with pytest.raises(ValueError, match=f"narrow is {np.dtype(dtype)}, which cannot hold"):
        nn.load_state(model, {"first": [1.0], "narrow": [value]})
    assert model["first"] == 0
