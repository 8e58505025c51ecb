"""A gradient reaches whatever a callback depends on, as that was when the solver ran."""

import dataclasses
import enum
import functools
import importlib
import logging
import math
import tracemalloc
import types
import typing

import numpy as np
import pytest
from scipy import optimize
from scipy.integrate import solve_ivp

from plait import ad
from plait.cached import Cached

from .checks import CACHED, SETUPS, gradient, refused

SQUARE = 0.0
SETTINGS = types.ModuleType("settings")
HOLDERS = []


def holder(f):
    """Add a function that gives ``z ** 2 - a`` as a function of ``z``."""
    HOLDERS.append(f)
    return f


class Mode(enum.Enum):
    SQUARE = 2


class Base:
    def __init__(self, a):
        self.parts = {"a": [a]}
        self.itself, self.mode, self.log = self, Mode.SQUARE, logging.getLogger(__name__)

    def residual(self, z):
        return z**2 - self.parts["a"][0]


class Model(Base):
    def __call__(self, z):
        assert self.mode is Mode.SQUARE
        return super().residual(z) + self.itself.zero

    @property
    def zero(self):
        return 0.0


@dataclasses.dataclass(frozen=True, slots=True)
class Slotted:
    a: float

    def residual(self, z):
        return z**2 - self.a


class Lazy(Base):
    @functools.cached_property
    def a(self):
        return self.parts["a"][0] * 1.0

    def residual(self, z):
        return z**2 - self.a


class ReadsAGlobal:
    def residual(self, z):
        return _reads_a_global(z)


def _reads_a_global(z):
    return z**2 - SQUARE


class Point(typing.NamedTuple):
    power: int

    def residual(self, z):
        return z**self.power - SQUARE


holder(lambda a: lambda z, a=a: z**2 - a)
holder(lambda a: functools.partial(lambda z, *, a: z**2 - a, a=a))
holder(Model)
holder(lambda a: Slotted(a).residual)
holder(lambda a: Lazy(a).residual)


@holder
def by_a_namespace(a):
    p = types.SimpleNamespace(inner=optimize.OptimizeResult(a=a))
    return lambda z: z**2 - p.inner.a


@holder
def by_a_global_that_a_method_reads(a):
    global SQUARE
    SQUARE = a
    return ReadsAGlobal().residual


@holder
def by_a_global_that_a_named_tuple_reads(a):
    global SQUARE
    SQUARE = a
    return Point(2).residual


@holder
def by_a_module(a):
    SETTINGS.a = a
    return lambda z: z**2 - SETTINGS.a


@holder
def by_a_class_attribute(a):
    class Parameters:
        pass

    Parameters.a = a
    return lambda z: z**2 - Parameters.a


@holder
def by_a_cache_that_it_fills(a):
    cache = {}

    def residual(z):
        if not cache:
            cache["a"] = a * 1.0
        return z**2 - cache["a"]

    return residual


@pytest.mark.parametrize("engine", SETUPS)
@pytest.mark.parametrize("make", HOLDERS, ids=lambda f: f.__name__)
def test_the_gradient_reaches_a_value_that_is_held(make, engine):
    backend, sp = SETUPS[engine]

    def root(a):
        return sp.brentq(make(a), 0, 5)

    assert ad.value_and_grad(root, backend=backend)(4.0) == pytest.approx((2, 1 / 4))
    assert ad.hessian(root, backend=backend)(4.0) == pytest.approx(-1 / 32)


def test_what_changes_after_the_solve_does_not_change_the_gradient():
    def total(x):
        model, scale, result = types.SimpleNamespace(), np.zeros(1), 0.0
        for k in (1.0, 2.0):
            model.rate, scale[0] = x[0] * k, k

            def decay(t, y):
                return -model.rate * scale * k * y  # noqa: B023

            result += solve_ivp(decay, (0, 1), [1.0], rtol=1e-7).y[0, -1]
        model.rate = scale[0] = k = math.nan
        return result

    np.testing.assert_allclose(gradient(total, [0.1]), -np.exp(-0.1) - 8 * np.exp(-0.8), 1e-5)


def test_a_write_between_the_solve_and_its_dense_output_does_not_change_the_gradient():
    def final(x):
        rate = x.copy()
        solution = solve_ivp(lambda t, y: -rate * y, (0, 1), [1.0], dense_output=True)
        rate *= 5
        return solution.sol(1.0)[0]

    np.testing.assert_allclose(gradient(final, [0.5]), -np.exp(-0.5), 1e-3)


def test_a_global_of_an_installed_package_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "theirs.py").write_text("def excess(z):\n    return z - TARGET\n")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    theirs = importlib.import_module("theirs")

    def root(x):
        theirs.TARGET = x[0]
        return optimize.brentq(theirs.excess, 0, 5)

    with refused("a global of an installed package"):
        gradient(root, [2.0])


