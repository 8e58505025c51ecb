"""Every optimiser takes the same steps on the GPU as on the host."""

import numpy as np
import pytest

from plait import ad, devices, functors, optimisers

from ..simulation import array
from ..twins import assert_same, each_dtype, on_both
from .siblings import module_of

contract = module_of("optimisers", "test_contract")
rule = contract.rule


def arrays_only(dtype):
    model = contract.make_model(dtype)
    return {name: leaf for name, leaf in model.items() if name not in ("scalar", "number")}


def train(model, state):
    for _ in range(3):
        optimisers.step(state, model, contract.gradient_of(model))
    return model, state


@each_dtype
def test_steps_in_place(rule, dtype):
    on_both(lambda model: train(model, optimisers.setup(rule, model))[0], arrays_only(dtype))


def test_steps_that_change_nothing(rule):
    def update(model):
        state = optimisers.setup(rule, model)
        for _ in range(3):
            state, model = optimisers.update(state, model, contract.gradient_of(model))
        return model

    on_both(update, arrays_only(np.float32))


def test_numbers_train_beside_arrays_on_the_gpu(rule):
    model = contract.make_model()
    on_both(lambda model: train(model, optimisers.setup(rule, model))[0], model)


def test_the_state_moves_both_ways_in_mid_run(rule):
    expected, model = arrays_only(np.float64), arrays_only(np.float64)
    train(*train(*train(expected, optimisers.setup(rule, expected))))
    run = train(model, optimisers.setup(rule, model))
    model, _ = train(*devices.cpu(train(*devices.gpu(run))))
    assert_same(devices.gpu(model), expected)


def test_a_step_waits_only_to_learn_whether_to_skip(rule, traffic):
    model = devices.gpu(arrays_only(np.float32))
    state = optimisers.setup(rule, model)
    traffic.clear()
    optimisers.step(state, model, contract.gradient_of(model))
    assert +traffic == ({"waits": 1} if "SkipNonFinite" in repr(rule) else {})


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_queued_steps_never_wait_and_match_those_on_the_host(rule, dtype):
    host = arrays_only(dtype)
    model = devices.gpu(host)
    expected, state = optimisers.setup(rule, host), optimisers.setup(rule, model)
    pattern = [False, True, True, False, *[True] * 6]  # RAdam changes course at its sixth step.
    before = array.traffic["waits"]
    for allowed in pattern:
        gradient = contract.gradient_of(model)
        optimisers.queue_step(state, model, gradient, devices.gpu(np.array(allowed)))
        if allowed:
            optimisers.step(expected, host, contract.gradient_of(host))
    assert array.traffic["waits"] == before
    assert functors.fleaves(state.record()) == pytest.approx(functors.fleaves(expected.record()))
    assert_same((model, state.arrays()), (host, expected.arrays()))


@pytest.mark.parametrize("left_behind", ["state", "gradient"])
def test_what_was_left_on_the_host_is_named_before_anything_changes(left_behind):
    host = {"first": np.ones(2), "second": np.ones(3)}
    model = devices.gpu(host)
    state = optimisers.setup(optimisers.Adam(), host if left_behind == "state" else model)
    grads = devices.gpu(host) if left_behind == "state" else {**host, "first": model["first"] + 1}
    with pytest.raises(devices.DeviceError, match="first" if left_behind == "state" else "second"):
        optimisers.step(state, model, grads)
    assert_same(model, host)


def test_a_flat_vector_stays_on_the_gpu():
    def gradient(model):
        vector, rebuild = optimisers.destructure(model)
        return vector, ad.grad(lambda v: np.sum(rebuild(v)["a"] ** 2))(vector)

    on_both(gradient, {"a": np.arange(6.0).reshape(2, 3), "b": np.ones(2, np.float32)})
