import contextlib
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from plait import ad, functors, nn


class Probe(nn.Module):
    """Doubles its input in training."""

    def __call__(self, x):
        return 2 * x if nn.is_training(self) else 1 * x


def gains(model, backend):
    """What a model multiplies by, outside a gradient call and inside one."""
    return model(1.0), ad.grad(lambda x: model(x), backend=backend)(1.0)


def test_by_default_a_layer_trains_within_a_gradient(backend):
    assert gains(Probe(), backend) == (1, 2)


def test_setting_a_mode_reaches_every_layer_and_returns_the_model(backend):
    model = nn.Chain(Probe(), nn.Chain(inner=Probe()))
    assert nn.trainmode(model) is model
    assert gains(model, backend) == (4, 4)
    assert gains(nn.testmode(model), backend) == (1, 1)
    assert gains(nn.automode(model), backend) == (1, 4)


def test_a_block_governs_only_automatic_layers(backend):
    with nn.mode("test"):
        assert gains(Probe(), backend) == (1, 1)
        assert gains(nn.trainmode(Probe()), backend) == (2, 2)
        with nn.mode("train"):
            assert gains(Probe(), backend) == (2, 2)
            assert gains(nn.testmode(Probe()), backend) == (1, 1)
        assert gains(Probe(), backend) == (1, 1)


def test_a_block_ends_on_an_error_and_stays_in_its_thread():
    with pytest.raises(ZeroDivisionError), nn.mode("train"), ThreadPoolExecutor(1) as pool:
        _ = 1 / (pool.submit(Probe(), 1).result() - 1)
    assert Probe()(1) == 1


def test_a_checkpointed_function_is_run_again_in_its_first_mode(backend):
    model = Probe()

    def loss(x):
        with nn.mode("test"):
            return np.sum(ad.checkpoint(lambda x: model(x))(x))

    np.testing.assert_array_equal(ad.grad(loss, backend=backend)(np.ones(2)), 1)


def test_a_mode_does_not_change_the_structure_that_an_optimiser_saw():
    model = nn.Chain(nn.Dense(2, 2), nn.Dropout(0.5), Probe())
    before = functors.flatten(model).structure()
    assert functors.flatten(nn.testmode(model)).structure() == before


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="'eval'"), nn.mode("eval"):
        pass


def test_only_a_module_has_a_mode():
    with pytest.raises(TypeError, match=r"subclass of nn\.Module"):
        nn.is_training(object())


def test_a_block_serves_as_a_decorator_and_in_an_exit_stack():
    doubled = nn.mode("train")(lambda x: Probe()(x))
    assert [doubled(1), doubled(1), Probe()(1)] == [2, 2, 1]
    with contextlib.ExitStack() as stack:
        stack.enter_context(nn.mode("train"))
        assert Probe()(1) == 2
    assert Probe()(1) == 1


def interrupts(f):
    """Call a function again and again, stopping it each time at a later call or line in plait."""
    for stop in itertools.count():
        events = itertools.count()

        def trace(frame, event, _, stop=stop, events=events):
            if not frame.f_globals.get("__name__", "").startswith(("plait.nn.", "contextlib")):
                return None
            if event in ("call", "line") and next(events) == stop:
                raise KeyboardInterrupt
            return trace

        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            return f()
        except KeyboardInterrupt:
            sys.settrace(earlier)
            yield  # While the traceback is alive, as it stays in a notebook.
        finally:
            sys.settrace(earlier)


def test_ctrl_c_never_leaves_a_block_open():
    def use_block():
        with nn.mode("train"):
            pass

    assert {Probe()(1) for _ in interrupts(use_block)} == {1}


def test_ctrl_c_never_moves_one_running_statistic_alone():
    layer, x = nn.trainmode(nn.BatchNorm(1)), np.float32([[1], [5]])
    nn.trainmode(nn.BatchNorm(1))(x)  # So that no kernel is being loaded.
    moved = set()
    for _ in interrupts(lambda: layer(x)):
        moved.add((layer.running_mean.item() != 0, layer.running_var.item() != 1))
        layer.running_mean[:], layer.running_var[:] = 0, 1
    assert moved == {(False, False), (True, True)}
