"""Distribution functions, such as the incomplete gamma and beta functions, and their inverses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special as sp

from ..._define import scalar_rule
from ..._types import Array, Function
from .._differences import NON_NEGATIVE, POSITIVE, REAL, Range, measured, measured_rule
from .._limits import is_nowhere, log1p_over, power_times_exp, ratio, trials


@dataclass(frozen=True)
class Slopes:
    """The partial derivatives of a distribution function, its complement, and their inverses."""

    cdf: list[Function]
    sf: list[Function]
    ppf: list[Function]
    isf: list[Function]


def slopes_of(name: str, cdf: Function, sf: Function, pdf: Function, *shapes: Range) -> Slopes:
    """Each function takes the shapes and then the point. Only ``pdf`` need be differentiable."""

    def tail(is_upper: Array, *args: Array) -> Array:
        y, upper = np.empty(is_upper.shape), is_upper != 0
        for part, f, sign in ((~upper, cdf, 1), (upper, sf, -1)):
            if part.any():
                y[part] = sign * f(*[x[part] for x in args])
        return y

    # The smaller tail is the one that has the digits.
    formulas: Any = measured(name, tail, None, *shapes, lambda *values: pdf(*values[1:-1]))

    def in_shape(at: int, is_upper: Array, *args: Array) -> Array:
        return formulas[at + 1](is_upper, *args, None)

    def forward(at: int, is_cdf: bool) -> Function:
        def formula(*values: Array) -> Array:
            *args, y = values
            slope = pdf(*args) if at == len(shapes) else in_shape(at, (y > 0.5) == is_cdf, *args)
            return slope if is_cdf else -slope

        return formula

    def inverse(at: int, is_cdf: bool) -> Function:
        def formula(*values: Array) -> Array:
            *given, p, x = values
            if at == len(shapes):
                return (1 if is_cdf else -1) / pdf(*given, x)
            return -ratio(in_shape(at, (p > 0.5) == is_cdf, *given, x), pdf(*given, x))

        return formula

    positions = range(len(shapes) + 1)
    return Slopes(
        cdf=[forward(at, True) for at in positions],
        sf=[forward(at, False) for at in positions],
        ppf=[inverse(at, True) for at in positions],
        isf=[inverse(at, False) for at in positions],
    )


def _register(slopes: Slopes, **functions: Function) -> None:
    for name, f in functions.items():
        scalar_rule(f, *getattr(slopes, name))


def gamma_density(a: Array, x: Array) -> Array:
    """It is zero at infinity, as the last edge of a histogram may be."""
    is_end = x == np.inf
    x = np.where(is_end, 1, x)
    return np.where(is_end, 0, power_times_exp(x, a - 1, -x - sp.gammaln(a)))


def chi2_density(df: Array, x: Array) -> Array:
    return gamma_density(df / 2, np.where(x < 0, np.inf, x) / 2) / 2


def _rate_density(rate: Array, a: Array, x: Array) -> Array:
    return rate * gamma_density(a, rate * x)


def beta_density(a: Array, b: Array, x: Array) -> Array:
    return trials(a - 1, b - 1, x, -sp.betaln(a, b))


def f_density(m: Array, n: Array, x: Array) -> Array:
    is_end = x == np.inf
    u = np.where(is_end, 1, x) * m / n
    log_rest = -(m + n) / 2 * np.log1p(u) - sp.betaln(m / 2, n / 2)
    return np.where(is_end, 0, m / n * power_times_exp(u, m / 2 - 1, log_rest))


_register(
    slopes_of("scipy.special.gammainc", sp.gammainc, sp.gammaincc, gamma_density, NON_NEGATIVE),
    cdf=sp.gammainc,
    sf=sp.gammaincc,
    ppf=sp.gammaincinv,
    isf=sp.gammainccinv,
)
_register(
    slopes_of("scipy.special.betainc", sp.betainc, sp.betaincc, beta_density, POSITIVE, POSITIVE),
    cdf=sp.betainc,
    sf=sp.betaincc,
    ppf=sp.betaincinv,
    isf=sp.betainccinv,
)
_register(
    slopes_of("scipy.special.fdtr", sp.fdtr, sp.fdtrc, f_density, POSITIVE, POSITIVE),
    cdf=sp.fdtr,
    sf=sp.fdtrc,
    ppf=sp.fdtri,
)
_register(
    slopes_of("scipy.special.chdtr", sp.chdtr, sp.chdtrc, chi2_density, POSITIVE),
    cdf=sp.chdtr,
    sf=sp.chdtrc,
    isf=sp.chdtri,
)
_register(
    slopes_of("scipy.special.gdtr", sp.gdtr, sp.gdtrc, _rate_density, POSITIVE, POSITIVE),
    cdf=sp.gdtr,
    sf=sp.gdtrc,
)

measured_rule(sp.chndtr, POSITIVE, POSITIVE, NON_NEGATIVE)
measured_rule(sp.ncfdtr, POSITIVE, POSITIVE, NON_NEGATIVE, POSITIVE)
measured_rule(sp.nctdtr, POSITIVE, REAL, REAL)

# Sums over counts, which SciPy rounds down


def _binomial_tail_slope(k: Array, n: Array, p: Array, y: Array) -> Array:
    k, n = np.floor(k), np.floor(n)
    is_inside = (k >= 0) & (k < n)
    a, b = np.where(is_inside, k + 1, 1), np.where(is_inside, n - k, 1)
    return np.where(is_inside, beta_density(a, b, p), 0)


scalar_rule(sp.pdtr, 0, lambda k, m, y: -gamma_density(np.floor(k) + 1, m))
scalar_rule(sp.pdtrc, 0, lambda k, m, y: gamma_density(np.floor(k) + 1, m))
scalar_rule(sp.bdtr, 0, None, lambda k, n, p, y: -_binomial_tail_slope(k, n, p, y))
scalar_rule(sp.bdtrc, 0, None, _binomial_tail_slope)
scalar_rule(sp.nbdtr, 0, None, lambda k, n, p, y: beta_density(np.floor(n), np.floor(k) + 1, p))
scalar_rule(sp.nbdtrc, 0, None, lambda k, n, p, y: -beta_density(np.floor(n), np.floor(k) + 1, p))

# Student's t is smooth in 1 / df, right up to the normal distribution at zero.


def student_log_constant(df: Array) -> Array:
    """The log density at zero. Its terms cancel for a large ``df``, so a series takes over."""
    is_far = df > 100
    c, near = 1 / np.where(is_far, df, np.inf), np.where(is_far, 1, df)
    series = c * (-1 / 4 + c * c * (1 / 24 + c * c * (-1 / 20 + c * c * 17 / 112)))
    exact = -sp.betaln(near / 2, 0.5) - np.log(near) / 2
    return np.where(is_far, series - np.log(2 * np.pi) / 2, exact)


def student_log_density(df: Array, t: Array) -> Array:
    if is_nowhere(df > 100):
        return -(df + 1) / 2 * np.log1p(t * t / df) - sp.betaln(df / 2, 0.5) - np.log(df) / 2
    c = np.reciprocal(df * 1.0)
    return student_log_constant(df) - (1 + c) / 2 * log1p_over(t * t, c, 0)


def _student_density(df: Array, t: Array) -> Array:
    """In functions that can be compiled. Beyond this ``df`` the density is the normal one."""
    df = np.minimum(df, 1e30)
    return np.exp(student_log_constant(df) - (df + 1) / 2 * np.log1p(t * t / df))


def _df_of(c: Array) -> Array:
    return 1 / np.maximum(c, 1e-300)


def _student_cdf(c: Array, t: Array) -> Array:
    """SciPy's own is rough near ``t = 0`` at one degree of freedom."""
    is_near = (c > 0.5) & (np.abs(t) < 0.1)
    middle = np.sign(t) * sp.betainc(0.5, _df_of(c) / 2, t * t / (_df_of(c) + t * t) * is_near)
    return np.where(is_near, (1 + middle) / 2, sp.stdtr(_df_of(c), t))


_student = slopes_of(
    "scipy.special.stdtr",
    _student_cdf,
    lambda c, t: _student_cdf(c, -t),
    lambda c, t: _student_density(_df_of(c), t),
    NON_NEGATIVE,
)
scalar_rule(
    sp.stdtr,
    lambda df, t, y: -_student.cdf[0](1 / df, t, y) / df / df,
    lambda df, t, y: _student_density(df, t),
)
scalar_rule(
    sp.stdtrit,
    lambda df, p, t: -_student.ppf[0](1 / df, p, t) / df / df,
    lambda df, p, t: 1 / _student_density(df, t),
)
