import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from plait import ad, devices
from plait.tracker import Params, data, forward, gradient, param, track


def test_gives_each_parameter_its_gradient_and_zeros_if_unused():
    w, b, unused = param([[1.0, 2.0]]), param(0.5), param(np.ones(3, np.float32))
    grads = gradient(lambda: np.sum(w @ np.array([3.0, 4.0]) + b), Params([w, b, unused]))
    assert (grads[w].tolist(), grads[b]) == ([[3.0, 4.0]], 1.0)
    assert (grads[unused].tolist(), grads[unused].dtype) == ([0.0] * 3, np.float32)


def test_a_parameter_that_was_not_asked_for_is_a_constant():
    w, other = param(2.0), param(3.0)
    grads = gradient(lambda: w * float(other), Params(w))
    assert grads[w] == 3.0
    with pytest.raises(KeyError, match="not among the Params"):
        grads[other]


def test_nothing_is_recorded_outside_a_call():
    w = param([1.0, 2.0])
    same = w
    w -= 0.5
    w[0] = 4.0
    assert w is same
    assert type(np.sin(w)) is type(w @ np.eye(2)) is np.ndarray
    assert data(w).tolist() == [4.0, 1.5]


def test_a_write_inside_a_call_does_not_reach_the_parameter():
    w = param([1.0, 2.0])

    def loss():
        w[0] = w[1] * 3
        return np.sum(w)

    assert gradient(loss, Params(w))[w].tolist() == [0.0, 4.0]
    assert data(w).tolist() == [1.0, 2.0]


@pytest.mark.parametrize("seed", [1.0, np.float64(1), np.ones(()), 1])
def test_any_seed_keeps_single_precision(seed):
    w = param(np.array([1, 2], np.float32))
    value, back = forward(lambda: np.mean(w * w), Params(w))
    w[:] = 0.0
    assert value.dtype == back(seed)[w].dtype == np.float32
    assert back(seed)[w].tolist() == [1.0, 2.0]


def test_tracking_copies_and_keeps_ties_and_absences():
    w = np.ones(2)
    model = track({"encode": w, "decode": w, "bias": None, "size": 2})
    data(model["encode"])[0] = 5.0
    assert model["encode"] is model["decode"]
    assert (model["bias"], model["size"], w[0], len(Params(model))) == (None, 2, 1.0, 1)
    assert gradient(lambda: model["encode"] @ model["decode"], model)[model["decode"]][0] == 10.0


@pytest.mark.parametrize(
    "convert", [devices.f32, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_a_converted_parameter_is_another_parameter(convert):
    w = param([1.0, 2.0])
    new = convert(w)
    assert gradient(lambda: np.sum(new * w), Params([new, w]))[new].tolist() == [1.0, 2.0]


def test_calls_nest():
    w = param(2.0)
    assert gradient(lambda: gradient(lambda: w**3, w)[w] * w, w)[w] == 36.0
    assert gradient(lambda: ad.grad(lambda x: x * x * w)(w), w)[w] == 8.0


def test_a_tracked_tree_serves_the_explicit_style_too():
    grads = ad.grad(lambda p: np.sum(p["w"] ** 2))(track({"w": np.array([1.0, 2.0])}))
    assert type(grads["w"]) is np.ndarray
    assert grads["w"].tolist() == [2.0, 4.0]


def test_threads_share_parameters():
    w, together = param(2.0), threading.Barrier(2, timeout=60)

    def job(power):
        def loss():
            together.wait()
            value = w**power
            together.wait()
            return value

        return gradient(loss, w)[w]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(job, [2, 3])) == [4.0, 12.0]
        assert gradient(lambda: sum(pool.map(lambda k: w * k, [2, 3])), w)[w] == 5.0


def test_an_exception_leaves_parameters_idle():
    w = param(1.0)
    with pytest.raises(ZeroDivisionError):
        gradient(lambda: w * (1 / 0), w)
    assert float(w) == 1.0


def test_untracked_trees_and_vector_losses_are_refused():
    with pytest.raises(TypeError, match="track"):
        Params({"w": np.ones(2)})
    w = param([1.0, 2.0])
    with pytest.raises(TypeError, match="scalar"):
        gradient(lambda: w, w)
