"""The distributions of scipy.stats in machine code, with no call back into Python."""

import numpy as np
import pytest
from scipy import special, stats

from plait import ad
from plait.cached import Cached, Declined, build_rrule
from plait.cached._native import compile_rule
from plait.rules.scipy import stats as stand_ins

from .comparing import (
    GENERAL,
    assert_tiers_agree,
    assert_trees_close,
    is_called_back,
    natively,
    normal,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning", "ignore:The result of .* does not"
)

SHAPES = {
    "norm logistic cauchy laplace gumbel_r expon halfnorm halfcauchy rayleigh uniform": (),
    "t skewnorm vonmises gamma chi2 invgamma lognorm weibull_min pareto fisk poisson": (2.5,),
    "bernoulli geom genextreme genpareto": (0.3,),
    "truncnorm beta": (1.2, 2.7),
    "binom nbinom": (4.0, 0.3),
    "betabinom": (4.0, 1.5, 0.7),
}
EXAMPLES = {name: shapes for names, shapes in SHAPES.items() for name in names.split()}
POINTS = [-1.5, 0.3, 0.9, 2.0, 3.0, 7.0, np.nan]
ON_VECTORS = ["gammaln", "digamma", "betaln", "erf", "erfcx", "erfc", "ndtr", "log_ndtr"]
ONES = np.ones((2, 2))
TAILS = ["cdf", "logcdf", "sf", "logsf"]


def assert_compiled(f, *args):
    assert not is_called_back(f, *args)
    return assert_tiers_agree(f, *args)