def test_the_hessian_at_a_perfect_fit_does_not_hide_a_failure():
    def root(a):
        return optimize.brentq(lambda z: z**3 - a, 0, 5, maxiter=2, disp=False)

    with refused("failed"):
        ad.hessian(lambda a: (root(a) - root(2.0)) ** 2, backend=CACHED)(2.0)


def test_a_callback_may_fill_buffers_that_it_holds():
    def final(x):
        slope, matrix = np.zeros(1), x[0] * np.ones(2)

        def decay(t, y):
            matrix[1] = t
            slope[0] = -matrix[0] * matrix[1] * y[0]
            return slope.copy()

        return sum(solve_ivp(decay, (0, 2), [1.0], rtol=1e-7).y[0, -1] for _ in range(2))

    np.testing.assert_allclose(gradient(final, [0.5]), -4 * np.exp(-1), 1e-5)


@pytest.mark.parametrize("engine", SETUPS)
def test_counters_and_logs_show_the_solve_alone(engine):
    backend, sp = SETUPS[engine]
    counts = []

    def root(a):
        model, trials = Base(a), []
        model.calls = 0

        def residual(z):
            model.calls += 1
            trials.append(z)
            return model.residual(z)

        answer, report = sp.brentq(residual, 0, 5, full_output=True)
        counts.append((model, trials, report.function_calls))
        return answer

    assert ad.grad(root, backend=backend)(4.0) == pytest.approx(1 / 4)
    ((model, trials, expected),) = counts
    assert model.calls == len(trials) == expected


def test_a_value_that_the_callback_stored_has_no_silent_gradient():
    def last_flux(x):
        model = types.SimpleNamespace(k=x[0])

        def residual(z):
            model.flux = model.k * z
            return z**2 - model.k

        optimize.brentq(residual, 0, 5)
        return model.flux

    with refused("stored a value"):
        gradient(last_flux, [4.0])


def test_a_cached_property_that_a_callback_read_first_has_its_gradient():
    def twice(x):
        model = Lazy(x[0])
        roots = [optimize.brentq(model.residual, 0, end) for end in (5, 6)]
        return sum(roots) + model.a

    assert np.allclose(gradient(twice, [4.0]), 2 / 4 + 1)


def test_a_cached_array_that_a_callback_wrote_to_has_no_silent_gradient():
    class Scratch(Lazy):
        @functools.cached_property
        def last(self):
            return np.zeros(1)

        def residual(self, z):
            self.last[0] = z * self.a
            return super().residual(z)

    def last(x):
        model = Scratch(x[0])
        optimize.brentq(model.residual, 0, 5)
        return model.last[0]

    with refused("stored a value"):
        gradient(last, [4.0])


def test_a_random_callback_is_an_error():
    rng = np.random.default_rng(0)
    with refused("another result for the same arguments"):
        gradient(
            lambda x: solve_ivp(lambda t, y: x + rng.random() / 1e3, (0, 1), [0]).y[0, -1], [1]
        )


def test_a_value_that_cannot_be_reached_is_an_error():
    def root(x):
        target = functools.lru_cache(lambda: x[0])
        return optimize.brentq(lambda z: z - target(), 0, 5)

    with refused("_lru_cache_wrapper, which cannot be copied"):
        gradient(root, [2.0])


def test_a_loop_of_solves_holds_a_large_constant_once():
    data, held = np.linspace(1, 2, 100_000), []

    def total(x):
        roots = [optimize.brentq(lambda z, i: z - x[0] * data[i], 0, 9, (i,)) for i in range(20)]
        held.append(tracemalloc.get_traced_memory()[0])
        return sum(roots)

    gradient(total, [1.0])
    tracemalloc.start()
    try:
        np.testing.assert_allclose(gradient(total, [1.0]), data[:20].sum())
    finally:
        tracemalloc.stop()
    assert held[-1] < 4 * data.nbytes


def test_a_function_that_proves_hot_keeps_its_gradient():
    slope = ad.grad(lambda a: optimize.brentq(lambda z: z**2 - a, 0, 5), backend=Cached())
    assert [slope(4.0) for _ in range(150)] == pytest.approx([1 / 4] * 150)


def test_every_sort_of_derivative_goes_through_a_solver():
    def roots(a):
        return optimize.fsolve(lambda z: z**2 - a, np.ones(2))

    a = np.array([4.0, 9.0])
    with ad.using(CACHED):
        np.testing.assert_allclose(ad.jacobian(roots)(a), np.diag([1 / 4, 1 / 6]))
        np.testing.assert_allclose(ad.jvp(roots, (a,), (a,))[1], [1, 1.5])
        np.testing.assert_allclose(ad.grad(lambda a: ad.checkpoint(roots)(a)[0])(a), [1 / 4, 0])
