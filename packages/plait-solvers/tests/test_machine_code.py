"""The solvers' native forms. An ODE takes seconds to compile, so each program serves many cases."""

import numpy as np
import pytest
from scipy import optimize, special
from scipy.integrate import odeint, quad, solve_ivp

from plait import ad
from plait.cached import Cached, Declined, build_rrule

from .checks import assert_close, differences, refused

NATIVE = Cached(native=True)
KNOTS = np.arange(4.0)


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path_factory.getbasetemp()))


def model(x, kind, start, span, rtol):
    def rate(t, y):
        if kind == 0:
            return x[0] - x[1] * y
        if kind == 1:
            return -(x[0] if t < 1 else x[1]) * y
        if kind == 2:
            return x[min(int(t), 2)] - y
        if kind == 3:
            return -y * (0.2 + 0.05 * np.tanh(300 * (t - x[0])))
        if kind == 4:
            return -y * np.interp(t, KNOTS, np.append(x, 0))
        if kind == 5:
            return x[0] * np.sin(40 * t) + x[1] + 0 * y
        return -(x[0] if t < x[1] else 0.1) * y

    times = np.linspace(span[0], span[1] + x[2] * (span[1] < 0), 4)
    found = solve_ivp(rate, (span[0], times[-1]), [start], t_eval=times, rtol=rtol)
    return found.y[0, -1], found


MODELS = {
    "at rest": (0, [2, 1, 0], 2, (0, 30), 1e-3, lambda x: relaxed(x, 30)),
    "backward": (0, [1, 0.5, 0.3], 2, (0, -2), 1e-6, lambda x: relaxed(x, x[2] - 2)),
    "rather stiff": (0, [3000, 1000, 0], 2, (0, 1), 1e-6, lambda x: x[0] / x[1]),
    "a switch": (1, [0.7, 0.1, 0], 1, (0, 3), 1e-6, lambda x: np.exp(-x[0] - 2 * x[1])),
    "zero controls": (2, [0, 0, 0], 0, (0, 3), 1e-3, lambda x: x @ np.diff(np.exp(KNOTS - 3))),
    "a steep switch": (3, [7.7, 0, 0], 1, (0, 20), 1e-3, lambda x: np.exp(0.1 * x[0] - 5)),
    "a table": (4, [0.2, 0.9, 0.4], 1, (0, 3), 1e-6, lambda x: np.exp(x[0] / 2 - x.sum())),
    "a faint ripple": (5, [1e-9, 1, 0], 0, (0, 3), 1e-6, None),
}


def relaxed(x, t):
    return x[0] / x[1] + (2 - x[0] / x[1]) * np.exp(-x[1] * t)


@pytest.fixture(scope="module")
def rule():
    given = np.ones(3), 0, 1.0, np.ones(2), 1e-3
    return build_rrule(model, *given, has_aux=True, native=True)


@pytest.mark.parametrize("name", MODELS)
def test_solve_ivp_gives_scipys_result_and_the_derivative_of_the_solution(rule, name):
    kind, x, start, span, rtol, exact = MODELS[name]
    x, rest = np.array(x, float), (kind, float(start), np.array(span, float), rtol)
    (_, found), slopes = rule.value_and_grad(x, *rest)
    assert rule.tier == "native"
    expected = model(x, *rest)[1]
    assert type(found) is type(expected)
    np.testing.assert_allclose(found.pop("y"), expected.pop("y"), rtol=1e-9)
    np.testing.assert_equal(dict(found), dict(expected))
    wanted = [np.sin(60) ** 2 / 20, 3, 0] if exact is None else differences(exact, x)
    assert_close(slopes, wanted, max(2 * rtol, 1e-4))


def test_a_jump_that_moves_is_still_an_error(rule):
    with refused("jumps near t = "):
        rule.value_and_grad(np.array([0.7, 1.0, 0]), 6, 1.0, np.array([0.0, 3]), 1e-3)


def test_a_stiff_problem_is_handed_over(rule):
    x = np.array([2e9, 1e9, 0])
    _, slopes = rule.value_and_grad(x, 0, 2.0, np.array([0.0, 1]), 1e-3)
    assert rule.tier == "general"
    np.testing.assert_allclose(slopes[:2], [1e-9, -2e-9], rtol=1e-3)


def test_odeint_moves_to_machine_code_and_has_a_pullback():
    times = np.array([0.0, 0.4, 1.1, 2.0])

    def reactions(y, t, first, second):
        return [-first * y[0], first * y[0] - second * y[1]]

    def product(x):
        return odeint(reactions, [x[2], 0], times, args=(x[0], x[1]))[:, 1]

    def exact(x):
        return x[2] * x[0] / (x[1] - x[0]) * (np.exp(-x[0] * times) - np.exp(-x[1] * times))

    x = np.array([2, 0.5, 3])
    value, pullback = ad.vjp(product, x, backend=NATIVE)
    np.testing.assert_allclose(value, product(x), rtol=1e-12)
    assert_close(pullback(times)[0], times @ differences(exact, x), 1e-6)


def excess(w, c):
    return w * np.exp(w) - c


