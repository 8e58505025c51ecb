"""scipy.special at roots, at the ends of ranges and far out, against differences in mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from plait.rules import GradientError
from plait.rules.scipy import special as offered
from plait.rules.scipy._differences import REAL, measured

from ..checks import ENGINE, gradient


def betainc(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def voigt(x, sigma, gamma):
    if abs(sigma) < 1e-10:  # Two terms of the series in sigma, for a width of zero.
        return mp.re(1j / mp.pi * (1 + (sigma / (x + 1j * gamma)) ** 2) / (x + 1j * gamma))
    z = (x + 1j * gamma) / (sigma * mp.sqrt(2))
    return mp.re(mp.exp(-z * z) * mp.erfc(-1j * z)) / (sigma * mp.sqrt(2 * mp.pi))


def student_tail(df, t):
    return 0.5 - betainc(0.5, df / 2, t * t / (df + t * t)) / 2


# Each function, its twin in mpmath, and the points. An integer there is held constant.
CASES = {
    "poch": (mp.rf, [(0.0, 3), (-1.0, 3), (-5.0, 3), (-2.0, 0.5), (-2.5, 1.25), (1e8, 0.5)]),
    "binom": (mp.binomial, [(0.0, 3.0), (2.0, 3.0), (4.0, -1.0), (-2.5, 2.0), (1e8, 2.0)]),
    "beta": (mp.beta, [(-0.5, 0.5), (-1.25, -0.75), (1e8, 0.5)]),
    "betaln": (lambda a, b: mp.log(mp.beta(a, b)), [(1e12, 0.5), (150.0, 2.0)]),
    "rgamma": (mp.rgamma, [(0.0,), (-3.0,)]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [(-1e8,), (0.0,), (9.0,)]),
    "dawsn": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), [(51.0,), (-1e8,)]),
    "voigt_profile": (voigt, [(1.0, 0.8, 0.3), (1e5, 1.0, 1.0), (11.0, 1.0, 0.0), (1.0, 0.0, 2.0)]),
    "pseudo_huber": (lambda d, r: d * d * (mp.hypot(1, r / d) - 1), [(1e4, 1.0)]),
    "boxcox1p": (lambda x, c: mp.log1p(x) * mp.hyp1f1(1, 2, c * mp.log1p(x)), [(2.0, 0.0)]),
    "inv_boxcox": (lambda x, c: mp.exp(x * mp.hyp2f1(1, 1, 2, -c * x)), [(2.0, 0.0), (2.0, 1e-9)]),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [(1e12,), (-2e3,)]),
    "kve": (lambda v, x: mp.besselk(v, x) * mp.exp(x), [(1, 1e8)]),
    "kv": (mp.besselk, [(1.5, 0.8), (30.25, 1e-3)]),
    "jv": (mp.besselj, [(0.0, 1.0), (-1.0, 30.0)]),
    "gammainc": (lambda a, x: mp.gammainc(a, 0, x, True), [(0.5, 1e-30), (150.0, 30.0)]),
    "gammaincc": (lambda a, x: mp.gammainc(a, x) * mp.rgamma(a), [(2.2, 600.0), (1e-6, 1.0)]),
    "betainc": (betainc, [(2.0, 3.5, 0.4), (1e-4, 0.5, 0.5), (150.0, 30.0, 0.1)]),
    "stdtr": (student_tail, [(1.0, -0.01), (3.0, -30.0), (1e12, -2.0)]),
    "hyp1f1": (mp.hyp1f1, [(0.0, 2.5, 1.0), (-1.0, -0.5, -30.0)]),
    "zeta": (mp.zeta, [(1.001, 1.0), (60.0, 1.0)]),
}


def in_argument(f, at):
    def derivative(*args):
        _, pullback = ENGINE.vjp(lambda x: f(*args[:at], x, *args[at + 1 :]), args[at])
        return pullback(1.0)[0]

    return derivative


def exact(f, point, order):
    if not order:
        return f(*point)
    at, step = order[0], mp.mpf(10) ** -12 * (abs(point[order[0]]) or 1)
    above, below = (
        exact(f, [*point[:at], point[at] + change, *point[at + 1 :]], order[1:])
        for change in (step, -step)
    )
    return (above - below) / (2 * step)


@pytest.mark.parametrize(
    ("name", "point"), [(name, point) for name, (_, points) in CASES.items() for point in points]
)
@pytest.mark.filterwarnings("error")
def test_two_derivatives_in_every_argument(name, point):
    f, twin = getattr(offered, name), CASES[name][0]
    free = [at for at, x in enumerate(point) if type(x) is float]
    for order in [*zip(free), *itertools.product(free, free)]:
        with mp.workdps(70):
            expected = float(exact(twin, [mp.mpf(x) for x in point], order))
        derivative = f
        for at in order:
            derivative = in_argument(derivative, at)
        found = derivative(*point) or 0
        # Where two terms cancel exactly, each side has only its own rounding left.
        if max(abs(found), abs(expected)) > 1e-14 or abs(expected) > 1e-20 * abs(f(*point)) > 0:
            assert found == pytest.approx(expected, rel=1e-8 if len(order) == 1 else 1e-6, abs=0)


def test_a_shape_at_the_end_of_its_range_has_the_slope_from_inside():
    assert gradient(lambda a: special.gammaincc(a, 2.0), 0.0) == pytest.approx(special.exp1(2.0))


def test_an_incomplete_function_is_flat_at_the_ends_of_its_support():
    assert gradient(lambda a: special.gammainc(a, np.array([0, np.inf])), 2.5) == 0
    assert gradient(lambda a: special.betaincinv(a, 2.0, np.array([0.0, 1.0])), 2.5) == 0


def test_a_narrow_feature_is_resolved():
    a = 1e10  # The function rises from 0 to 1 within a ten-thousandth of this.
    assert gradient(lambda a: special.gammainc(a, 1e10), a) == pytest.approx(
        -1 / np.sqrt(2 * np.pi * a), rel=1e-7
    )


def test_a_slope_that_cannot_be_measured_is_an_error():
    with pytest.raises(GradientError, match=r"scipy\.special\.jv, at .* no slope"):
        gradient(lambda v: special.jv(v, 0.0), 0.0)  # It is 1 there, and 0 for any higher order.
    (slope,) = measured("rough", lambda x: x + 1e-4 * np.sin(1e18 * x), REAL)
    with pytest.raises(GradientError, match="six digits"):
        slope(1.0, None)
