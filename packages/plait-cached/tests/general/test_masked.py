"""Masked arrays. The values under their masks are NaN and infinity."""

import numpy as np
import pytest
import scipy.special
from numpy import ma

from plait import ad, rules
from plait.cached import Cached

POINT = np.array([1.3, 0.4, 2.2, 0.9, 3.1, 1.7])
GAPS = np.array([0, np.nan, 0, 0, np.inf, 0])
DATA = ma.masked_invalid([1.1, 2.0, np.nan, 2.4, 0.3, 0.8])
DIRECTION = np.cos(1.7 * np.arange(6) + 0.3)


def _in_place(m):
    m += DATA
    m *= m[0]
    m /= 2 + m
    m[1], m[3] = m[0], ma.masked
    return m


def _into_a_constant(m):
    buffer = ma.masked_all(6)
    buffer[:3], buffer[4] = m[:3], m[5]
    return buffer


def _into_a_plain_array(m):
    plain = np.ones(6)
    plain -= ma.array(m.filled(2), mask=DATA.mask)
    return plain


CASES = {
    "arithmetic": lambda m: m * DATA - m / DATA + 2**m + m**2 - abs(-m) % 1,
    "plain operands": lambda m: POINT * m + m[0] * DATA - np.float64(2) / m + m.filled(1) / DATA,
    "ufuncs": lambda m: np.log(m - 1) + np.maximum(m, DATA) + scipy.special.erf(m),
    "domains": lambda m: ma.log(m - 1) + ma.sqrt(m - 1) + m / (m - m[0]),
    "methods": lambda m: [m.sum(), m.mean(), m.prod(), m.var(), m.std(ddof=1), m.min(), m.ptp()],
    "functions": lambda m: [np.sum(m), np.mean(m), np.std(m), np.max(m), np.nansum(m)],
    "axes": lambda m: m.reshape(2, 3).mean(0) * m.reshape(3, 2).T.sum(0),
    "running totals": lambda m: m.cumsum() + np.cumprod(m),
    "filled and compressed": lambda m: m.filled(m[0]) * m.compressed().sum(),
    "averages": lambda m: [ma.average(m, weights=DATA), ma.median(m), ma.dot(m, DATA)],
    "covariances": lambda m: ma.cov(m, DATA) + ma.corrcoef(m, DATA),
    "choosing": lambda m: ma.where(m > 1, m, DATA) + ma.masked_where(m > 2, m) + m.clip(1, 2),
    "joining": lambda m: ma.concatenate([m, DATA, np.diff(m), ma.sort(m)]),
    "indexing": lambda m: m[[0, 2, 1]] * m[::2] + m[m > 1].sum() + m.flat[2],
    "looping": lambda m: [x for x in m if x is not ma.masked] + [x for x in m.tolist() if x],
    "the data": lambda m: np.asarray(m)[[0, 2]] * m.data[:1] + np.where(m.mask, 0, m).sum(),
    "in place": _in_place,
    "into a constant": _into_a_constant,
    "into a plain array": _into_a_plain_array,
}


def slope(f):
    return (f(POINT + 1e-6 * DIRECTION) - f(POINT - 1e-6 * DIRECTION)) / 2e-6


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", CASES)
def test_two_derivatives_match_differences(name):
    def loss(x):
        values = ma.ravel(ma.asarray(CASES[name](ma.masked_invalid(x + GAPS))))
        return (values * np.sin(1.0 + np.arange(values.size))).sum() ** 2

    value, gradient = ad.value_and_grad(loss, backend=Cached(native=False))(POINT)
    assert value == pytest.approx(loss(POINT), rel=1e-13)
    assert gradient @ DIRECTION == pytest.approx(slope(loss), rel=1e-5)
    expected = slope(ad.grad(loss, backend=Cached(native=False)))
    np.testing.assert_allclose(ad.hvp(loss, POINT, DIRECTION), expected, rtol=1e-4, atol=1e-5)


def test_a_masked_result_keeps_its_mask():
    value, pullback = ad.vjp(lambda x: x * DATA, POINT)
    np.testing.assert_array_equal(value.mask, DATA.mask)
    np.testing.assert_allclose(pullback(1.0 * ~DATA.mask)[0], DATA.filled(0))


def test_a_rule_of_the_users_is_not_given_a_mask():
    @rules.primitive
    def total(x):
        return x.sum()

    rules.rrule(total)(lambda x: (total(x), lambda dy: (dy * np.ones(x.shape),)))
    with pytest.raises(rules.GradientError, match="MaskedArray"):
        ad.grad(lambda x: total(x * DATA))(POINT)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_masked_array_as_a_result(mode):
    observed = ma.masked_invalid([1.0, np.nan, 3.0])
    np.testing.assert_array_equal(ad.jacobian(lambda k: observed * k, mode=mode)(2.0), [1, 0, 3])
