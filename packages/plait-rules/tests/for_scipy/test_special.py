"""scipy.special, to second order."""

import numpy as np
import pytest
import scipy.special

from plait.rules import GradientError, NoRuleError, rule_for
from plait.rules.scipy import special

from ..cases import ALL, REAL, R, case, table
from ..checks import check_at, gradient

# In single precision, SciPy itself turns the count of bdtr into a float.
pytestmark = pytest.mark.filterwarnings("ignore:non-integer arg n")

ANY = R(4)
POSITIVE = R(4, then=lambda x: 0.3 + abs(x.real) + (x - x.real))
UNIT = R(4, then=lambda x: 0.5 + 0.4 * np.sin(x))
COMPLEX = "erf erfc erfi erfcx dawsn wofz ndtr log_ndtr log1p expm1 jv yv iv kv kve expi exp1 xlogy"

ELEMENTWISE = {
    "expit log_expit expm1 exp2 exp10 cosm1 cbrt exprel erf erfc erfi erfcx dawsn wofz": [ANY],
    "ndtr log_ndtr gamma gammaln rgamma digamma j0 j1 i0 i1 i0e i1e": [ANY],
    "log1p entr loggamma y0 y1 k0 k1 k0e k1e expi exp1 lambertw": [POSITIVE],
    "logit erfinv erfcinv ndtri ellipk ellipe": [UNIT],
    "ndtri_exp": [R(4, then=lambda x: -0.1 - x * x)],
    "xlogy xlog1py rel_entr kl_div beta betaln binom poch": [POSITIVE, POSITIVE],
    "huber pseudo_huber boxcox boxcox1p powm1 owens_t": [POSITIVE, ANY],
    "inv_boxcox inv_boxcox1p tklmbda": [UNIT, 0.3],
    "jv yv iv ive kv kve gammainc gammaincc stdtr hyp0f1 zeta chdtr chdtrc": [2.5, POSITIVE],
    "pdtr pdtrc": [2, POSITIVE],
    "bdtr bdtrc nbdtr nbdtrc": [2, 5, UNIT],
    "zetac": [2.5],
    "airy fresnel wrightomega": [ANY],
    "sici spence ellipkm1": [POSITIVE],
    "expn spherical_jn spherical_yn spherical_in spherical_kn": [np.arange(4), POSITIVE],
    "eval_legendre eval_chebyt eval_chebyu": [np.array([-3, 0, 1, 4]), ANY],
    "eval_hermite eval_hermitenorm eval_laguerre": [np.arange(4), ANY],
    "eval_gegenbauer eval_genlaguerre": [np.arange(4), 0.7, ANY],
    "eval_jacobi": [np.arange(4), 0.7, 1.2, ANY],
    "lpmv": [1, 2.5, UNIT],
    "ellipkinc ellipeinc": [ANY, UNIT],
    "elliprd elliprf elliprg chndtr nctdtr": [2.5, 1.5, UNIT],
    "elliprj ncfdtr": [0.5, 1.5, 2.5, UNIT],
    "hankel1 hankel2": [2.5, POSITIVE],
    "yn kn polygamma": [2, POSITIVE],
    "gammaincinv gammainccinv chdtri stdtrit": [2.5, UNIT],
    "betainc betaincc betaincinv betainccinv hyp1f1 hyperu voigt_profile": [2.5, 1.5, UNIT],
    "fdtr fdtrc fdtri gdtr gdtrc": [2.5, 1.5, UNIT],
    "hyp2f1": [0.5, 1.5, 2.5, UNIT],
}

test_elementwise = table(
    *[
        case(getattr(special, name), *args, dtypes=ALL if name in COMPLEX.split() else REAL)
        for names, args in ELEMENTWISE.items()
        for name in names.split()
    ],
    case(special.rgamma, np.array([-2.0, 0.0, 1.0]), dtypes=["float64"]),
    case(special.spherical_jn, 1, np.array([0.0, 2.0]), derivative=True, dtypes=["float64"]),
    case(special.zeta, np.array([-2.0, 0.5, 3.0]), dtypes=["float64"]),
    case(special.exprel, np.zeros(1), dtypes=["float64"]),
    case(special.boxcox, 2.0, 0.0, dtypes=["float64"]),
    case(special.erfcx, np.array([49.0, 51.0, 1e9]), dtypes=["float64"]),
    case(special.log_ndtr, np.array([-1e6, -40.0, 8.0]), dtypes=["float64"]),
)

WEIGHTS = R(3, then=abs)

test_exponentials = table(
    case(special.logsumexp, R(2, 3)),
    case(special.logsumexp, R(), dtypes=REAL),
    case(special.logsumexp, R(2, 3, 2), (0, -1), dtypes=REAL),
    case(special.logsumexp, R(2, 3), axis=1, keepdims=True, dtypes=REAL),
    case(special.logsumexp, R(2, 3), -1, b=WEIGHTS, dtypes=REAL),
    case(special.logsumexp, R(2, 1), b=WEIGHTS, dtypes=REAL),
    case(special.logsumexp, R(3), 1, R(2, 3), return_sign=True, dtypes=REAL),
    case(special.logsumexp, [0.5, 1.5], dtypes=["float64"]),
    case(special.softmax, R(2, 3), dtypes=REAL),
    case(special.softmax, R(2, 3), axis=0, dtypes=REAL),
    case(special.log_softmax, R(2, 3), -1, dtypes=REAL),
    case(special.multigammaln, R(2, then=lambda x: 2 + abs(x)), 3, dtypes=["float64"]),
)


def test_every_offered_name_has_a_case_and_serves_scipys_own_function():
    tested = {name for names in ELEMENTWISE for name in names.split()}
    others = {"logsumexp", "softmax", "log_softmax", "multigammaln", "gammasgn", "psi", "jn"}
    assert set(special.__all__) == tested | others
    assert all(rule_for(getattr(scipy.special, name)) for name in special.__all__)


def test_logsumexp_is_right_far_out_and_with_impossible_terms():
    a = np.array([[1e15, 1e15], [0, -np.inf], [-np.inf, -np.inf]])
    found = gradient(lambda a: special.logsumexp(a, axis=1).sum(), a)
    np.testing.assert_array_equal(found, [[0.5, 0.5], [1, 0], [0, 0]])


@pytest.mark.filterwarnings("ignore:floating point number truncated")
@pytest.mark.parametrize("f", [special.yn, special.kn])
def test_an_order_is_truncated_as_scipy_truncates_it(f):
    check_at(lambda x: f(0.5, x), 1.5)


def test_xlogy_is_flat_where_its_factor_is_zero():
    found = gradient(lambda y: special.xlogy([0, 0, 2], y).sum(), np.array([0.0, 1.0, 4.0]))
    np.testing.assert_array_equal(found, [0, 0, 0.5])


def test_a_derivative_that_is_not_known_is_an_error():
    with pytest.raises(NoRuleError, match=r"polygamma .* argument 0"):
        gradient(lambda n: special.polygamma(n, 1.0), 2.0)
    with pytest.raises(NoRuleError, match="complex"):
        gradient(lambda z: special.ive(1, z).real, 1 + 1j)


def test_scipys_own_function_points_to_the_one_offered():
    with pytest.raises(GradientError, match=r"plait\.rules\.scipy"):
        gradient(scipy.special.logsumexp, np.ones(2))
