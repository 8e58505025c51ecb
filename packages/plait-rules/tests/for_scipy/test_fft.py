"""scipy.fft and scipy.fftpack."""

import itertools

import numpy as np
import pytest
import scipy.fft
import scipy.fftpack

from plait import ad
from plait.cached import Cached
from plait.rules import NoRuleError
from plait.rules.scipy import fft, fftpack

from ..cases import R, case, table
from ..checks import ENGINE

RNG = np.random.default_rng(0)
GENERAL = Cached(native=False)
NORMS = (None, "ortho", "forward")


def draw(shape, is_complex):
    return RNG.normal(size=shape) + (1j * RNG.normal(size=shape) if is_complex else 0)


def assert_is_transposed(stand_in, f, x, *args, **kwargs):
    """For a linear function, the products of ``dy`` with ``f(x)`` and ``dx`` with ``x`` agree."""
    y, pullback = ENGINE.vjp(lambda x: stand_in(x, *args, **kwargs), x)
    np.testing.assert_allclose(y, f(x.copy(), *args, **kwargs), atol=1e-13)
    dy = draw(y.shape, np.iscomplexobj(y))
    assert np.vdot(pullback(dy)[0], x).real == pytest.approx(np.vdot(dy, y).real, rel=1e-10)


@pytest.mark.parametrize("family", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_fourier_transforms(family):
    x = draw((3, 4, 5), family not in ("rfft", "ihfft"))
    calls = [("", ()), ("", (7, 0)), ("", (2, 1)), ("2", ()), ("2", ((5, 4),)), ("n", ())]
    calls += [("n", (3,)), ("n", ((6, -1), (2, 0))), ("n", (None, 1)), ("n", ([2, 7], [-1, 1]))]
    for (suffix, args), norm in itertools.product(calls, NORMS):
        pair = [getattr(module, family + suffix) for module in (fft, scipy.fft)]
        assert_is_transposed(*pair, x, *args, norm=norm, workers=2)


@pytest.mark.parametrize("family", ["dct", "idct", "dst", "idst"])
@pytest.mark.parametrize("type", [1, 2, 3, 4])
def test_cosine_and_sine_transforms(family, type):
    calls = [("", (6,)), ("", (2, 0)), ("n", ()), ("n", ((5, 3), (1, 0)))]
    for (suffix, args), norm, flag in itertools.product(calls, NORMS, (None, True, False)):
        pair = [getattr(module, family + suffix) for module in (fft, scipy.fft)]
        x = draw((3, 4), is_complex=flag is None)
        assert_is_transposed(*pair, x, type, *args, norm=norm, orthogonalize=flag)


def test_an_option_that_scipy_ignores_is_refused():
    with pytest.raises(NoRuleError, match="orthogonalize= to complex values"):
        ENGINE.vjp(lambda z: fft.dct(z, orthogonalize=True), draw(3, True))


@pytest.mark.parametrize("name", fftpack.__all__)
def test_fftpack(name):
    for options in [{}] if "fft" in name else [{"type": 3, "norm": norm} for norm in NORMS]:
        pair = getattr(fftpack, name), getattr(scipy.fftpack, name)
        assert_is_transposed(*pair, draw((3, 4), False), **options)


test_to_second_order = table(
    case(fft.irfft, R(3), 5),
    case(fft.ihfft2, R(2, 3), dtypes=["float32"]),
    case(fft.idst, R(3), 2, dtypes=["float32"]),
    case(fft.fftshift, R(3), dtypes=["float64"]),
    case(fft.fftn, R(2), axes=(), dtypes=["complex128"]),
)


def test_an_input_that_may_be_overwritten_is_kept_for_the_pullback():
    def f(z):
        square = z * z
        return np.sum(square + scipy.fft.fft(z, overwrite_x=True)).real

    z = draw(4, True)
    np.testing.assert_allclose(ad.grad(f, backend=GENERAL)(z), np.conj(2 * z) + 4 * np.eye(4)[0])


@pytest.mark.parametrize("n", [1, 4, 5])
@pytest.mark.parametrize("f", [scipy.fft.fftfreq, scipy.fft.rfftfreq, np.fft.fftfreq])
def test_frequencies_vary_with_the_spacing(f, n):
    weights = np.arange(len(f(n))) + 1.0
    value, slope = ad.value_and_grad(lambda d: f(n, d) @ weights, backend=GENERAL)(0.3)
    assert value == f(n, 0.3) @ weights
    assert slope == pytest.approx(-value / 0.3)
