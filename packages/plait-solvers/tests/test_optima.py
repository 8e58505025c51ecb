import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from plait import ad

from .checks import CACHED, Table, assert_close, differences, gradient, refused

case = Table()
TIMES = np.linspace(0, 2, 6)
DESIGN = np.vander(TIMES, 2)
NOISY = [0.1, 0.9, 1.1, 2.2, 2.4, 3.3]
SIGMA = np.linspace(1, 2, 6)


def bowl(z, x):
    return np.exp(z[0]) - x[0] * z[0] + (z[1] - x[1] * z[0]) ** 2


def bottom(x):
    return (1 + x[1]) * np.log(x[0])


@case(
    [2, 1.5], bottom, 1e-5, over=("BFGS", "Nelder-Mead", "Powell", "CG", "L-BFGS-B", "TNC", "SLSQP")
)
def unconstrained(x, sp, method):
    return sp.minimize(bowl, [1.0, 1.0], args=(x,), method=method).x.sum()


@case([1, 1.5], bottom)
def started_at_a_minimum_at_zero(x, sp):
    return sp.minimize(bowl, [0.0, 0.0], args=(x,)).x.sum()


@case([2, 1.5], lambda x: x[0] - x[0] * np.log(x[0]), 1e-5)
def the_least_value(x, sp):
    return sp.minimize(bowl, [1.0, 1.0], args=(x,)).fun


@case([2, 1.5], bottom, 1e-5, order=1)
def with_a_gradient_from_plait(x, sp):
    return sp.minimize(ad.value_and_grad(bowl), [1.0, 1.0], args=(x,), jac=True).x.sum()


@case([2], lambda x: 2 * np.sqrt(x[0]), 1e-4, order=1)
def the_least_value_along_a_valley(x, sp):
    return sp.minimize(lambda z: z[0] * z[1] + x[0] / (z[0] * z[1]), [1.0, 2.0]).fun


@case([2, 1.5], bottom, 1e-5, order=1, over=("fmin", "fmin_bfgs", "fmin_cg", "fmin_powell"))
def by_an_older_name(x, sp, name):
    return getattr(sp, name)(bowl, [1.0, 1.0], args=(x,), disp=False).sum()


@case([2, 1.5, 0.4], lambda x: x[2] * (1 + x[1]), 1e-5, over=("L-BFGS-B", "trust-constr", "Powell"))
def at_a_bound(x, sp, method):
    bounds = [(None, x[2]), (-5, 5)]
    return sp.minimize(bowl, [0.0, 0.0], args=(x,), bounds=bounds, method=method).x.sum()


@case([2, 1.5, 0.4], lambda x: x[2] * (1 + x[1]), 1e-5, order=1)
def at_a_bound_by_an_older_name(x, sp):
    bounds = [(None, x[2]), (None, None)]
    return sp.fmin_l_bfgs_b(bowl, [0.0, 0.0], args=(x,), bounds=bounds, approx_grad=True)[0].sum()


@case([1e-5], lambda x: 1e5 * x[0], order=1)
def close_to_a_bound_that_does_not_bind(x, sp):
    return (
        1e5
        * sp.minimize(
            lambda z: (1e5 * (z[0] - x[0])) ** 2, [1e-5], bounds=[(0, 1)], method="Powell"
        ).x[0]
    )


def on_circle(x):
    return x[2] * x[0] / np.hypot(x[0], x[1]) - x[2] * np.hypot(x[0], x[1])


@case([1, 2, 1.5], on_circle, 1e-4, over=("eq", "ineq", "trust-constr", "COBYLA"))
def on_a_circle(x, sp, kind):
    limit = {
        "type": "eq" if kind == "eq" else "ineq",
        "fun": lambda z, r: r**2 - z @ z,
        "args": (x[2],),
    }
    method = "SLSQP" if kind.endswith("eq") else kind
    if kind == "trust-constr":
        limit = optimize.NonlinearConstraint(lambda z: z @ z, -np.inf, x[2] ** 2)
    slack = {"type": "ineq", "fun": lambda z: 9 - z}
    found = sp.minimize(lambda z: -x[:2] @ z, [0.5, 1.0], method=method, constraints=[limit, slack])
    return found.x[0] + found.fun


@case([1, 3, 2], lambda x: x[2] * x[1] / (x[0] + x[1]), 1e-5, order=1, tracker=False)
def in_a_portfolio_that_leaves_one_asset_out(x, sp):
    found = sp.minimize(
        lambda w: x[:2] @ w[:2] ** 2 + 50 * w[2],
        np.ones(3) / 3,
        bounds=optimize.Bounds(0, 5),
        constraints=optimize.LinearConstraint(np.ones(3), x[2], x[2]),
    )
    return found.x[0] + found.x[2]


@case([1, 3], lambda x: x[0], order=1, tracker=False)
def at_a_corner_where_too_many_constraints_meet(x, sp):
    total = {"type": "eq", "fun": lambda w: w.sum() - 1}
    found = sp.minimize(lambda w: x @ w, [0.5, 0.5], bounds=[(0, 1)] * 2, constraints=total)
    return found.x @ x


