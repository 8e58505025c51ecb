import numpy as np
import pytest
from scipy import optimize, special, stats
from scipy.optimize import elementwise

from plait import ad, solvers

from .checks import CACHED, SETUPS, Table, assert_close, differences, gradient, refused

case = Table()


def lambert(x):
    return special.lambertw(x).real


def excess(w, c):
    return w * np.exp(w) - c


@case(
    [2, 1.5],
    lambda x: lambert(x[0] * x[1]),
    over=("brentq", "brenth", "bisect", "ridder", "toms748"),
)
def by_a_bracket(x, sp, name):
    return getattr(sp, name)(lambda w, a: excess(w, a * x[1]), 0, x[0], args=(x[0],))


@case([8], lambda x: np.cbrt(x[0]), over=("newton", "secant", "halley"))
def started_at_the_root(x, sp, method):
    slopes = {"fprime": lambda z: 3 * z**2, "fprime2": lambda z: 6 * z}
    count = ["secant", "newton", "halley"].index(method)
    return sp.newton(lambda z: z**3 - x[0], 2.0, **dict(list(slopes.items())[:count]))


@case([1.6], lambda x: np.log(x[0]), order=1)
def smaller_than_the_solvers_tolerance(x, sp):
    return 1e9 * sp.newton(lambda z: np.exp(1e9 * z) - x[0], 1e-9, lambda z: 1e9 * np.exp(1e9 * z))


@case([0], lambda x: lambert(x[0]) * 2, over=("brentq", "newton"))
def at_zero_in_full(x, sp, name):
    start = (-0.5, 1) if name == "brentq" else (0.0,)
    root, report = getattr(sp, name)(excess, *start, args=(x[0],), full_output=True)
    return root + report.root


@case([8], lambda x: np.cbrt(x[0]), order=1, over=("toms748", "brentq"))
def at_an_end_of_the_bracket(x, sp, name):
    return getattr(sp, name)(lambda z: z**3 - x[0], 2, 5)


@case([1, 2, 3], lambda x: lambert(x) @ x)
def many_by_newton(x, sp):
    return sp.newton(excess, np.ones(3), args=(x,)) @ x


@case([3], lambda x: np.sqrt(x[0]), order=1)
def complex_by_newton(x, sp):
    return np.imag(sp.newton(lambda z: z * z + x[0], 1j + 0.1))


@case([2], lambda x: lambert(x[0]), over=("newton", "halley", "brentq", "secant"))
def by_root_scalar(x, sp, method):
    def f(w):
        return excess(w, x[0]), (1 + w) * np.exp(w), (2 + w) * np.exp(w)

    if method in ("newton", "halley"):
        return sp.root_scalar(f, x0=1.0, fprime=True, fprime2=True, method=method).root
    return sp.root_scalar(lambda w: f(w)[0], bracket=(0, 3), x0=1.0, x1=2.0, method=method).root


def crossing(x):
    return x[0] * (1 + x[1]) / np.hypot(1, x[1])


def circle_and_line(z, x):
    return [z @ z - x[0] ** 2, z[1] - x[1] * z[0]]


@case([2, 0.5], crossing)
def by_fsolve(x, sp):
    return sp.fsolve(circle_and_line, x, args=x).sum()


@case([2, 0.5], crossing, 1e-5, over=("hybr", "lm", "broyden1", "krylov"))
def by_root(x, sp, method):
    return sp.root(circle_and_line, [1.7, 1.0], args=(x,), method=method).x.sum()


@case([2, 0.5], crossing, 1e-5, order=1, over=("newton_krylov", "broyden1"))
def by_a_large_scale_method(x, sp, name):
    return getattr(sp, name)(lambda z: circle_and_line(z, x), [1.7, 1.0]).sum()


@case([0.8, 0.3], lambda x: lambert(x).sum(), over=("del2", "iteration"))
def as_a_fixed_point(x, sp, method):
    return sp.fixed_point(lambda z: x * np.exp(-z), [0.5, 0.5], method=method).sum()


@case([1, 2, 3], lambda x: lambert(x) @ x)
def elementwise_from_a_bracket(x, sp):
    start = sp.bracket_root(excess, 0.0, args=(x,)).bracket
    return sp.find_root(excess, start, args=(x,)).x @ x


@solvers.implicit(lambda z, a, b: {"sum": z["u"] + z["v"][0] - a, "ratio": z["u"] - b * z["v"]})
def shares(a, b, rounds=3):
    v = float(f"{a / (1 + b):.17g}")
    return {"u": a - v, "v": np.array([v]), "rounds": rounds}


