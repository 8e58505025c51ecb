"""scipy.stats: values as SciPy gives them, and derivatives in every argument."""

import numpy as np
import pytest
import scipy.stats

from plait.rules import NoRuleError, rule_for
from plait.rules.scipy import stats
from plait.tracker import Tracker

from ..checks import check_at, gradient

SHAPES = {
    "norm logistic cauchy laplace gumbel_r expon halfnorm halfcauchy rayleigh uniform": (),
    "t skewnorm vonmises gamma chi2 invgamma lognorm weibull_min pareto": (2.5,),
    "truncnorm beta": (0.2, 1.7),
}
CONTINUOUS = {name: shapes for names, shapes in SHAPES.items() for name in names.split()}
DISCRETE = {
    "poisson": (2.5,),
    "bernoulli": (0.3,),
    "geom": (0.3,),
    "binom": (4, 0.3),
    "nbinom": (2.5, 0.3),
    "betabinom": (4, 1.5, 0.7),
}
X = np.array([-1.3, 0.4, 0.9, 1.6, 4.2])
COV = np.array([[2.0, 0.9], [0.3, 1.0]])
POINTS = np.array([[0.3, -1.0], [1.2, 0.4], [0.0, 2.0]])


def test_every_offered_distribution_is_tested():
    others = {"multivariate_normal", "multivariate_t", "dirichlet"}
    assert set(stats.__all__) == {*CONTINUOUS, *DISCRETE, *others}
    assert all(rule_for(getattr(scipy.stats, name).logpdf) for name in {*CONTINUOUS, *others})


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_densities_inside_and_outside_their_support(name):
    distribution = getattr(stats, name)
    check_at(distribution.logpdf, X, *CONTINUOUS[name], 0.1, 1.3)
    check_at(lambda x, scale: distribution.pdf(x, *CONTINUOUS[name], scale=scale), X, 1.3)


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_masses_inside_and_outside_their_support(name):
    check_at(getattr(stats, name).logpmf, np.array([-1, 0, 1, 3, 6]), *DISCRETE[name])
    check_at(getattr(stats, name).pmf, np.array([0, 1, 3]), *DISCRETE[name], loc=1)


@pytest.mark.parametrize("name", ["norm", "logistic"])
@pytest.mark.parametrize("method", ["cdf", "logcdf", "sf", "logsf", "ppf", "isf"])
def test_distribution_functions(name, method):
    check_at(getattr(getattr(stats, name), method), np.array([0.2, 0.7]), 0.1, 1.3)


@pytest.mark.parametrize("name", sorted({*CONTINUOUS, *DISCRETE} - {"betabinom", "truncnorm"}))
def test_every_offered_distribution_has_its_tails_and_quantiles_under_tracker(name):
    family, shapes = getattr(stats, name), {**CONTINUOUS, **DISCRETE}[name]

    def f(x):
        frozen = family(*shapes[:-1], *[shape * x for shape in shapes[-1:]], loc=1)
        point = 2.6 * x if name in ("pareto", "geom") else 1.6 * x
        return frozen.logcdf(point) + frozen.logsf(point) + frozen.ppf(0.4 * x) + frozen.isf(0.4)

    assert gradient(f, 1.0) == pytest.approx((f(1 + 1e-5) - f(1 - 1e-5)) / 2e-5, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("multivariate_normal", (POINTS, np.array([0.1, 0.2]), COV)),
        ("multivariate_normal", (POINTS[0], np.array([0.1, 0.2]), np.array([2.0, 1.0]))),
        ("multivariate_normal", (POINTS[None], [0.1, 0.2], 1.5)),
        ("multivariate_normal", (POINTS, None, COV)),
        ("multivariate_normal", (X, 0.5, 2.0)),
        ("multivariate_t", (POINTS, np.array([0.1, 0.2]), COV, 3.5)),
        ("dirichlet", (np.array([0.2, 0.5]), np.array([1.5, 0.7, 3.0]))),
        ("dirichlet", (np.array([[0.2, 0.1, 0.3], [0.5, 0.6, 0.1]]), np.array([1.5, 0.7, 3.0]))),
    ],
)
def test_multivariate_densities(name, args):
    check_at(getattr(stats, name).logpdf, *args)
    check_at(getattr(stats, name).pdf, *args)


@pytest.mark.parametrize(
    ("method", "args"),
    [
        (stats.norm.logpdf, (X, 0.0, -1.0)),
        (stats.norm.logpdf, (X.astype(np.float32),)),
        (stats.gamma.logpdf, (np.array([0.0, np.nan, 1.0]), np.array([[1.0], [2.0], [-1.0]]))),
        (stats.t.logpdf, (X, np.inf)),
        (stats.truncnorm.logpdf, (np.array([31.0]), 30.0, np.inf)),
        (stats.poisson.logpmf, (np.array([0.0, 0.5, 2.0]), np.array([[0.0], [-1.0], [1.0]]))),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_values_at_the_edges_are_scipys(method, args):
    np.testing.assert_allclose(Tracker().vjp(method, *args)[0], method(*args), strict=True)


def test_a_frozen_distribution_has_gradients_for_its_parameters():
    check_at(lambda x, a, scale: stats.gamma(a, scale=scale).logpdf(x), X, 2.5, 1.3)
    check_at(lambda mean, cov: stats.multivariate_normal(mean, cov).logpdf(POINTS), POINTS[0], COV)


def test_a_frozen_method_takes_its_argument_by_keyword():
    check_at(lambda mu: stats.poisson(mu).logpmf(k=2), 1.5)
    check_at(lambda q, loc: stats.norm(loc, 2.0).ppf(q=q), 0.3, 1.0)
    with pytest.raises(TypeError, match="one argument"):
        stats.norm(1.0).logpdf(0.5, scale=2.0)


def test_the_other_methods_are_scipys_own():
    assert stats.gamma.mean(3.0) == stats.gamma(3.0).mean() == 3.0
    with pytest.raises(NoRuleError, match=r"moment of a frozen scipy\.stats\.gamma"):
        gradient(lambda a: stats.gamma(a).moment(2), 3.0)


def test_a_frozen_distribution_with_a_seed_draws_as_scipys_does():
    ours, theirs = [m.multivariate_normal([0, 1], seed=3) for m in (stats, scipy.stats)]
    np.testing.assert_array_equal([ours.rvs(), ours.rvs()], [theirs.rvs(), theirs.rvs()])
    check_at(ours.logpdf, POINTS)


def test_a_wrong_argument_is_refused():
    with pytest.raises(TypeError, match="x, a, loc, scale"):
        gradient(lambda x: stats.gamma.logpdf(x, 2.0, rate=3.0), 1.0)
