"""What every rule promises. A new rule that the package exports is tested here by itself."""

import contextlib
import copy
import itertools
import json
import pickle
import signal
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plait import devices, functors, optimisers
from plait.optimisers import Descent, Rule, adjust, chain, freeze, setup, step, update

EXPORTED = [getattr(optimisers, name) for name in optimisers.__all__]
BASES = Rule, optimisers.Sparse
CLASSES = [c for c in EXPORTED if isinstance(c, type) and issubclass(c, Rule) and c not in BASES]
SETTINGS = {
    "Accumulate": {"steps": 2},
    "AdaDelta": {"eps": 1e-3},
    "AdaGrad": {"lr": 0.3},
    "ClipNorm": {"max_norm": 1.0},
    "ClipValue": {"limit": 0.5},
    "SparseAdaGrad": {"lr": 0.3},
}


@pytest.fixture(params=CLASSES, ids=lambda cls: cls.__name__)
def rule(request):
    cls = request.param
    if hasattr(cls, "lr"):
        return cls(**SETTINGS.get(cls.__name__, {"lr": 0.05}))
    single = cls(**SETTINGS.get(cls.__name__, {}))
    return chain(Descent(0.1), single) if cls.comes_last else chain(single, Descent(0.1))


def make_model(dtype=np.float64):
    rng = np.random.default_rng(0)
    model = {
        "matrix": rng.normal(size=(4, 3)).T,
        "parts": [rng.normal(size=4), np.array(0.7), np.zeros(0)],
        "complex": rng.normal(size=3) + 1j * rng.normal(size=3),
        "scalar": np.float64(-0.6),
        "number": 0.8,
        "absent": None,
        "ids": np.arange(3),
    }
    return devices.astype(model, dtype)


def gradient_of(model):
    """That of the sum of squares."""
    flat = functors.flatten(model)
    return flat.gradient([2 * leaf for leaf in flat.parameters])


def vector(model):
    return optimisers.destructure(model)[0]


def train(state, model, steps):
    for _ in range(steps):
        step(state, model, gradient_of(model))
    return model


def test_it_minimises_a_bowl(rule):
    model = make_model()
    before = np.linalg.norm(vector(model))
    assert np.linalg.norm(vector(train(setup(rule, model), model, 150))) < 0.2 * before


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_it_keeps_types_and_stays_finite_at_zero_and_tiny_gradients(rule, dtype):
    model = make_model(dtype)
    state = setup(rule, model)
    for scale in (0.0, 1e-6, 1.0, 0.0):
        flat = functors.flatten(model)
        step(state, model, flat.gradient([scale * leaf for leaf in flat.parameters]))
    assert np.isfinite(vector(model)).all()
    for new, old in zip(*map(functors.fleaves, (model, make_model(dtype))), strict=True):
        assert type(new) is type(old)
        assert getattr(new, "dtype", None) == getattr(old, "dtype", None)
    if dtype == np.float32:
        arrays = [array for name, array in state.arrays().items() if "number" not in name]
        assert {array.dtype for array in arrays} <= {np.dtype(np.float32)}


def test_update_changes_nothing_and_agrees_with_step(rule):
    model, twin = make_model(), make_model()
    state = setup(rule, model)
    for _ in range(7):
        inputs = state, model, gradient_of(model)
        before = pickle.dumps(inputs)
        state, model = update(*inputs)
        assert pickle.dumps(inputs) == before
    assert_array_equal(vector(model), vector(train(setup(rule, twin), twin, 7)))


def test_it_neither_writes_to_a_gradient_nor_keeps_it(rule):
    model = make_model()
    state, grads = setup(rule, model), gradient_of(model)
    before = vector(grads)
    for _ in range(3):
        step(state, model, grads)
    assert_array_equal(vector(grads), before)
    outside = functors.trainables([grads, model])
    assert not any(np.shares_memory(a, b) for a in state.arrays().values() for b in outside)


def test_its_kernel_agrees_with_its_formula(rule):
    fused, plain = make_model(), make_model()
    train(setup(rule, fused), fused, 10)
    train(setup(chain(rule, optimisers.MovingAverage()), plain), plain, 10)
    assert_allclose(vector(fused), vector(plain), rtol=1e-10)


