"""The distributions of `scipy.stats` that every engine can differentiate, in every argument.

Those of one variable have ``pdf`` or ``pmf``, ``cdf``, ``sf``, the logarithm of each, ``ppf`` and
``isf``. The others have ``pdf`` and ``logpdf``. All may be frozen, as in SciPy.

>>> float(norm(loc=1.0, scale=2.0).cdf(1.0))
0.5
"""

import scipy.stats as _scipy

from .. import special  # noqa: F401 (It holds rules.)
from .._offer import shared_names
from . import (  # noqa: F401 (They hold rules.)
    _compiled_densities,
    _continuous,
    _densities,
    _discrete,
    _fits,
    _multivariate,
    _special_cases,
)
from ._univariate import offered, serve_all

serve_all()

bernoulli = offered(_scipy.bernoulli)
beta = offered(_scipy.beta)
betabinom = offered(_scipy.betabinom)
binom = offered(_scipy.binom)
cauchy = offered(_scipy.cauchy)
chi2 = offered(_scipy.chi2)
expon = offered(_scipy.expon)
gamma = offered(_scipy.gamma)
geom = offered(_scipy.geom)
gumbel_r = offered(_scipy.gumbel_r)
halfcauchy = offered(_scipy.halfcauchy)
halfnorm = offered(_scipy.halfnorm)
invgamma = offered(_scipy.invgamma)
laplace = offered(_scipy.laplace)
logistic = offered(_scipy.logistic)
lognorm = offered(_scipy.lognorm)
nbinom = offered(_scipy.nbinom)
norm = offered(_scipy.norm)
pareto = offered(_scipy.pareto)
poisson = offered(_scipy.poisson)
rayleigh = offered(_scipy.rayleigh)
skewnorm = offered(_scipy.skewnorm)
t = offered(_scipy.t)
truncnorm = offered(_scipy.truncnorm)
uniform = offered(_scipy.uniform)
vonmises = offered(_scipy.vonmises)
weibull_min = offered(_scipy.weibull_min)

dirichlet = _multivariate.dirichlet
multivariate_normal = _multivariate.multivariate_normal
multivariate_t = _multivariate.multivariate_t

__all__ = shared_names(globals(), _scipy)
