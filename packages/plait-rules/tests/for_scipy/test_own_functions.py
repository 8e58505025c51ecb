"""Cached differentiates code that calls SciPy itself."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import linalg, special, stats

from plait.cached import Cached
from plait.rules import check_rrule

COV = np.array([[2.0, 0.3], [0.3, 1.0]])
PRIOR = stats.gamma(2.0, scale=3.0)
JOINT_PRIOR = stats.multivariate_normal([0.0, 1.0], COV)


def special_functions(x):
    return special.logsumexp(special.gammaln(x)) + special.softmax(x) * special.polygamma(1, x)


def several_results(x):
    return special.airy(x)[0] + special.sici(x)[1] + special.spherical_jn(1, x)


def gaussian_process(x):
    factor = linalg.cho_factor(COV + np.outer(x, x))
    return x @ linalg.cho_solve(factor, x) + np.sum(np.log(np.diag(factor[0])))


def flow(x):
    return linalg.expm(COV * x[0]) @ linalg.solve_triangular(COV, x, lower=True)


def likelihood(x):
    return stats.norm.logpdf([0.1, 0.7], x[0], scale=x[1]) + stats.poisson.logpmf(3, x)


def frozen_on_the_way(x):
    return stats.beta(x[0], x[1]).logpdf(0.3) + stats.multivariate_normal(x, COV).logpdf([0, 1])


def frozen_before(x):
    return PRIOR.logpdf(x) + JOINT_PRIOR.logpdf(x)


@pytest.mark.parametrize(
    "f",
    [
        special_functions,
        several_results,
        gaussian_process,
        flow,
        likelihood,
        frozen_on_the_way,
        frozen_before,
    ],
)
def test_to_second_order(f):
    check_rrule(f, np.array([0.6, 1.4]), vjp=Cached(native=False).vjp)


@pytest.mark.parametrize(
    "f",
    [
        PRIOR.cdf,
        stats.levy().logpdf,
        lambda scale: stats.expon(scale=scale).logsf(2.0),
        lambda a: stats.gamma(a, scale=a).mean() + stats.norm(0, a).entropy(),
        lambda a: stats.norm(a, a * a).rvs(3, random_state=0),
    ],
)
def test_a_frozen_method_with_no_rule_is_followed_through_scipys_code(f):
    check_rrule(f, 1.3, vjp=Cached(native=False).vjp)


def test_scipy_is_imported_only_by_the_program():
    program = """if True:
        import sys, numpy as np
        from plait import rules
        assert rules.rule_for(np.einsum) and not {"scipy", "opt_einsum"} & sys.modules.keys()
        import scipy.special
        assert rules.rule_for(scipy.special.erf) and "scipy.stats" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_stand_ins_may_be_imported_while_rules_that_build_on_them_are_due():
    program = "import scipy.interpolate, plait.rules.scipy.linalg"
    subprocess.run([sys.executable, "-c", program], check=True)
