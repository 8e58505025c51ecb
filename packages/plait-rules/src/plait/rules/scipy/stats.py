"""The distributions of `scipy.stats` whose densities have rules, in every argument.

Each has ``logpdf`` and ``pdf``, or ``logpmf`` and ``pmf``. `norm` and `logistic` also have ``cdf``,
``logcdf``, ``sf``, ``logsf``, ``ppf`` and ``isf``. All may be frozen, as in SciPy.

>>> float(norm(loc=1.0, scale=2.0).cdf(1.0))
0.5
"""

from ._densities import (
    bernoulli,
    beta,
    betabinom,
    binom,
    cauchy,
    chi2,
    expon,
    gamma,
    geom,
    gumbel_r,
    halfcauchy,
    halfnorm,
    invgamma,
    laplace,
    logistic,
    lognorm,
    nbinom,
    norm,
    pareto,
    poisson,
    rayleigh,
    skewnorm,
    t,
    truncnorm,
    uniform,
    vonmises,
    weibull_min,
)
from ._multivariate import dirichlet, multivariate_normal, multivariate_t

__all__ = [
    "bernoulli",
    "beta",
    "betabinom",
    "binom",
    "cauchy",
    "chi2",
    "dirichlet",
    "expon",
    "gamma",
    "geom",
    "gumbel_r",
    "halfcauchy",
    "halfnorm",
    "invgamma",
    "laplace",
    "logistic",
    "lognorm",
    "multivariate_normal",
    "multivariate_t",
    "nbinom",
    "norm",
    "pareto",
    "poisson",
    "rayleigh",
    "skewnorm",
    "t",
    "truncnorm",
    "uniform",
    "vonmises",
    "weibull_min",
]
