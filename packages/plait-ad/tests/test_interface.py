import warnings

import numpy as np
import pytest

from plait import ad
from plait.ad import testing
from plait.tracker import Tracker


class Scaled:
    """An engine with nothing but vjp, whose gradients are off by a factor."""

    def __init__(self, factor):
        self.factor, self.calls = factor, 0

    def vjp(self, f, *args):
        self.calls += 1
        value, pullback = Tracker().vjp(f, *args)
        return value, lambda dy: tuple(self.factor * part for part in pullback(dy))


def test_one_method_makes_an_engine():
    testing.check_backend(Scaled(1), "core", "mutation", "nesting")


def test_the_suite_fails_an_engine_that_is_slightly_wrong():
    with pytest.raises(AssertionError, match="gives_the_value_and_gradient"):
        testing.check_backend(Scaled(1.0001), "core")


def test_the_default_engine_is_chosen_at_each_call():
    gradient = ad.grad(lambda x: x * x)
    with ad.using(Scaled(10)):
        assert gradient(1.0) == 20.0
        assert ad.grad(lambda x: x * x, backend="tracker")(1.0) == 2.0
    assert gradient(1.0) == 2.0


def test_a_nested_call_uses_the_enclosing_engine():
    class Counting(Tracker):
        calls = 0

        def partial_vjp(self, *args, **kwargs):
            self.calls += 1
            return super().partial_vjp(*args, **kwargs)

    engine = Counting()
    assert ad.grad(ad.grad(lambda x: x**3), backend=engine)(1.0) == 6.0
    assert engine.calls == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ad.grad(np.sin, backend=Tracker), "such as Tracker()"),
        (lambda: ad.grad(np.sin, backend="taper"), "Choose from .*tracker"),
        (lambda: ad.grad(np.sin, 1)(1.0), "argnums=1"),
        (lambda: ad.grad(np.add, (0, -2))(1.0, 1.0), "distinct"),
        (lambda: ad.grad(lambda x: (x, x))(1.0), "has_aux=True"),
        (lambda: ad.grad(np.sin, has_aux=True)(1.0), "a pair"),
        (lambda: ad.grad(lambda x: x * 1j)(1.0), "real loss"),
        (lambda: ad.grad(np.sum)(np.arange(3)), "astype"),
        (lambda: ad.grad(np.sum)(np.ma.ones(3)), "MaskedArray"),
        (lambda: ad.vjp(np.sin, np.ones(2))[1](np.ones(3)), r"shape \(3,\)"),
        (lambda: ad.jvp(np.sin, np.ones(2), np.ones(2)), "tuple of arguments"),
        (lambda: ad.jvp(np.sin, (np.ones(2),), (1.0,)), "tangent"),
        (lambda: ad.jacobian(np.conj)(1j), "complex"),
    ],
)
def test_a_wrong_call_says_how_to_mend_it(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_jacobian_is_a_tree_of_trees():
    def f(p, s):
        return {"y": p["x"] * s, "n": 2}, "aux"

    found, aux = ad.jacobian(f, (0, 1), has_aux=True)({"x": np.array([1.0, 2.0]), "k": 1}, 3.0)
    in_p, in_s = found["y"]
    assert (in_p["x"].tolist(), in_p["k"], in_s.tolist()) == ([[3, 0], [0, 3]], None, [1, 2])
    assert (found["n"], aux) == (None, "aux")


def test_jacobians_of_complex_and_empty_results():
    np.testing.assert_allclose(ad.jacobian(lambda t: np.exp(1j * t))(0.5), 1j * np.exp(0.5j))
    assert ad.jacobian(lambda x: x[:0])(np.ones(3)).shape == (0, 3)


def test_a_hessian_of_a_tree_has_a_block_for_each_pair():
    hessian = ad.hessian(lambda p: p["a"] ** 2 * np.sum(p["b"]))({"a": 3.0, "b": np.ones(2)})
    assert (hessian["a"]["a"], hessian["b"]["a"].tolist()) == (4.0, [6.0, 6.0])


def test_a_linear_function_has_a_zero_hessian_without_a_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not ad.hessian(np.sum)(np.ones(2)).any()
        assert not ad.hvp(np.sum, np.ones(2), np.ones(2)).any()


def test_a_tangent_through_a_tie_counts_once():
    w, v = np.array([2.0]), np.array([1.0])
    assert ad.jvp(lambda p: p[0] @ p[1], ([w, w],), ([v, v],))[1] == 4.0


def test_a_tangent_is_infinite_at_a_pole():
    assert ad.jvp(np.sqrt, (np.zeros(2),), (np.array([1.0, 0.0]),))[1].tolist() == [np.inf, 0.0]


class Giving:
    """An engine whose pullback gives whatever it is told to."""

    def __init__(self, cotangents):
        self.cotangents = cotangents

    def vjp(self, f, *args):
        return f(*args), lambda _: self.cotangents


@pytest.mark.parametrize(
    ("cotangents", "error", "message"),
    [
        (np.ones(2), TypeError, "must give a tuple"),
        ((), TypeError, "each of its 1 arguments"),
        ((np.ones(3),), ValueError, r"gave shape \(3,\)"),
    ],
)
def test_a_faulty_engine_is_caught(cotangents, error, message):
    with pytest.raises(error, match=message):
        ad.grad(np.sum, backend=Giving(cotangents))(np.ones(2))


def test_any_engine_gives_a_gradient_in_its_own_memory_and_its_parameters_dtype():
    x = np.ones(2, np.float32)
    assert ad.grad(np.sum, backend=Giving((np.ones(2),)))(x).dtype == np.float32
    assert not np.shares_memory(ad.grad(np.sum, backend=Giving((x,)))(x), x)