def rise(w, c):
    return (1 + w) * np.exp(w)


def every_root(c):
    starts = {"args": c, "x0": 1.0, "fprime": rise}
    reports = [
        *[optimize.root_scalar(excess, c, method, (-0.9, 3)) for method in ("brenth", "ridder")],
        optimize.brentq(excess, -0.9, 3, (c,), full_output=True)[1],
        optimize.bisect(lambda w: excess(w, c), -0.9, 3, xtol=1e-6, full_output=True)[1],
        optimize.newton(excess, 1, args=(c,), full_output=True)[1],
        optimize.root_scalar(excess, c, x0=1.0),
        optimize.root_scalar(lambda w: (excess(w, c), rise(w, c)), x0=1.0, fprime=True),
        optimize.root_scalar(excess, **starts, fprime2=lambda w, c: (2 + w) * np.exp(w)),
    ]
    return sum([report.root for report in reports]), reports


@pytest.mark.parametrize("c", [-0.3, 0.0, 2.0, 40.0])
def test_root_finders_take_scipys_steps(c):
    (_, found), slope = ad.value_and_grad(every_root, has_aux=True, backend=NATIVE)(c)
    for report, expected in zip(found, every_root(c)[1], strict=True):
        assert (type(report), type(report.root)) == (type(expected), type(expected.root))
        assert report.pop("root") == pytest.approx(expected.pop("root"), abs=1e-12)
        assert c == 0 or report == expected  # At zero, the last steps are all rounding.
    np.testing.assert_allclose(slope, len(found) / rise(special.lambertw(c).real, c), rtol=1e-9)


def several_roots(c):
    each = optimize.newton(excess, np.ones(2), args=(c,)) + optimize.newton(excess, c, rise, (c,))
    chained = optimize.fsolve(lambda w: [excess(w[0], c[0]), w[1] - w[0] * c[1]], [1.0, 1.0])
    return each.sum() + chained[1]


def test_several_equations_at_once():
    def exact(c):
        w = special.lambertw(c).real
        return 2 * w.sum() + w[0] * c[1]

    c = np.array([0.5, 2.0])
    rule = build_rrule(several_roots, c, native=True)
    value, slopes = rule.value_and_grad(c)
    assert rule.tier == "native"
    np.testing.assert_allclose(value, several_roots(c), rtol=1e-14)
    assert_close(slopes, differences(exact, c), 1e-8)


def moment(x, end):
    return quad(lambda t: (t + x[2]) ** x[0] * np.exp(-x[1] * t), 0, end * x[3])[0]


@pytest.mark.parametrize("end", [2.0, np.inf])
def test_quad(end):
    x = np.array([2, 1.5, 0.3, 1])
    rule = build_rrule(moment, x, end, native=True)
    value, slopes = rule.value_and_grad(x, end)
    assert rule.tier == "native"
    np.testing.assert_allclose(value, moment(x, end), rtol=1e-13)
    assert_close(slopes, differences(lambda x: moment(x, end), x), 1e-5)


def test_an_integral_whose_derivative_diverges_is_still_an_error():
    with refused("did not converge"):
        ad.grad(moment, backend=NATIVE)(np.array([-0.5, 1, 0, 1]), 1.0)


def reused(x):
    rates = x.copy()
    found = solve_ivp(lambda t, y: -rates[0] * y, (0, 1), [1.0], dense_output=True)
    rates *= 2
    return found.sol(0.5)[0]


def test_a_write_to_what_dense_output_needs_is_declined():
    with pytest.raises(Declined, match="may still need it"):
        build_rrule(reused, np.ones(1), native=True)


def cube_root(c, high):
    return optimize.brentq(lambda z: z**3 - c, -1, high, maxiter=500)


def test_a_root_finder_fails_as_it_does_in_python():
    with refused("singular"):
        ad.grad(cube_root, backend=NATIVE)(0.0, 2.0)
    with pytest.raises(ValueError, match="different signs"):
        ad.grad(cube_root, backend=NATIVE)(27.0, 2.0)


def counting(c):
    calls = []
    return optimize.brentq(lambda z: calls.append(z) or z - c, 0, 1) * len(calls)


def printing(c):
    return optimize.brentq(lambda z: print(z) or z - c, 0, 1)


def writing(c):
    last = np.zeros(1)
    return optimize.brentq(lambda z: np.subtract(z, c, out=last)[0], 0, 1) + last[0]


@pytest.mark.parametrize("f", [counting, printing, writing])
def test_a_function_with_side_effects_is_left_to_the_general_tier(f):
    with pytest.raises(Declined, match="side effect"):
        build_rrule(f, 0.5, native=True)


def test_a_gradient_of_an_integrals_gradient_is_declined():
    def slope(w):
        return ad.grad(lambda x: quad(lambda t: x * np.sin(t * w), 0, 1)[0])(1.0)

    assert_close(ad.grad(slope, backend=Cached(native=False))(np.pi), -2 / np.pi**2, 1e-7)
    with pytest.raises(Declined, match="second derivative"):
        ad.grad(slope, backend=NATIVE)(np.pi)