def test_a_tied_array_gets_one_update_from_the_summed_gradient(rule):
    weight, alone = np.array([1.0, -2.0]), np.array([1.0, -2.0])
    state, tied, reference = setup(rule, [weight, weight]), [weight, weight], setup(rule, alone)
    for _ in range(4):
        state, tied = update(state, tied, [0.5 * tied[0], 1.5 * tied[0]])
        step(reference, alone, 2 * alone)
    assert tied[0] is tied[1]
    assert_allclose(tied[0], alone)


def test_frozen_parameters_and_those_with_no_gradient_stay(rule):
    model, original = make_model(), make_model()
    state = freeze(setup(rule, model), "matrix")
    for _ in range(4):
        step(state, model, gradient_of(model) | {"parts": None})
    assert_array_equal(model["matrix"], original["matrix"])
    assert_array_equal(model["parts"][0], original["parts"][0])
    assert model["number"] != original["number"]


def test_a_bad_gradient_changes_nothing(rule):
    model = make_model()
    state = setup(rule, model)
    train(state, model, 2)
    before = pickle.dumps((state, model))
    with pytest.raises(ValueError, match=r"complex has shape \(1,\)"):
        step(state, model, gradient_of(model) | {"complex": np.ones(1)})
    assert pickle.dumps((state, model)) == before


def test_its_arrays_and_record_are_all_that_it_remembers(rule):
    model = make_model()
    state = setup(rule, model)
    train(state, model, 3)
    if any(hasattr(single, "lr") for single in state.rules):
        adjust(state, "parts", lr=0.01)
    twin, fresh = copy.deepcopy(model), setup(rule, make_model())
    fresh.restore(json.loads(json.dumps(state.record())), state.arrays())
    assert_array_equal(vector(train(fresh, twin, 4)), vector(train(state, model, 4)))


def test_its_state_converts_with_the_model(rule):
    model = make_model()
    state = setup(rule, model)
    train(state, model, 3)
    small_state, small = devices.f32(state), devices.f32(model)
    assert all(array.dtype == np.float32 for array in small_state.arrays().values())
    train(small_state, small, 3)
    assert_allclose(vector(small), vector(train(state, model, 3)), atol=1e-4)


def test_the_short_path_for_plain_arrays_agrees_with_update(rule):
    model, twin = ([np.arange(6.0).reshape(2, 3), np.ones(2)] for _ in range(2))
    states = [setup(rule, model), setup(rule, twin)]
    for control in (None, None, freeze, optimisers.thaw, None):
        if control:
            states = [control(state, 1) for state in states]
        step(states[0], model, gradient_of(model))
        states[1], twin = update(states[1], twin, gradient_of(twin))
    assert_array_equal(vector(model), vector(twin))
    assert states[0].record() == states[1].record()


@pytest.fixture
def ctrl_c():
    """A runner in the background starts with SIGINT ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def is_interrupted(line, f, *args):
    """Press Ctrl-C when a call has run so many lines of the package, if it runs that many."""
    lines = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == line:
            signal.raise_signal(signal.SIGINT)
        return trace if frame.f_globals.get("__name__", "").startswith("plait.optimisers") else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        f(*args)
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(earlier)
    return False


def contents(state, model):
    arrays = [*functors.fleaves(model), *state.arrays().values()]
    return json.dumps(state.record()), [np.asarray(array).tobytes() for array in arrays]


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("last", [np.float16([4, 5]), np.float64([4, 5]), 0.5], ids=repr)
def test_ctrl_c_leaves_a_step_whole_or_not_begun(rule, last):
    model = [np.ones((2, 2), np.result_type(last)), copy.copy(last)]
    state, grads = setup(rule, model), gradient_of(model)
    step(state, model, grads)
    for line in itertools.count(0, 5):
        before = contents(state, model)
        after = contents(*update(state, model, grads))
        was_interrupted = is_interrupted(line, step, state, model, grads)
        assert contents(state, model) in (before, after)
        if not was_interrupted:
            break
    assert line > 20


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_a_floating_point_error_leaves_a_step_whole_or_not_begun(rule, dtype):
    limits = np.finfo(dtype)
    model = [np.ones(2, dtype), np.array([limits.max, 0], dtype)]
    grads = [np.ones(2, dtype), np.array([-limits.max, limits.tiny], dtype)]
    state = setup(rule, model)
    with np.errstate(all="ignore"):
        allowed = contents(state, model), contents(*update(state, model, grads))
    with np.errstate(all="raise"), contextlib.suppress(FloatingPointError):
        step(state, model, grads)
    assert contents(state, model) in allowed
