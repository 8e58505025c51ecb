import numpy as np
import pytest
from scipy import integrate, optimize

from plait import ad
from plait.cached import Cached
from plait.tracker import Tracker

MODES = ["auto", "forward", "reverse"]
T = np.linspace(0, 2, 20)


class OnlyVjp:
    def vjp(self, f, *args):
        return Tracker().vjp(f, *args)


@pytest.fixture(params=[Cached(native=False), Tracker(), OnlyVjp()], ids=["cached", "tape", "vjp"])
def backend(request):
    return request.param


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_runs_the_function_once_and_gives_the_same_tree(mode, backend):
    calls = []

    def f(p, scale):
        calls.append(1)
        return {"y": scale * p["a"] * np.exp(T * p["b"][0]), "s": p["a"] ** 2, "n": 3}, "aux"

    p = {"a": 2.0, "b": np.array([0.5], np.float32), "name": "x"}
    found, aux = ad.jacobian(f, (0, 1), has_aux=True, mode=mode, backend=backend)(p, 3.0)
    (of_p, of_scale), growth = found["y"], np.exp(T / 2)
    np.testing.assert_allclose(of_p["a"], 3 * growth)
    np.testing.assert_allclose(of_p["b"], (6 * T * growth)[:, None], 1e-6)
    np.testing.assert_allclose(of_scale, 2 * growth)
    assert of_p["b"].dtype == np.float32 and of_p["name"] is found["n"] is None
    assert type(found["s"][0]["a"]) is float and found["s"][0]["a"] == 4
    assert (aux, calls) == ("aux", [1])


@pytest.mark.parametrize("mode", MODES)
def test_either_side_may_be_complex(mode, backend):
    waves = ad.jacobian(lambda w: np.exp(1j * w * T), mode=mode, backend=backend)(2.0)
    np.testing.assert_allclose(waves, 1j * T * np.exp(2j * T))
    sizes = ad.jacobian(lambda z: abs(z) ** 2 * T, mode=mode, backend=backend)(1 + 2j)
    np.testing.assert_allclose(sizes, (2 + 4j) * T)


def test_a_result_that_holds_its_floats_as_objects_is_refused(backend):
    def f(x):
        y = np.empty(2, object)
        y[0], y[1] = 2 * x[0], x[0] * x[1]
        return y

    with pytest.raises(TypeError, match="array of objects"):
        ad.jacobian(f, backend=backend)(np.ones(2))
    with pytest.raises(TypeError, match="array of objects"):
        ad.jvp(f, (np.ones(2),), (np.ones(2),), backend=backend)
    with pytest.raises(TypeError, match="array of objects"):
        ad.vjp(f, np.ones(2), backend="cached")[1](np.ones(2))


def test_an_unknown_mode_is_named():
    with pytest.raises(ValueError, match="'backward'"):
        ad.jacobian(np.sin, mode="backward")


def test_the_results_fit_scipy():
    def residuals(p, t, y):
        return p[0] * np.exp(-p[1] * t) - y

    def cost(p, t, y):
        return np.sum(residuals(p, t, y) ** 2)

    def rates(t, y, k):
        return [-k * y[0], k * y[0] - y[1]]

    data = T, 2 * np.exp(-3 * T)
    fit = optimize.least_squares(residuals, [1, 1], jac=ad.jacobian(residuals), args=data)
    best = optimize.minimize(cost, [1, 1], data, "trust-exact", ad.grad(cost), ad.hessian(cost))
    np.testing.assert_allclose([fit.x, best.x], [[2, 3]] * 2, 1e-4)
    for method in ("Radau", "BDF", "LSODA"):
        options = {"jac": ad.jacobian(rates, 1), "args": (1e4,), "rtol": 1e-6}
        solution = integrate.solve_ivp(rates, (0, 1), [1, 0], method, **options)
        assert solution.njev and solution.y[1, -1] == pytest.approx(np.exp(-1), 1e-3)
