import contextvars
import functools
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest

from plait import ad, rules, tracker


@dataclass
class Scale:
    weight: object

    def __call__(self, x):
        return np.sin(x * self.weight)


FORMS = {
    "layer": lambda m: m,
    "method": lambda m: m.__call__,
    "closure": lambda m: lambda x: m(x),
    "default": lambda m: lambda x, m=m: m(x),
    "partial": lambda m: functools.partial(Scale.__call__, m),
    "nested": lambda m: ad.checkpoint(lambda x: m(x)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_parameters_get_their_gradient_however_the_function_holds_them(form):
    def loss(weight):
        return ad.checkpoint(form(Scale(weight)))(2.0)

    assert ad.grad(loss)(0.5) == pytest.approx(2 * np.cos(1))
    assert ad.grad(ad.grad(loss))(0.5) == pytest.approx(-4 * np.sin(1))
    w = tracker.param(0.5)
    assert tracker.gradient(lambda: loss(w), w)[w] == pytest.approx(2 * np.cos(1))


def test_a_marked_effect_happens_once_at_any_depth():
    calls, moved = [], np.zeros(1)

    def block(x, moved):
        calls.append("run")
        rules.once(lambda: np.add(moved, 1, out=moved))
        return x * x

    assert ad.grad(ad.checkpoint(ad.checkpoint(block)))(3.0, moved) == 6.0
    assert (moved, len(calls)) == (1, 3)


def test_the_second_run_sees_the_context_and_constants_of_the_first():
    power = contextvars.ContextVar("power", default=1)

    def f(x):
        scale, token = np.array([2.0]), power.set(3)
        y = ad.checkpoint(lambda x, scale: scale * x ** power.get())(x, scale)
        power.reset(token)
        scale[0] = 0.0
        return y[0]

    assert ad.grad(f)(1.0) == 6.0


def test_a_write_to_an_active_argument_is_refused():
    def double(x):
        x *= 2
        return np.sum(x)

    with pytest.raises(rules.GradientError, match="Write to a copy"):
        ad.grad(ad.checkpoint(double))(np.ones(2))


def test_memory_is_saved():
    def block(x):
        for _ in range(20):
            x = np.sin(x)
        return x

    def peak(block):
        gradient = ad.grad(lambda x: np.sum(functools.reduce(lambda h, _: block(h), range(10), x)))
        gradient(np.ones(1))  # A process's first gradient imports modules, which take memory too.
        tracemalloc.start()
        gradient(np.ones(9999))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(ad.checkpoint(block)) < peak(block) / 3


def test_a_checkpointed_layer_in_a_model_is_trained():
    model = [ad.checkpoint(Scale(0.5))]
    gradient = ad.grad(lambda model: model[0](2.0))(model)
    assert gradient[0].inner.weight == pytest.approx(2 * np.cos(1))


GLOBAL_LAYER = Scale(tracker.param(0.5))


def test_parameters_reached_through_globals_or_a_function_argument_get_their_gradient():
    w = GLOBAL_LAYER.weight
    through_globals = ad.checkpoint(lambda x: GLOBAL_LAYER(x * w))
    assert tracker.gradient(lambda: through_globals(2.0), w)[w] == pytest.approx(2 * np.cos(0.5))
    call = ad.checkpoint(lambda g, x: g(x))
    assert ad.grad(lambda a: call(lambda x: a * x, a))(3.0) == 6.0


def test_a_parameter_hidden_in_an_unmarked_object_is_an_error():
    class Hidden:
        def __init__(self, weight):
            self.weight = weight

        def __call__(self, x):
            return x * self.weight

    with pytest.raises(rules.GradientError, match=r"test_checkpoint.py:\d+.*@functor"):
        ad.grad(lambda a: ad.checkpoint(Hidden(a))(a), backend="tracker")(3.0)


def test_a_nan_inside_is_traced_to_its_operation():
    with (
        ad.detect_nans(),
        np.errstate(invalid="ignore"),
        pytest.raises(FloatingPointError, match=r"numpy\.log"),
    ):
        ad.grad(ad.checkpoint(lambda x: np.log(x) + 1))(-1.0)


@pytest.mark.parametrize("part", [lambda t: t, lambda t: t[:1]], ids=["itself", "a view"])
def test_a_write_to_a_returned_argument_reaches_the_argument(part):
    def f(x):
        y = x * x
        alias, cube = ad.checkpoint(lambda t: (part(t), t**3))(y)
        alias[0] = 5 * x[1]
        return np.sum(y) + np.sum(cube)

    value, gradient = ad.value_and_grad(f)(np.array([1.0, 2.0]))
    assert (value, gradient.tolist()) == (79.0, [6.0, 201.0])
