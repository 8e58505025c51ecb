"""Every elementwise rule of NumPy, at special values, ends of ranges, tails and extreme scales."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest

from plait import ad
from plait.cached import Cached
from plait.tracker import Tracker

SIZES = [1e-300, 1e-150, 1e-30, 1e-9, 0.1, 0.5, 1 - 2**-20, 1, 1 + 2**-20, 2, 9, 25, 80, 300, 700]
SIZES += [1e9, 1e30, 1e150, 1e300]
POINTS = [0.0, *SIZES, *[-size for size in SIZES]]
FEW = [0.0, 1e-200, 1e-20, 0.5, 1.0, 3.0, 40.0, 1e20, 1e200, -1e-20, -2.0, -700.0, -1e200]

UNARY = {
    **{name: getattr(mp, name) for name in ["exp", "expm1", "log", "log10", "log1p", "sqrt"]},
    **{name: getattr(mp, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{f"arc{n}": getattr(mp, f"a{n}") for n in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "sinc": mp.sincpi,
    "i0": lambda x: mp.besseli(0, x),
}
BINARY = {
    "divide": lambda a, b: a / b,
    "power": lambda a, b: a**b,
    "hypot": mp.hypot,
    "arctan2": mp.atan2,
    "logaddexp": lambda a, b: max(a, b) + mp.log1p(mp.exp(-min(abs(a - b), 2000))),
    "logaddexp2": lambda a, b: max(a, b) + mp.log1p(2 ** -min(abs(a - b), 2000)) / mp.ln2,
}
# Out here the result is lost to the rounding of the argument, or takes too long to check.
LARGEST = {"sinc": 1e3, "i0": 1e3, **dict.fromkeys(["exp", "expm1", "exp2", "sinh", "cosh"], 1e3)}


def difference(f, x, digits=80):
    """The slope of ``f``, or NaN where it has none. It takes as many digits as the tail needs."""
    with mp.workdps(digits + abs(int(np.log10(abs(x) or 1)))):
        at = mp.mpmathify(x)
        step = mp.mpf(10) ** -25 * (min(abs(at), 1) or mp.mpf(10) ** -300)
        try:
            before, value, after = f(at - step), f(at), f(at + step)
            is_lost = abs(after - before) <= abs(value) * mp.mpf(10) ** (30 - digits)
        except (ZeroDivisionError, TypeError):
            return np.nan
        if is_lost and digits < 700:
            return difference(f, x, 3 * digits)
        is_real = mp.im(at) != 0 or mp.im(before) == mp.im(after) == 0
        is_smooth = abs(after - 2 * value + before) <= 1e-15 * abs(after - before) + step / 10**330
        return complex((after - before) / (2 * step)) if is_real and is_smooth else np.nan


@functools.cache
def unary_case(name, dtype):
    x = np.array(POINTS).astype(dtype)
    x = x[(np.abs(x) < LARGEST.get(name, np.inf)) & ((x != 0) | (name != "cbrt"))]
    return x, [difference(UNARY[name], float(point)) for point in x]


@functools.cache
def binary_case(name):
    f = BINARY[name]
    pairs = [(a, b) for a, b in itertools.product(FEW, FEW) if name != "power" or abs(b) < 1e3]
    in_a = [difference(lambda a, b=b: f(a, mp.mpf(b)), a) for a, b in pairs]
    in_b = [difference(lambda b, a=a: f(mp.mpf(a), b), b) for a, b in pairs]
    return pairs, in_a, in_b


def assert_slopes(name, found, expected, values, points):
    """Compare wherever both the value and the slope are in the range of the dtype."""
    limits, expected = np.finfo(found.dtype), np.array(expected)
    is_checked = np.isfinite(values) & (np.abs(expected) < limits.max / 4)
    error = np.abs(np.where(is_checked, found - expected, 0))
    is_wrong = ~(error <= 300 * limits.eps * np.abs(expected) + 16 * limits.tiny) & is_checked
    assert is_checked.sum() >= 5
    assert not is_wrong.any(), (name, np.array(points)[is_wrong], found[is_wrong])


@pytest.fixture(params=["tracker", "cached", "native"])
def engine(request):
    return Tracker() if request.param == "tracker" else Cached(native=request.param == "native")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@np.errstate(all="ignore")
def test_functions_of_one_argument(dtype, engine):
    for name in UNARY:
        if name == "i0" and getattr(engine, "native", False):
            continue  # It is not compiled.
        f, (x, expected) = getattr(np, name), unary_case(name, dtype)
        found = ad.grad(lambda x, f=f: np.sum(f(x)), backend=engine)(x)
        assert_slopes(name, found, expected, f(x), x)


@pytest.mark.parametrize("name", BINARY)
@np.errstate(all="ignore")
def test_functions_of_two_arguments(name, engine):
    f, (pairs, in_a, in_b) = getattr(np, name), binary_case(name)
    a, b = np.array(pairs).T.copy()
    found = ad.grad(lambda a, b: np.sum(f(a, b)), (0, 1), backend=engine)(a, b)
    assert_slopes(name, found[0], in_a, f(a, b), pairs)
    assert_slopes(name, found[1], in_b, f(a, b), pairs)


@pytest.mark.parametrize("name", [name for name in UNARY if name not in ("cbrt", "i0", "sinc")])
@np.errstate(all="ignore")
def test_complex_arguments(name):
    parts = [1e-20, 0.7, -30.0, 200.0]
    f, z = getattr(np, name), np.array([complex(a, b) for a in parts for b in parts])
    expected = np.conj([difference(UNARY[name], point) for point in z])
    assert_slopes(name, ad.vjp(f, z)[1](np.ones_like(z))[0], expected, f(z), z)


@pytest.mark.parametrize("x", [1e-12, 30.0])
def test_the_second_derivative_of_tanh(x):
    with mp.workdps(80):
        expected = float(mp.diff(mp.tanh, x, 2))
    assert ad.grad(ad.grad(np.tanh))(x) == pytest.approx(expected, rel=1e-13, abs=0)