@case(
    [2, 3],
    lambda x: np.sqrt(x[1] / x[0]) + 2 * np.sqrt(x[0] * x[1]),
    1e-5,
    over=("bounded", "brent", "golden"),
)
def of_one_variable(x, sp, method):
    start = {"bounds": (0.1, 10)} if method == "bounded" else {"bracket": (0.5, 1, 4)}
    found = sp.minimize_scalar(lambda q: x[0] * q + x[1] / q, method=method, **start)
    return found.x + found.fun


@case([2, 0.7], lambda x: x[1], order=1)
def of_one_variable_at_its_bound(x, sp):
    return sp.fminbound(lambda q: (q - x[0]) ** 2, 0, x[1])


@case([2, 3], lambda x: np.sum(3 * np.sqrt(x)), 1e-5)
def elementwise_minima(x, sp):
    found = sp.find_minimum(lambda q, c: q + c / q, (0.5, 1.5, 9.0), args=(x,))
    return np.sum(found.x + found.f_x)


def line(y, sigma=1.0):
    """The coefficients, the residuals and the covariance of a weighted straight line."""
    design, y = DESIGN / np.reshape(sigma, (-1, 1)), y / sigma
    p = np.linalg.lstsq(design, y)[0]
    misfit = design @ p - y
    return p, misfit, np.linalg.inv(design.T @ design) * (misfit @ misfit) / 4


def log_slope(y):
    p, misfit, _ = line(y)
    return np.log(p[0]) + misfit @ misfit / 2 + misfit[1] + p[0] * TIMES[2]


@case(NOISY, log_slope, 1e-5, over=("trf", "lm", "dogbox"))
def least_squares_with_residuals_left(y, sp, method):
    found = sp.least_squares(lambda p: np.exp(p[0]) * TIMES + p[1] - y, [0.0, 0.0], method=method)
    return found.x[0] + found.cost + found.fun[1] + found.jac[2, 0]


@case([0, 0.5, 1, 9, 1.5], lambda x: (x[0] + x[1] + x[2] + x[4]) / 3, 1e-5, order=1)
def with_a_robust_loss(x, sp):
    return sp.least_squares(lambda m: m - x[:4], [1.0], loss="huber", f_scale=x[4]).x[0]


@case(
    [*NOISY, 1.2],
    lambda x: np.mean(x[:6] - x[6] * TIMES),
    1e-5,
    order=1,
    over=("least_squares", "lsq_linear"),
)
def least_squares_at_a_bound(x, sp, name):
    problem = (DESIGN, x[:6]) if name == "lsq_linear" else (lambda p: DESIGN @ p - x[:6], [0, 0])
    return getattr(sp, name)(*problem, bounds=([-9, -9], [x[6], 9])).x[1]


@case(
    NOISY,
    lambda y: line(y, SIGMA)[0][0] + np.sqrt(line(y, SIGMA)[2][0, 0]),
    1e-5,
    over=("vector", "matrix"),
)
def curve_fit_with_its_standard_error(y, sp, form):
    sigma = SIGMA if form == "vector" else np.diag(SIGMA**2)
    p, covariance = sp.curve_fit(lambda t, a, b: a * t + b, TIMES, y, sigma=sigma)
    return p[0] + np.sqrt(covariance[0, 0])


@case([2, 0.5], lambda x: line(np.array(NOISY))[0][0] / (x[0] * x[1]), 1e-5, order=1)
def curve_fit_in_its_model_and_times_with_gaps(x, sp):
    t, y = x[0] * np.append(TIMES, 3), [*NOISY, np.nan]
    return sp.curve_fit(lambda t, a, b: x[1] * a * t + b, t, y, nan_policy="omit")[0][0]


@case(NOISY, lambda y: line(y)[0][0], 1e-5, order=1)
def by_leastsq(y, sp):
    return sp.leastsq(lambda p, y: DESIGN @ p - y, [0.0, 0.0], args=y)[0][0]


@case(
    np.array(NOISY) - 1,
    lambda y: (k := TIMES @ y / (TIMES @ TIMES)) + np.linalg.norm(k * TIMES - y),
)
def not_negative(y, sp):
    p, norm = sp.nnls(DESIGN, y)
    return p.sum() + norm


@case([2, 0.5], lambda x: x[0] * x[1], 1e-5, order=1)
def with_its_arguments_in_a_list(x, sp):
    return sp.fminbound(lambda z, a, b: (z - a * b) ** 2, 0, 9, args=[x[0], x[1]])


@case(NOISY, lambda y: line(y)[0][0], 1e-5, order=1, tracker=False, over=("nnls", "curve_fit"))
def with_constant_data_in_pandas(y, sp, name):
    if name == "nnls":
        return sp.nnls(pd.DataFrame(DESIGN), y)[0][0]
    return sp.curve_fit(lambda t, a, b: a * np.asarray(t) + b, pd.Series(TIMES), y)[0][0]


