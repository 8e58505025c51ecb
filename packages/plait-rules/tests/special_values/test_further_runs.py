"""The runs that find a limit leave no trace, and never answer for a run that differs."""

import dataclasses
import itertools

import numpy as np
import pytest
import scipy.linalg

from plait import ad
from plait.rules import GradientError

from .engines import assert_close, assert_matches_differences, named, on_each_engine

POINT = np.diag([1.0, 1.0, 2.0])
WEIGHTS = np.cos(np.arange(9.0) ** 1.5).reshape(3, 3)
calls = 0


def values_only(a):
    return np.sum(np.linalg.eigh(a + a.T)[0] ** 2)


def logarithm(a):
    w, v = np.linalg.eigh((a + a.T) / 2)
    return np.sum((v * np.log(w)) @ v.T * WEIGHTS)


def product(a):
    return np.polymul(a[0, ::-1], [1.0, 2]).sum()


def trimmed_mean(a):
    return np.mean(np.trim_zeros(a[0]))


each_doubt = pytest.mark.parametrize("f", [values_only, logarithm, product, trimmed_mean])
each_harmless_doubt = pytest.mark.parametrize(
    ("f", "slope"), [(values_only, 8 * POINT), (trimmed_mean, np.diag([1.0, 0, 0]))]
)


@dataclasses.dataclass(slots=True)
class Meter:
    count: int = 0


class Model:
    instances = 0

    def __init__(self, f):
        self.f, self.mean, self.meter, self.log = f, np.zeros(1), Meter(), {"seen": []}

    def __call__(self, a):
        global calls
        calls += 1
        type(self).instances += 1
        self.mean += 1
        self.meter.count += 1
        self.log["seen"].append(1)
        self.log[len(self.log)] = None
        return self.f(a)


@on_each_engine
@each_doubt
def test_side_effects_happen_once(f, engine):
    model, before, steps = Model(f), (calls, Model.instances), 0

    def loss(a):
        nonlocal steps
        steps += 1
        return model(a)

    ad.grad(loss, backend=engine)(POINT)
    assert (steps, calls - before[0], Model.instances - before[1]) == (1, 1, 1)
    assert (model.mean[0], model.meter.count, model.log) == (1, 1, {"seen": [1], 1: None})


@on_each_engine
@each_harmless_doubt
def test_a_harmless_point_allows_random_draws_and_keeps_their_order(f, slope, engine):
    rng, draws = np.random.default_rng(0), np.random.default_rng(0).random(2)
    assert_close(ad.grad(lambda a: f(a) * rng.random(), backend=engine)(POINT), slope * draws[0], 0)
    assert rng.random() == draws[1]


@on_each_engine
def test_an_iterator_is_not_used_up(engine):
    batches = itertools.count(1)
    found = ad.grad(lambda a: values_only(a) * next(batches), backend=engine)(POINT)
    assert_close(found, 8 * POINT, 1e-14)
    assert next(batches) == 2


@on_each_engine
@each_harmless_doubt
def test_a_state_that_only_the_slope_shows_is_the_first_runs(f, slope, engine):
    def loss(a, count):
        count += 1
        return f(a) + a[1, 2] * count[0]

    found = ad.grad(loss, backend=engine)(POINT, np.zeros(1))
    assert_close(found - slope, [[0, 0, 0], [0, 0, 1], [0, 0, 0]], 1e-14)


@on_each_engine
@pytest.mark.parametrize("f", [logarithm, product])
def test_a_missing_term_is_an_error_if_the_slope_is_random(f, engine):
    rng = np.random.default_rng(0)
    with pytest.raises(GradientError, match="another value"):
        ad.grad(lambda a: f(a) + a[1, 2] * rng.random(), backend=engine)(POINT)


@on_each_engine
@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1e7), (np.float32, 1e3)])
def test_a_large_constant_does_not_hide_a_jump(dtype, offset, engine):
    found = ad.grad(lambda a: trimmed_mean(a) + offset, backend=engine)(POINT.astype(dtype))
    np.testing.assert_array_equal(found, np.diag([1, 0, 0]))


@on_each_engine
def test_zeros_that_must_be_trimmed_do_not_hide_a_limit(engine):
    found = ad.grad(lambda a: logarithm(a) + trimmed_mean(a), backend=engine)(POINT)
    smooth = ad.grad(logarithm, backend=ad.FiniteDiff(2.0**-12))(POINT)
    assert_close(found, smooth + np.diag([1, 0, 0]), 1e-7)


@on_each_engine
def test_the_input_may_change_before_the_pullback_is_called(engine):
    a = POINT.copy()
    _, pullback = ad.vjp(trimmed_mean, a, backend=engine)
    a += WEIGHTS
    np.testing.assert_array_equal(pullback(1.0)[0], np.diag([1, 0, 0]))


IMAGINARY = {
    "real_if_close": (lambda x: np.abs(np.real_if_close(x[0] + 1j * x[1]) + 1j), [2, 0]),
    "poly": (lambda x: np.sum(np.imag(np.poly(x[:2] + 1j * x[2:]))), [1, 1, 2, -2]),
    "only real": (lambda x: np.real_if_close(np.fft.ifft(np.fft.fft(x) ** 2))[0], [1, 2, 4]),
}


@on_each_engine
@named(IMAGINARY)
def test_an_imaginary_part_of_zero_keeps_its_slope(f, x, engine):
    assert_matches_differences(f, x, engine)


def exponential_by_eig(a):
    w, v = np.linalg.eig(a)
    return np.sum(np.real_if_close((v * np.exp(w + 0j)) @ np.linalg.inv(v)) * WEIGHTS)


@on_each_engine
def test_a_result_that_must_be_real_has_its_limit_at_repeated_values(engine):
    expected = scipy.linalg.expm_frechet(POINT, WEIGHTS)[1]
    assert_close(ad.grad(exponential_by_eig, backend=engine)(POINT), expected, 1e-8)