@case([3, 0.5], lambda x: x[0] ** 2 * x[1] / (1 + x[1]) ** 2)
def by_a_solver_of_ones_own(x, sp):
    z = shares(x[0], b=x[1], rounds=5)
    assert z["rounds"] == 5
    return z["u"] * z["v"][0]


@case([0.6], lambda x: np.log(2) / x[0], 1e-4, order=1)
def around_an_ode(x, sp):
    def left(t):
        return sp.solve_ivp(lambda t, y: -x[0] * y, (0, t), [1.0], rtol=1e-7).y[0, -1] - 0.5

    return sp.brentq(left, 0.1, 5)


@case([2.0], lambda x: 1 + (x[0] - 1) * np.log(x[0]) - x[0] + np.log(x[0]), 1e-5, order=1)
def inside_an_integral(x, sp):
    return sp.quad(lambda t: sp.brentq(lambda z: np.exp(z) - t, -1, 3), 1, x[0])[0]


test_roots = case.as_test()


@pytest.mark.parametrize("engine", SETUPS)
def test_the_third_derivative(engine):
    backend, sp = SETUPS[engine]
    with ad.using(backend):
        third = ad.grad(ad.grad(ad.grad(lambda a: sp.brentq(lambda z: np.exp(z) - a, 0, 3))))
        np.testing.assert_allclose(third(2.0), 2 / 8)


def test_a_large_system_is_solved_without_its_matrix():
    def total(x):
        def residual(z):
            return 4 * z - np.roll(z, 1) + z**3 - x[0]

        return optimize.newton_krylov(residual, np.zeros(6000), f_tol=1e-9).mean()

    np.testing.assert_allclose(gradient(total, [4.0]), 1 / 6)


@pytest.mark.parametrize(
    "solve",
    [
        lambda x: optimize.newton(lambda z: (z - 1) ** 2 - x[0], 2.0, maxiter=200),
        lambda x: optimize.fsolve(lambda z: z**2 - 2 * z + 1 - x[0], 1 + 1e-9)[0],
        lambda x: optimize.brentq(lambda z: z**3 - x[0], -1, 2, maxiter=500),
        lambda x: optimize.fsolve(lambda z: [z[0] + z[1] - x[0]] * 2, [0.0, 0.0])[0],
    ],
    ids=["double", "double, within rounding", "triple", "a line of roots"],
)
def test_a_singular_root_is_an_error(solve):
    with refused("singular"):
        gradient(solve, [0.0])


def test_a_jump_across_zero_is_no_root():
    with refused("equations do not hold"):
        gradient(lambda x: optimize.brentq(lambda z: z / 9 + np.sign(z - x[0]), -1, 2), [0.5])


def test_a_failure_is_an_error():
    with pytest.warns(RuntimeWarning, match="progress"), refused("failed"):
        gradient(lambda x: optimize.fsolve(lambda z: z**2 + x[0], 1.0)[0], [1.0])
    with refused("failed"):
        gradient(lambda x: optimize.brentq(excess, 0, 9, (x[0],), maxiter=2, disp=False), [1.0])


def test_only_the_elements_that_failed_are_refused():
    def roots(x):
        return elementwise.find_root(excess, (0.0, 1.0), args=(x,)).x

    x = np.array([1.0, 50.0])
    assert_close(gradient(lambda x: roots(x)[0], x), differences(lambda x: lambert(x[0]), x), 1e-6)
    with refused("failed"):
        gradient(lambda x: roots(x)[1], x)


def test_a_wrong_residual_is_an_error():
    half = solvers.implicit(lambda z, a: 3 * z - a)(lambda a: a / 2)
    with refused("equations do not hold"):
        ad.grad(half, backend=CACHED)(1.0)
    with refused("2 equations for 1 unknowns"):
        ad.grad(solvers.implicit(lambda z, a: [z - a, z - a])(lambda a: a), backend=CACHED)(1.0)


def test_a_quantile_that_inverts_an_integrated_density():
    class Ramp(stats.rv_continuous):
        def _pdf(self, t, k):
            return k * t ** (k - 1)

    ramp, x = Ramp(a=0, b=1), np.array([0.3, 2.5])
    expected = differences(lambda x: x[0] ** (1 / x[1]), x)
    assert_close(gradient(lambda x: ramp.ppf(x[0], x[1]), x), expected, 1e-5)
