"""Both engines give on the GPU what they give on the host."""

import numpy as np
import pytest

from plait import ad, devices, rules
from plait.cached import Cached, build_rrule

from ..twins import each_engine, on_both


def reads(x, c):
    return x[0, 1] * np.sum(x[[0, 0, 2]]) + np.sum(x[c > 0]) + sum(row @ row for row in x)


def writes(x, c):
    a = np.zeros_like(x)
    for i in range(3):
        a[i] = x[i] * a[i - 1] + c[i]
    a[:, ::2] *= x[:, 1::2]
    a.T[1] += x[0, 0]
    np.multiply(a, x, out=a)
    return np.sum(a)


def fills_a_vector(x, c):
    a = np.zeros_like(x, shape=4)
    for i in range(4):
        a[i] = np.sin(x[0, i]) * c[0, i]
    return x[1, 0] * a[1] * a[3]


def writes_by_index_arrays(x, c):
    a = x * 2
    a[[0, 2]] = x[:2] ** 2
    a[c > 0] = 0
    np.add.at(a, [1, 1], x[0])
    return np.sum(a * x)


def reads_a_view_after_a_write(x, c):
    a = x * c
    flat, corner = a.reshape(-1), a[0, 0, ...]
    a *= x
    return np.sum(flat[1::3]) * corner


def writes_to_its_argument(x, c):
    x[0] = x[1] * c[0]
    return np.sum(x * x)


def changes_a_constant_after_its_use(x, c):
    c = c.copy()
    y = x * c
    c[...] = 0
    return np.sum(y)


def branches(x, c):
    while np.sum(x * x) < 100:
        x = x * 2 if x[0, 0] > 0 else x - np.abs(c)
    return np.mean(x)


def uses_methods(x, c):
    y = x.T.reshape(2, 6).astype(np.complex128).conj().real.copy()
    return y.max(axis=0).sum() + y.mean() * y.std() + x.dot(c.T).clip(-1, 1).trace()


def asks_about_values(x, c):
    picks = x[0][x.argmax() % 4] + x[1][x[1].argsort()][0] + x[x.any(axis=1)][0, 0]
    return picks * x[2, 2].item() * len(x) * x.tolist()[0][0] * (x == x).all() * x.round()[0, 0]


def makes_arrays(x, c):
    steps = np.arange(4, like=x) + np.zeros(4, like=x)
    return np.sum(np.stack([x[0], steps]) * x[1]) + np.sum(np.full_like(x, 2.0) * x)


def works_on_arrays_of_no_dimensions(x, c):
    total = np.sum(x * c)
    both = total[None][[0, 0]] * total[..., None, None]
    points, _ = np.linspace(total, x[0, 0], 3, retstep=True)
    return np.sum(both) + np.sum(points) + np.sum(split_off_total(x)[0])


@rules.primitive
def split_off_total(x):
    return np.sin(x), np.sum(x)


@rules.rrule(split_off_total)
def split_off_total_rule(x):
    def pullback(cotangents):
        assert cotangents[1].shape == ()  # CuPy's zeros_like ignores a shape of ().
        return (cotangents[0] * np.cos(x) + cotangents[1],)

    return split_off_total(x), pullback


def uses_one_of_two_results(x, c):
    first, _ = np.split(x, 2, axis=1)
    return np.sum(first) + np.linalg.slogdet(x @ x.T)[1] + np.sum(np.linalg.eigh(x @ x.T)[0])


def has_kinks_and_poles(x, c):
    zeros = x - rules.stop_gradient(x)
    return np.sum(np.where(x > 0, np.sqrt(x), 0) + np.abs(zeros)) + np.linalg.norm(zeros)


def recomputes(x, c):
    return np.sum(ad.checkpoint(lambda x, c: np.tanh(x * c))(x, c))


PROGRAMS = [
    *(reads, writes, writes_by_index_arrays, reads_a_view_after_a_write, writes_to_its_argument),
    *(changes_a_constant_after_its_use, branches, uses_methods, uses_one_of_two_results),
    *(fills_a_vector, works_on_arrays_of_no_dimensions),
    *(asks_about_values, makes_arrays, has_kinks_and_poles, recomputes),
]


@each_engine
@pytest.mark.parametrize("f", PROGRAMS)
def test_gradients(f, engine, rng):
    on_both(ad.value_and_grad(f, backend=engine), *rng.standard_normal((2, 3, 4)))


@each_engine
@pytest.mark.parametrize("f", PROGRAMS)
def test_second_derivatives(f, engine, rng):
    def curvature(x, c):
        return ad.hvp(lambda x: f(x, c), x, c, backend=engine)

    on_both(curvature, *rng.standard_normal((2, 3, 4)))


@each_engine
@pytest.mark.parametrize(
    "derive",
    [
        lambda f, x, backend: ad.jacobian(f, backend=backend)(x),
        lambda f, x, backend: ad.hessian(lambda x: np.sum(f(x)), backend=backend)(x),
        lambda f, x, backend: ad.jvp(f, (x,), (x,), backend=backend),
        lambda f, x, backend: ad.vjp(f, x, backend=backend)[1](x),
        lambda f, x, backend: ad.vjp(lambda x: f(x)[0], x, backend=backend)[1](1.0),
        lambda f, x, backend: ad.grad(lambda p: f(p[0])[0], backend=backend)([x, x + 1]),
        lambda f, x, backend: ad.grad(lambda s: np.sum(f(s * x)), backend=backend)(2.0) + 0 * x,
    ],
    ids=["jacobian", "hessian", "jvp", "vjp", "number as cotangent", "unused leaf", "number"],
)
def test_every_sort_of_derivative(derive, engine, rng):
    on_both(lambda x: derive(lambda x: np.sin(x) * x[::-1], x, engine), rng.standard_normal(3))


@each_engine
@pytest.mark.parametrize("fetch", [lambda x: x.get(), devices.cpu], ids=["get", "cpu"])
def test_a_gradient_is_not_lost_on_the_way_to_the_host(fetch, engine):
    with pytest.raises((rules.GradientError, AttributeError)):
        ad.grad(lambda x: x[0] * np.sum(fetch(x)), backend=engine)(devices.gpu(np.ones(2)))


@each_engine
def test_a_gradient_is_not_lost_on_the_way_to_the_gpu(engine):
    with pytest.raises(rules.GradientError):
        ad.grad(lambda x: x[0] * np.sum(devices.gpu(x)), backend=engine)(np.ones(2))


@each_engine
def test_the_source_of_a_nan_is_found(engine):
    with ad.detect_nans(), pytest.raises(FloatingPointError, match="log"):
        ad.grad(lambda x: np.sum(np.log(x)), backend=engine)(devices.gpu(-np.ones(2)))


def test_cached_keeps_to_its_general_tier():
    x = devices.gpu(np.ones(3))
    rule = build_rrule(lambda x: np.sum(x * x), x)
    for _ in range(300):
        rule.value_and_grad(x)
    assert rule.tier == "general"
    with pytest.raises(Exception, match="native tier"):
        ad.grad(lambda x: np.sum(x * x), backend=Cached(native=True))(x)
