"""Random draws whose parameters need a gradient."""

import numpy as np
import pytest

from plait import ad, rules
from plait.cached import Cached

from .programs import POINT, differences, gradient


def _shuffled(rng, values):
    rng.shuffle(values)
    return np.ravel(values) * np.arange(4)


def _covariance(x):
    return np.outer(x, x) + np.eye(4)


DRAWS = {
    "normal": lambda rng, x: rng.normal(x[1], x[0]),
    "normal, by keyword": lambda rng, x: rng.normal(scale=x**2, size=(3, 4)),
    "normal, broadcast": lambda rng, x: rng.normal(x[:, None], [1, x[0]]),
    "laplace": lambda rng, x: rng.laplace(x, x[0]),
    "logistic": lambda rng, x: rng.logistic(x, x[0]),
    "gumbel": lambda rng, x: rng.gumbel(x[1], x[0], 3),
    "lognormal": lambda rng, x: rng.lognormal(x[1], x[0]),
    "uniform": lambda rng, x: rng.uniform(x[1], x**2),
    "exponential": lambda rng, x: rng.exponential(x**2),
    "rayleigh": lambda rng, x: rng.rayleigh(x[0], size=2),
    "gamma": lambda rng, x: rng.gamma([2.0, 0.5], x[0]),
    "multivariate normal": lambda rng, x: rng.multivariate_normal(x, _covariance(POINT), 2),
    "poisson": lambda rng, x: x * rng.poisson(x**2),
    "binomial": lambda rng, x: x * rng.binomial(10, p=x[0], size=4),
    "a choice of values": lambda rng, x: rng.choice(x, 3, replace=False),
    "a choice by probability": lambda rng, x: x[rng.choice(4, p=x**2 / (x @ x))],
    "a permutation": lambda rng, x: rng.permutation(x) * np.arange(4),
    "a shuffle of rows": lambda rng, x: _shuffled(rng, x.reshape(2, 2) ** 2),
    "a shuffle of a list": lambda rng, x: _shuffled(rng, list(x)),
}


def check(draw, make):
    def f(x):
        rng = make(3)
        return (
            np.sum(draw(rng, x) ** 2) + rng.random()
        )  # The generator must end where NumPy's does.

    value, found = ad.value_and_grad(f, backend=Cached(native=False))(POINT)
    assert value == pytest.approx(f(POINT), rel=1e-12)
    np.testing.assert_allclose(found, differences(f, POINT), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_draw_is_numpys_own_and_has_a_gradient(draw, make):
    check(draw, make)


def test_a_covariance_has_a_gradient_through_its_cholesky_factor():
    def draw(rng, x):
        return rng.multivariate_normal(x, _covariance(x), size=3, method="cholesky")

    check(draw, np.random.default_rng)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda rng, x: rng.gamma(x[0]), "shape of a gamma"),
        (lambda rng, x: rng.multivariate_normal(x, _covariance(x)), "method='cholesky'"),
        (lambda rng, x: rng.beta(x[0], 1.0), "beta has no derivative rule"),
    ],
)
def test_other_parameters_are_refused(draw, message):
    with pytest.raises(rules.GradientError, match=message):
        gradient(lambda x: draw(np.random.default_rng(0), x))


@pytest.mark.parametrize(
    ("scale", "size", "message"), [(-1.0, None, "scale < 0"), (1.0, 1, "broadcast")]
)
def test_bad_parameters_raise_what_numpy_raises(scale, size, message):
    with pytest.raises(ValueError, match=message):
        gradient(lambda x: np.random.default_rng(0).normal(x, scale, size))
