"""Where the host's arrays and numbers meet the GPU's, the result is right or the line is named."""

import inspect
import math

import numpy as np
import pytest

from plait import ad, devices, rules
from plait.cached import Cached
from plait.tracker import Tracker

from ..twins import assert_same, each_engine, on_both

GRID = np.linspace(1, 2, 4)


def updates_in_place(x):
    a = x * x
    a += GRID
    a[:2] = np.ones(2)
    return np.sum(a * a)


def changes_a_constant_between_uses(x):
    weights = np.ones(4)
    first = x * weights
    weights[1:] = 3
    return np.sum(first * x * weights)


CONSTANTS = {
    "zeros": lambda x: np.sum((np.zeros(4) + x) ** 3),
    "full": lambda x: np.sum(np.maximum(x, np.full(4, 0.1)) ** 3),
    "eye": lambda x: x @ np.eye(4, k=1) @ x,
    "arange": lambda x: np.sum(np.sin(np.arange(4) * x)),
    "global": lambda x: np.sum(np.sin(x / GRID)),
    "no dimensions": lambda x: np.sum(x ** np.array(3)),
    "dot": lambda x: GRID.dot(x) * np.dot(x, GRID),
    "einsum": lambda x: np.einsum("i,i,i", GRID, x, x),
    "solve": lambda x: np.sum(np.linalg.solve(np.tri(4), x) ** 3),
    "concatenate": lambda x: np.sum(np.cumsum(np.concatenate([np.ones(1), x])) ** 3),
    "where": lambda x: np.sum(np.where(GRID > 1.5, x, 0) ** 3),
    "comparison": lambda x: np.sum(x**3 * (x < GRID - 1)),
    "no gradient": lambda x: np.sum(x**3 * (rules.stop_gradient(x) * 0 + GRID)),
}


def fills_by_element(x):
    a = np.empty(4)
    for i in range(4):
        a[i] = np.sum(np.sin(i * x))
    return x[0] * a[1] * np.sum(a * a)


NUMBERS = {
    "float": lambda x: np.float64(float(np.sum(np.sin(x))) ** 2) * x[0],
    "item": lambda x: np.sum(np.sin(x)).item() * x[0],
    "math": lambda x: math.sqrt(np.sum(x * x)) * x[0],
    "full": lambda x: np.sum(np.full(4, x[0]) * x),
    "linspace": lambda x: np.sum(np.linspace(0, x[0], 4) * x),
    "array": lambda x: np.sum(np.array([x[0], 1.0, x[1] * x[2]]) ** 3),
    "filled": fills_by_element,
}
WORKING = CONSTANTS | NUMBERS | {"in place": updates_in_place}
WORKING["changed"] = changes_a_constant_between_uses


@pytest.mark.parametrize("name", WORKING)
def test_cached_gives_the_hosts_derivatives(name, rng):
    def derivatives(x, v):
        f = WORKING[name]
        with ad.using(Cached()):
            return ad.value_and_grad(f)(x), ad.jvp(f, (x,), (v,)), ad.hvp(f, x, v)

    on_both(derivatives, *rng.standard_normal((2, 4)))


@pytest.mark.parametrize("fetch", [float, np.float64, math.sqrt, lambda x: x.item()])
def test_a_result_on_the_host(fetch, rng):
    def f(x):
        a = np.zeros(2)
        a[1] = fetch(np.sum(np.exp(x)))
        a[0] = np.sum(np.sin(x))
        return np.sum(np.sin(a))

    def derivatives(x):
        return ad.grad(f, backend=Cached())(x), ad.hvp(f, x, x, backend=Cached())

    on_both(derivatives, rng.standard_normal(4))


@pytest.mark.parametrize("name", CONSTANTS)
def test_a_constant_is_moved_with_no_wait(name, traffic):
    ad.grad(CONSTANTS[name], backend=Cached())(devices.gpu(np.ones(4)))
    assert not traffic["waits"]


def assigns(x):
    a = np.empty(4)
    a[:] = x  # Here.
    return np.sum(a)


def accumulates(x):
    a = np.zeros(4)
    a += x  # Here.
    return np.sum(a)


def passes_as_out(x):
    a = np.ones(4)
    np.sin(x, out=a)  # Here.
    return np.sum(a)


def indexes(x):
    return GRID[np.argmax(x)] * x[0]  # Here.


def mixes_what_it_filled(x):
    a = np.zeros(4)
    a[0] = 2 * np.sum(x)
    return np.sum(a * x)  # Here.


def multiplies(x):
    return np.sum(np.eye(4) @ x)  # Here.


def place_in(f):
    lines, first = inspect.getsourcelines(f)
    return f"test_host_arrays.py:{first + ['# Here.' in line for line in lines].index(True)} "


@pytest.mark.parametrize(
    ("f", "engine"),
    [
        *[(f, Cached()) for f in (assigns, accumulates, passes_as_out, mixes_what_it_filled)],
        *[(f, Tracker()) for f in (assigns, accumulates, passes_as_out, multiplies, indexes)],
        (indexes, Cached()),
    ],
)
def test_the_error_names_the_line_and_what_to_write(f, engine):
    with pytest.raises(TypeError, match=rf"(?s){place_in(f)}.*np\.zeros_like\("):
        ad.grad(f, backend=engine)(devices.gpu(np.ones(4)))


@pytest.mark.parametrize("f", [assigns, multiplies])
def test_so_does_that_of_vmap(f):
    with pytest.raises(devices.DeviceError, match=place_in(f)):
        ad.vmap(f)(devices.gpu(np.ones((2, 4))))


def test_an_error_in_the_backward_pass_names_the_gradient_call():
    def f(x):
        a = np.zeros(4)
        a[0] = x[0]
        return float(np.sum(a * a)) * x[1]

    with pytest.raises(devices.DeviceError, match=r"function that test_host_arrays\.py:\d+ diff"):
        ad.grad(f, backend=Cached())(devices.gpu(np.ones(4)))


@each_engine
def test_another_error_is_left_alone(engine):
    with pytest.raises(TypeError) as caught:
        ad.grad(lambda x: np.sum(x) + len(3), backend=engine)(devices.gpu(np.ones(4)))
    assert caught.type is TypeError


def test_parameters_on_the_host_get_their_gradient_there(rng):
    def f(p, data):
        return np.sum(np.sin(p[0] * data + np.sum(p * p)))

    p, data = rng.standard_normal((2, 4))
    for derive in (ad.grad, ad.hessian):
        found = derive(f, backend=Cached())(p, devices.gpu(data))
        np.testing.assert_allclose(found, derive(f, backend=Cached())(p, data))


@each_engine
def test_derivatives_in_a_number(engine, rng):
    x = rng.standard_normal(4)
    on_gpu = devices.gpu(x)
    with ad.using(engine):
        assert_same(ad.jvp(lambda s: s + on_gpu, (2.0,), (3.0,))[1], np.full(4, 3.0))
        for mode in ("auto", "forward", "reverse"):
            slopes = ad.jacobian(lambda s: np.sin(s * np.tile(on_gpu, 2)), mode=mode)(2.0)
            np.testing.assert_allclose(devices.cpu(slopes), np.tile(x * np.cos(2 * x), 2))
        curvature = ad.hessian(lambda s: np.sum(np.sin(s * on_gpu)))(2.0)
    assert curvature == pytest.approx(-np.sum(x * x * np.sin(2 * x)))
