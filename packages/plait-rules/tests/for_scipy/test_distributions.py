"""Every distribution of scipy.stats under Cached, at the values that SciPy treats specially."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete

from plait.cached import Cached
from plait.rules import NoRuleError, check_rrule

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ENGINE = Cached(native=False)
REFUSED = ["irwinhall", "ksone", "kstwo", "levy_stable", "poisson_binom", "studentized_range"]
EXAMPLES = {
    name: shapes
    for name, shapes in [*distcont, *distdiscrete]
    if isinstance(name, str) and name not in REFUSED
}
COMMON = """
    beta cauchy chi2 expon f fisk gamma genextreme genpareto gumbel_r halfcauchy halfnorm invgamma
    laplace logistic lognorm norm pareto rayleigh skewnorm t truncnorm uniform weibull_min
"""
SPECIAL = [0, 1, 2, -1, 0.5]
LEFT_OUT = {
    "dpareto_lognorm": ["logsf"],
    "genhyperbolic": ["cdf", "logsf"],
    "geninvgauss": ["cdf", "logsf"],
    "nchypergeom_wallenius": ["pmf", "cdf", "logsf"],  # SciPy's values jump at odds of 1.
    "norminvgauss": ["cdf"],  # It is an integral.
    "ncf": ["cdf", "logsf", "ppf"],  # SciPy's upper tail is wrong at nc = 0.
}
DATA = np.array([0.5, 2.0, 1.3, 4.0])


def gradient(f, x):
    return ENGINE.vjp(f, x)[1](1.0)[0]


def slope_by_differences(f, args, at):
    """Give slopes, and where they are sure: each side on which ``f`` is defined agrees on them."""
    slopes = []
    for step in (2e-4, -2e-4, 1e-4, -1e-4):
        h = step * np.where(args[at] == 0, 1, np.abs(args[at]))
        y = [f(*args[:at], args[at] + k * h, *args[at + 1 :]) for k in range(4)]
        slopes.append((18 * y[1] - 11 * y[0] - 9 * y[2] + 2 * y[3]) / (6 * h))
    low, high = np.fmin.reduce(slopes), np.fmax.reduce(slopes)
    return low, np.isfinite(low) & np.isclose(low, high, rtol=1e-6, atol=1e-8)


def methods_of(family):
    if isinstance(family, stats.rv_discrete):
        return ["pmf", "cdf", "logsf"]
    # What SciPy finds with a solver is left to the tests of solvers. Its logsf needs the median.
    if type(family)._cdf is stats.rv_continuous._cdf:
        return ["logpdf"]
    if type(family)._ppf is stats.rv_continuous._ppf:
        return ["logpdf", "cdf"]
    return ["logpdf", "cdf", "logsf", "ppf"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_slopes_at_ordinary_and_special_shapes(name):
    family, usual = getattr(stats, name), EXAMPLES[name]
    is_continuous = isinstance(family, stats.rv_continuous)
    free = [at for at, shape in enumerate(family._shape_info()) if not shape.integrality]
    rows = [usual, *[(*usual[:at], x, *usual[at + 1 :]) for at in free for x in SPECIAL]]
    rows = [row for row in rows if not np.isnan(family.support(*row)[0])]
    varied = [0] * is_continuous + [at + 1 for at in free]

    for method in methods_of(family):
        if method in LEFT_OUT.get(name, []) or not varied:
            continue
        f = getattr(family, method)
        points = [0.1, 0.5, 0.8] if method == "ppf" else [-0.7, 0, 0.3, 1, 2]
        args = [*np.array([(x, *row) for row in rows for x in points], float).T]
        if method != "ppf" and is_continuous:  # An end of the support is a kink.
            low, high = family.support(*args[1:])
            is_inside = (low < args[0]) & (args[0] < high)
            if name == "pearson3":  # SciPy does not report its support.
                is_inside &= args[0] * args[1] > -2
            args = [x[is_inside] for x in args]
        expected = f(*args)

        def of_varied(*values, f=f, args=args):
            given = dict(zip(varied, values, strict=True))
            return f(*[given.get(at, x) for at, x in enumerate(args)])

        found, pullback = ENGINE.vjp(of_varied, *[args[at] for at in varied])
        is_finite = np.isfinite(expected)
        np.testing.assert_allclose(found[is_finite], expected[is_finite], rtol=1e-9, atol=1e-13)
        for at, slope in zip(varied, pullback(1.0 * is_finite), strict=True):
            wanted, is_sure = slope_by_differences(f, args, at)
            slope = np.zeros_like(wanted) if slope is None else slope
            assert is_sure.any()
            np.testing.assert_allclose(
                slope[is_sure], wanted[is_sure], rtol=1e-5, atol=1e-7, err_msg=f"{method}, {at}"
            )


@pytest.mark.parametrize("name", COMMON.split())
def test_common_distributions_in_every_parameter(name):
    family, points = getattr(stats, name), np.array([0.3, 0.8])
    parameters = np.array([*EXAMPLES[name], 0.1, 1.3])
    for method in ("logpdf", "cdf", "logcdf", "logsf", "ppf"):
        x = points if method == "ppf" else family.ppf(points, *parameters)

        def f(p, method=method, x=x):
            return np.sum(getattr(family, method)(x, *p))

        steps = 1e-5 * np.eye(len(parameters))
        expected = [(f(parameters + step) - f(parameters - step)) / 2e-5 for step in steps]
        np.testing.assert_allclose(gradient(f, parameters), expected, 1e-6, 1e-7, err_msg=method)


@pytest.mark.parametrize(
    ("f", "x", "first", "second"),
    [
        (lambda p: stats.binom.pmf(1, 5, p), 0.0, 5, -40),
        (lambda p: stats.binom.pmf(5, 5, p), 1.0, 5, 20),
        (lambda p: stats.binom(5, p).cdf(0), 0.0, -5, 20),
        (lambda p: stats.geom.cdf(1, p), 1.0, 1, 0),
        (lambda mu: stats.poisson.pmf(1, mu), 0.0, 1, -2),
        (lambda mu: stats.poisson.sf(1, mu), 0.0, 0, 1),
        (lambda p: stats.multinomial.pmf([1, 2], 3, [p, 1 - p]), 0.0, 3, -12),
        (lambda kappa: stats.vonmises.logpdf(0.5, kappa), 0.0, math.cos(0.5), -0.5),
        (stats.vonmises.entropy, 0.0, 0, -0.5),
        (lambda d: stats.trapezoid.mean(0.0, d), 1.0, 1 / 4, 1 / 12),
        (lambda x: stats.trapezoid.logpdf(x, 0, 0), 0.0, -1, -1),
        (lambda x: stats.trapezoid.logpdf(x, 1, 1), 1.0, 1, -1),
        (lambda d: stats.trapezoid.logpdf(0.0, 0, d), 0.0, -1, 1),
        (lambda c: stats.trapezoid.logpdf(0.3, c, c), 0.0, 1, 1),
        (lambda q: stats.genextreme.ppf(q, 3.0), 1.0, 0, 0),
        (lambda q: stats.genextreme.isf(q, 3.0), 0.0, 0, 0),
        (stats.expon.ppf, 0.0, 1, 1),
        (stats.uniform(1, 3).isf, 0.0, -3, 0),
        (lambda df: stats.t.logpdf(1.0, df), 1e12, 0.5e-24, -1e-36),
        (lambda n: stats.nbinom.logpmf(1, n, 0.5) + n * math.log(2), 1e4, 1e-4, -1e-8),
        (stats.cauchy.logpdf, 1e200, -2e-200, 0),
        (lambda c: stats.genlogistic.cdf(-800, c), 2.0, 0, 0),
    ],
)
def test_ends_of_ranges_and_tails_to_second_order(f, x, first, second):
    found = gradient(f, x), gradient(lambda x: gradient(f, x), x) or 0
    for got, expected in zip(found, (first, second), strict=True):
        assert got == pytest.approx(expected, rel=1e-9, abs=1e-14 * (expected == 0))


GRID = np.arange(4.0)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda p: stats.genextreme(p[0], p[1]).sf(DATA), [0, 0.5]),
        (lambda p: stats.genextreme.nnlf(p, DATA) + stats.genextreme.mean(p[0]), [0, 0.5, 1.2]),
        (lambda p: stats.genpareto.logpdf(DATA, p[0], scale=p[1]), [0, 1.5]),
        (lambda p: stats.kappa4.logpdf(DATA, p[0], p[1]), [0, 0]),
        (lambda p: stats.pearson3.logpdf(DATA, p[0]) + stats.pearson3.ppf(0.9, p[0]), [0]),
        (lambda p: stats.genlogistic.logpdf(p[0], p[1]) + stats.gennorm.pdf(p[0], 2), [0, 2]),
        (lambda p: stats.yeojohnson(DATA - 1, p[0]) + stats.yeojohnson(DATA - 1, p[1]), [0, 2]),
        (lambda p: stats.boxcox_llf(p[0], DATA + p[1]) + stats.boxcox_llf(p[1], DATA), [0, 1]),
        (lambda p: stats.gamma.logsf([1, 4, 30], p[0], scale=p[1]), [2.2, 1.5]),
        (lambda p: stats.gamma.pdf(GRID, p[0], scale=p[1]), [1.5, 0.8]),
        (lambda p: stats.weibull_min.pdf(GRID, p[0], scale=p[1]), [1.5, 0.8]),
        (lambda p: stats.t.cdf([-np.inf, 0, 1, np.inf], p[0], scale=p[1]), [3, 0.8]),
        (lambda p: stats.exponnorm.logsf(DATA, p[0]), [1.5]),
        (lambda p: stats.pmean(DATA, float(p[0])), [0.5]),
    ],
)
def test_programs_to_second_order(f, x):
    check_rrule(f, np.array(x, float), vjp=ENGINE.vjp)


def test_a_frozen_distribution_is_told_from_another_of_its_class():
    frozen = stats.vonmises_line(2.0)  # It is zero beyond pi, where vonmises is periodic.
    assert ENGINE.vjp(frozen.pdf, 4.0)[0] == 0


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda p: stats.pmean(DATA, p), 0.0),
        (lambda power: stats.power_divergence(DATA, lambda_=power)[0], 1.0),
        (lambda alpha: stats.levy_stable.pdf(1.0, alpha, 0), 2.0),
    ],
)
def test_a_special_case_with_no_rule_is_an_error(f, x):
    with pytest.raises(NoRuleError, match=r"test_distributions\.py"):
        gradient(f, x)