def assert_is_scipys(family, name, shapes, *, varies_shapes=True):
    """One number at a time, which is quick to compile. Some shapes and scales are invalid."""
    method, is_continuous = getattr(family, name), isinstance(family, stats.rv_continuous)

    def f(others, x, fixed):
        return method(x, *fixed, *others)

    def arguments(x, sign=1, scale=1.3):
        given, others = [sign * s for s in shapes], (0.1, scale) if is_continuous else (1.0,)
        return ((*given, *others), x, ()) if varies_shapes else (others, x, tuple(given))

    rule = compile_rule(f, arguments(1.0), {}, (0,), False)
    assert "python(" not in rule.source()
    for args in [*map(arguments, POINTS), arguments(2.0, sign=-1), arguments(2.0, scale=-1.0)]:
        value, (gradient,) = rule.value_and_grad(f, args, {})
        np.testing.assert_allclose(value, f(*args), rtol=1e-12, atol=1e-15)
        if np.isfinite(value):
            expected = ad.grad(f, backend=GENERAL)(*args)
            np.testing.assert_allclose(gradient, expected, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("name", EXAMPLES)
def test_log_densities_inside_and_outside_their_support(name):
    family = getattr(stats, name)
    assert_is_scipys(family, "logpdf" if hasattr(family, "pdf") else "logpmf", EXAMPLES[name])


@pytest.mark.parametrize(
    ("name", "methods"),
    [
        ("norm", ["pdf", *TAILS, "ppf"]),
        ("weibull_min", ["logcdf", "logsf", "isf"]),
        ("truncnorm", ["cdf", "logsf"]),
        ("poisson", ["pmf", "cdf", "logsf"]),
    ],
)
def test_other_methods(name, methods):
    for method in methods:
        assert_is_scipys(getattr(stats, name), method, EXAMPLES[name])


def test_a_slope_that_is_measured_is_called_back_only_if_it_is_needed():
    def censored(p):
        return stats.gamma.logsf(np.arange(1, 4), p[0], scale=p[1]).sum()

    assert_is_scipys(stats.gamma, "logsf", (2.5,), varies_shapes=False)
    assert is_called_back(censored, np.array([2.5, 1.3]))
    assert_tiers_agree(censored, np.array([2.5, 1.3]))


def test_arrays_broadcast_and_each_element_has_its_own_support():
    def f(p, x):
        values = stats.gamma.logpdf(x, p[0], loc=0.1, scale=p[1])
        return np.sum(np.where(np.isfinite(values), values, 0)), values

    args = np.array([[2.5, -2.5, 0.5], [1.3, 1.3, 0.0]]), np.float32(POINTS)[:, None]
    (_, values), _ = assert_tiers_agree(f, *args, has_aux=True)
    np.testing.assert_allclose(values, f(*args)[1], rtol=1e-12, strict=True)


@pytest.mark.parametrize("name", ON_VECTORS)
def test_special_functions_on_vectors_keep_their_digits(name):
    function = getattr(special, name)
    x = np.r_[np.arange(0, 30, 0.25), np.geomspace(1e-300, 1e300, 601), np.linspace(0.01, 26, 999)]
    x = np.r_[x, -x, np.inf, -np.inf, np.nan]
    args = [x, np.roll(x, 7)][: function.nin]
    values = natively(lambda p, args: (p, function(*args)), 1.0, args, has_aux=True)[0][1]
    least = 1e-14 if name == "betaln" else 1e-300
    np.testing.assert_allclose(values, function(*args), rtol=3e-13, atol=least)


PRIOR = stats.gamma(2.0, scale=3.0)
CLOUD = stats.multivariate_normal(np.ones(3), np.eye(3) + 0.2)


def frozen_in_every_way(p, counts, given):
    noise = stats.t(df=np.exp(p[0]), loc=p[1], scale=2)
    total = PRIOR.logpdf(np.exp(p)).sum() + given.logpdf(x=p[2]) + CLOUD.logpdf(p)
    for count in counts:
        total += stats.poisson(np.exp(p[1])).logpmf(k=count) + noise.logpdf(count)
    return total + stand_ins.norm(p[0]).logpdf([1, 2.5]).sum() + stats.lomax(2).logsf(p[2] ** 2)


@pytest.mark.parametrize("given", [stats.norm(1, np.float32(2)), stand_ins.laplace(scale=2)])
def test_frozen_distributions(given):
    assert_compiled(frozen_in_every_way, normal(3), np.array([0, 3, 1]), given)


def test_a_frozen_distribution_is_read_at_every_call():
    gradient = ad.grad(lambda x, prior: prior.logpdf(x), backend=Cached(native=True))
    priors = [stats.norm(1.0, 2.0), stats.norm(3.0, 1.0), stats.norm(scale=2.0), stats.expon(1.0)]
    assert [gradient(2.0, prior) for prior in priors] == [-0.25, 1.0, -0.5, -1.0]


def test_a_frozen_distribution_that_is_differentiated_is_declined():
    with pytest.raises(Declined, match="frozen distribution"):
        build_rrule(lambda d: d.logpdf(1.0), stand_ins.norm(0.0, 2.0), native=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda p, x: stats.multivariate_normal.logpdf(x, p[0], p @ p.T).sum(),
        lambda p, x: stats.multivariate_normal(cov=p @ p.T, allow_singular=True).pdf(x[0]),
        lambda p, x: stats.multivariate_normal.logpdf(x[0], p[0, 0], np.exp(p[1, 0])).sum(),
        lambda p, x: stats.multivariate_t.logpdf(x, p[0], p @ p.T, df=np.exp(p[0, 1])).sum(),
        lambda p, x: stats.dirichlet.logpdf(special.softmax(p[0]), np.exp(p[1])),
    ],
)
def test_multivariate_densities(f):
    value, _ = assert_compiled(f, normal(3, 3), normal(5, 3))
    assert value == pytest.approx(f(normal(3, 3), normal(5, 3)))


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda a: stats.beta.logpdf(np.array([0.0, 0.5]), a, 2)[1], 0.5),
        (lambda q: stats.expon.ppf(q), 0.0),
        (lambda v: stats.multivariate_normal(None, v * ONES, True).logpdf(ONES[0]), 2.0),
    ],
)
def test_poles_ends_and_singular_matrices_are_left_to_the_general_tier(f, x):
    rule = build_rrule(f, x, native=True)
    assert_trees_close(rule.value_and_grad(x), ad.value_and_grad(f, backend=GENERAL)(x))
    assert rule.tier == "general"


def test_a_point_at_the_start_of_the_support_does_not_move_with_the_scale():
    def f(scale):
        return stats.chi2.pdf(np.array([0.0, 1.0]), 3, scale=scale).sum()

    assert np.isfinite(assert_compiled(f, 2.0)[1])
