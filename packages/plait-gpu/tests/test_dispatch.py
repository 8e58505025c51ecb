"""Real ``cupy.ndarray`` objects reach the right code. With no memory, they compute nothing."""

import operator

import cupy
import numpy as np
import pytest

from plait import ad, devices, functors, nn, rules, tracker
from plait.cached import Cached
from plait.gpu import _device, _launch
from plait.gpu._kernels import _optimisers

from .twins import KERNELS, each_engine


@pytest.fixture(autouse=True)
def real_adapter(card, unbacked, monkeypatch):
    devices.extend.register_device("gpu", _device.CuPyDevice())
    for owner in (cupy, cupy.ndarray):  # Both engines copy their arguments.
        monkeypatch.setattr(owner, "copy", lambda x, order=None: unbacked(*x.shape))


@pytest.fixture
def ufunc_calls(monkeypatch):
    """Notes the ufuncs that a tracked array is asked for, in place of running them."""
    calls = []

    def note(self, ufunc, method, *inputs, out=None):
        calls.append((ufunc, out is not None))

    monkeypatch.setattr(tracker._values.Tracked, "__array_ufunc__", note)
    return calls


def test_an_array_is_a_trainable_leaf_on_the_gpu(unbacked):
    x = unbacked(2, 3)
    assert devices.device_of(x) == devices.device_of({"x": tracker.param(x)}) == "gpu"
    assert functors.trainables([x, x, 3])[0] is x


def test_mixed_devices_name_the_leaf(unbacked):
    with pytest.raises(devices.DeviceError, match=r"layers\.0\.weight is on the cpu"):
        nn.Chain(nn.Dense(3, 2))(unbacked(2, 3))


def test_a_kernel_call_reaches_the_launch_with_the_arrays_addresses(unbacked, monkeypatch):
    launches = []
    monkeypatch.setattr(_launch, "load", lambda *key: lambda *call: launches.append((key, call)))
    rows = unbacked(3, _optimisers._CHUNK + 1)
    KERNELS["momentum_step"]([rows[0]], [rows[1]], [rows[2]], 0.1, 0.9, False)
    [(key, (blocks, _, (table, *settings)))] = launches
    assert (key, blocks) == (("optimisers", "momentum_step", np.float32), (2,))
    assert table.size == 1  # CuPy passes only such an array by value.
    assert table["fields"][0, 2:5].tolist() == [row.data.ptr for row in rows]
    assert list(map(type, settings)) == [np.float64, np.float64, np.int64]


def test_a_tracked_array_does_not_offer_cupy_its_memory(unbacked):
    wrapper = tracker.param(unbacked(2))
    assert not hasattr(wrapper, "__cuda_array_interface__")
    assert not hasattr(wrapper, "__cupy_get_ndarray__")


@pytest.mark.parametrize(
    ("f", "ufunc"),
    [
        *((operator.add, np.add), (operator.sub, np.subtract), (operator.mul, np.multiply)),
        *((operator.truediv, np.divide), (operator.pow, np.power), (operator.matmul, np.matmul)),
        *((operator.lt, np.less), (operator.eq, np.equal), (operator.ne, np.not_equal)),
        *((np.maximum, np.maximum), (cupy.divide, np.divide), (operator.iadd, np.add)),
        (lambda _, wrapper: cupy.exp(wrapper), np.exp),
        (lambda _, wrapper: cupy.abs(wrapper), np.absolute),
    ],
)
def test_cupy_hands_an_operation_to_a_tracked_array(f, ufunc, unbacked, ufunc_calls, activate):
    f(unbacked(2, 3), tracker.param(unbacked(2, 3)))
    activate(lambda x: f(unbacked(2, 3), x), tracker.Tracker())
    assert ufunc_calls == 2 * [(ufunc, f is operator.iadd)]


class Reached(Exception):
    """Stops a gradient call before it needs to compute."""


@pytest.fixture
def activate(unbacked):
    """Runs a function of a real array that needs a gradient, and gives what it returns."""

    def run(f, engine):
        def stopping(x):
            found.append(f(x))
            raise Reached

        found = []
        with pytest.raises(Reached):
            ad.grad(stopping, backend=engine)(unbacked(2, 3))
        return found[0]

    return run


@each_engine
@pytest.mark.parametrize(
    "view",
    [
        *(lambda x: x.T, lambda x: x[1], lambda x: x[1, 2], lambda x: x.reshape(3, 2)),
        *(lambda x: x.swapaxes(0, 1), lambda x: np.moveaxis(x, 0, 1), lambda x: next(iter(x))),
    ],
)
def test_both_engines_follow_cupys_own_methods(view, engine, activate):
    assert activate(lambda x: rules.engine.is_active(view(x)), engine)


@pytest.mark.parametrize(
    "escape", [lambda x: x.get(), lambda x: x.data, cupy.asnumpy, lambda x: x.tobytes()]
)
def test_cached_refuses_what_would_lose_the_gradient(escape, activate):
    with pytest.raises(rules.GradientError):
        activate(escape, Cached())


@each_engine
@pytest.mark.parametrize(
    "mix",
    [
        lambda x, host: np.stack([host, x]),
        lambda x, host: np.dot(host, x),
        lambda x, host: operator.setitem(host, slice(None), x),
    ],
)
def test_cupys_refusal_of_a_host_array_is_recognised(mix, engine, activate, unbacked):
    with pytest.raises(devices.DeviceError, match=r"test_dispatch\.py:\d+ mixes"):
        activate(lambda _: mix(unbacked(3), np.ones(3, np.float32)), engine)


def test_cached_gives_cupys_ufuncs_the_rules_of_numpys(activate, unbacked, monkeypatch):
    monkeypatch.setattr(cupy.ndarray, "__array_ufunc__", lambda *_: unbacked(2, 3))
    assert activate(lambda x: rules.engine.is_active(cupy.exp(x)), Cached())
