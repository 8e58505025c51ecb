"""Machine code takes from a generator the numbers that NumPy would, and takes them once."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, Declined
from plait.cached._native import compile_rule

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, natively, normal


def walk(p, rng):
    level, total = 0.0, rng.random(dtype=np.float32)
    for _ in range(200):
        level = 0.9 * level + rng.normal(p[0], p[1] ** 2)
        if rng.uniform() < 0.3:
            level -= rng.exponential(p[2] ** 2)
        total += level**2
    return total + rng.standard_normal((2, 3), np.float32).sum()


def scales(p, rng):
    wide = np.exp(p)
    draws = [rng.normal(p, wide, (2, 3)), rng.lognormal(p, 0.1), rng.uniform(p[0], p[0] + wide)]
    draws += [rng.laplace(p[0], wide), rng.gumbel(p), rng.logistic(scale=wide[1], size=3)]
    draws += [rng.rayleigh(wide), rng.gamma([1.0, 2.0, 3.0], wide[0]), rng.standard_t(4, 3) * p]
    return sum(np.sum(np.sin(draw)) for draw in draws)


def choices(p, rng):
    table = np.outer(p, p)
    rng.choice(table)[0] = 7.0
    rng.shuffle(table)
    total = table[rng.integers(len(p)), rng.integers(1, len(p))] * rng.poisson(p[0] ** 2)
    total += rng.integers(-(2**40), 2**40, 3) @ p / 2**40 + rng.integers(2, 4, endpoint=True)
    total += rng.choice(p, size=len(p) - 1, replace=False) @ rng.permutation(p)[1:]
    return total + table[0] @ rng.binomial(5, [0.2, 0.5, 0.7]) + p[rng.choice(3, p=p**2 / (p @ p))]


def makes_its_own(p, rng):
    total = 0.0
    for seed in range(len(p)):
        own = np.random.default_rng([seed, rng.integers(9)])
        total += own.normal(p[seed]) * np.random.default_rng(rng).random() * own.random()
    return total


@pytest.mark.parametrize("f", [walk, scales, choices, makes_its_own])
@pytest.mark.parametrize("kind", [np.random.PCG64, np.random.PCG64DXSM])
def test_the_numbers_and_the_state_are_numpys(f, kind):
    p, (ours, numpys) = normal(3), [np.random.Generator(kind(7)) for _ in range(2)]
    rule = compile_rule(f, (p, ours), {}, (0,), False)
    for _ in range(2):
        gradient = ad.grad(f, backend=GENERAL)(p, copy.deepcopy(numpys))
        value, (found,) = rule.value_and_grad(f, (p, ours), {})
        assert value == pytest.approx(f(p, numpys), rel=1e-6 if f is walk else 1e-12)
        assert_trees_close(found, gradient)
        assert ours.bit_generator.state == numpys.bit_generator.state


def test_python_draws_where_numpy_exports_no_samplers(monkeypatch):
    monkeypatch.setattr("plait.compiler._frontend._python.bits._sampler", lambda name: None)
    for f in (walk, choices):
        assert_tiers_agree(f, normal(3), np.random.default_rng(0), tolerance=1e-6)


def test_a_generator_with_two_names_is_one_stream():
    def f(x, first, second):
        return x * first.rng.normal() * second.normal()

    rng, (a, b) = np.random.default_rng(0), np.random.default_rng(0).normal(size=2)
    evaluate = ad.grad(f, backend=Cached(native=True))
    assert evaluate(1.0, SimpleNamespace(rng=rng), rng) == pytest.approx(a * b)
    apart = SimpleNamespace(rng=np.random.default_rng(0)), np.random.default_rng(0)
    assert evaluate(1.0, *apart) == pytest.approx(a * a)


def test_stops_rehearsals_and_pullbacks_take_nothing():
    def f(x, rng, at):
        return x[at] * rng.normal() * x[at + 1]

    x, rng, draws = np.ones(2), np.random.default_rng(0), np.random.default_rng(0).normal(size=2)
    rule = compile_rule(f, (x, rng, 0), {}, (0,), False)
    assert rule.value_and_grad(f, (x, rng, 1), {}) is None
    assert rule.rehearse("value_and_grad", f, (x, rng, 0), {}).found[0] == draws[0]
    value, pullback = rule.vjp(f, (x, rng, 0), {})
    assert [value, *pullback(1.0)[0], *pullback(1.0)[0]] == [draws[0]] * 5
    assert rng.normal() == draws[1]


@pytest.mark.parametrize(
    "f",
    [
        lambda p, rng: rng.gamma(p[0] ** 2),
        lambda p, rng: rng.beta(1.0, p**2).sum(),
        lambda p, rng: p[0] * np.random.default_rng().normal(),
    ],
)
def test_a_draw_with_no_rule_or_no_seed_is_declined(f):
    with pytest.raises(Declined):
        natively(f, normal(3), np.random.default_rng(0))


def test_a_negative_scale_raises_as_in_numpy():
    with pytest.raises(ValueError, match="scale < 0"):
        ad.grad(lambda s, rng: rng.normal(0, s), backend=Cached(native=True))(
            -1.0, np.random.default_rng()
        )


def test_a_mapped_file_is_read_as_an_array(tmp_path):
    np.save(path := tmp_path / "data.npy", data := normal(4, 3))
    _, gradient = natively(
        lambda x, rows: sum(row @ x for row in rows), normal(3), np.load(path, "r")
    )
    np.testing.assert_allclose(gradient, data.sum(axis=0))


def test_a_draw_from_the_global_generator_is_declined_by_its_name():
    def noisy(x):
        return x * np.random.normal()  # noqa: NPY002

    with pytest.raises(Declined, match=r"numpy\.random\..*normal is outside the native subset"):
        ad.grad(noisy, backend=Cached(native=True))(1.0)