@case(NOISY, lambda y: line(y)[0][0], 1e-5, order=1, tracker=False, over=("data", "closure"))
def with_a_table_that_needs_a_gradient(y, sp, name):
    table = pd.DataFrame({"t": TIMES, "y": y, "note": "checked"})
    if name == "data":
        return sp.curve_fit(lambda t, a, b: a * t + b, table.t, table.y)[0][0]
    return sp.least_squares(lambda p: p[0] * table.t + p[1] - table.y, [1.0, 1.0]).x[0]


test_optima = case.as_test()


def test_a_column_may_change_after_the_fit():
    def slope(x):
        column = pd.Series(NOISY)
        found = optimize.curve_fit(lambda t, a, b: a / x[0] * t + b, TIMES, column)[0][0]
        column.iloc[:] = 1.01 * np.array(NOISY)
        return found

    np.testing.assert_allclose(gradient(slope, [2.0]), line(np.array(NOISY))[0][0], 1e-6)


def test_the_fit_of_a_distribution_by_a_general_minimiser():
    def tight(f, start, args, disp):
        return optimize.fmin(f, start, args, xtol=1e-10, ftol=1e-14, disp=disp)

    data = np.array([-1.2, 0.3, 0.9, 1.4, 2.2, 3.1, 7.5])
    expected = differences(lambda x: sum(stats.t.fit(x, fdf=3, optimizer=tight)), data, 1e-2)
    assert_close(gradient(lambda x: sum(stats.t.fit(x, fdf=3)), data), expected, 1e-3)


@pytest.mark.parametrize("family", [stats.gamma, stats.weibull_min])
def test_a_fit_with_a_fixed_location(family):
    data = np.array([0.3, 0.9, 1.4, 2.2, 3.1])
    # The scale is in proportion to the data, and the shape does not depend on their unit.
    np.testing.assert_allclose(
        gradient(lambda x: family.fit(x, floc=0)[0], data) @ data, 0, atol=1e-4
    )
    scale = family.fit(data, floc=0)[2]
    np.testing.assert_allclose(
        gradient(lambda x: family.fit(x, floc=0)[2], data) @ data, scale, 1e-3
    )


@pytest.mark.parametrize(
    ("family", "data"),
    [
        (stats.lognorm, [0.3, 0.35, 0.6, 1.4, 4.2, 19.0]),
        (stats.powerlaw, [0.3, 0.35, 0.6, 1.4, 4.2, 19.0]),
        (stats.lognorm, [1.1, 1.1, *np.linspace(1.4, 2.6, 25) ** 2]),
    ],
    ids=["collapsed", "power law", "tied and not collapsed"],
)
def test_a_fit_whose_location_may_touch_the_smallest_observation(family, data):
    def total(x):
        return np.array([1.0, 0.3, 0.7]) @ np.array(family.fit(x))

    data = np.array(data)
    assert_close(gradient(total, data), differences(total, data, 1e-5), 1e-4)


def test_one_of_many_minima_is_an_error():
    with refused("singular"):
        gradient(lambda x: optimize.minimize(lambda z: (z.sum() - x[0]) ** 2, [0, 1]).x[0], [2.0])


@pytest.mark.parametrize("field", ["x", "fun"])
def test_a_minimum_at_a_kink_is_an_error(field):
    with refused("equations do not hold"):
        gradient(
            lambda x: optimize.minimize_scalar(lambda z: abs(z - x[0]) + z**2 / 9)[field], [1.0]
        )


def test_a_kink_is_found_between_steep_walls():
    def cost(z, x):
        return 1e3 * (z[0] - z[1]) ** 2 + abs(z[0] - x[0]) + z[1] ** 2 / 9

    with refused("equations do not hold"):
        gradient(lambda x: optimize.minimize(cost, [1.2, 1.2], (x,), "Nelder-Mead").fun, [1.0])


def test_a_kink_is_found_beside_a_large_unknown():
    def lasso(z, x):
        return (z[0] - 1e4 - z[1]) ** 2 + (z[1] - x[0]) ** 2 + 3 * abs(z[1])

    with refused("equations do not hold"):
        gradient(lambda x: optimize.minimize(lasso, [1e4, 0], (x,), "Nelder-Mead").x[1], [1.0])


def test_bounds_that_can_be_read_only_once_are_an_error():
    with refused(r"list\(bounds\)"):
        gradient(lambda x: optimize.minimize(bowl, [0, 0], (x,), bounds=iter([(0, 1)])).fun, [2, 1])


def test_a_failure_is_an_error():
    with refused("failed.*Maximum number of iterations"):
        gradient(
            lambda x: optimize.minimize(bowl, [5, 5], (x,), options={"maxiter": 1}).fun, [2, 1]
        )


def test_a_by_product_is_an_error_and_a_count_is_a_constant():
    def solve(x):
        return optimize.minimize(bowl, [1.0, 1.0], (x,))

    with refused("hess_inv as a by-product"):
        gradient(lambda x: solve(x).hess_inv[0, 0], [2, 1])
    x = np.array([2.0, 1.0])
    slope = ad.grad(lambda x: solve(x).nit * x[1], backend=CACHED)(x)
    np.testing.assert_array_equal(slope, [0, solve(x).nit])
