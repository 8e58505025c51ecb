"""Fourier transforms in machine code."""

import numpy as np
import pytest
import scipy.fft
import scipy.fftpack

from plait import ad
from plait.cached import Cached, build_rrule

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, is_called_back, normal

# Each radix, the factors that the last pass takes, and those that go by Bluestein's method.
LENGTHS = [*range(1, 36), 66, 67, 121, 134, 143, 256, 420, 1001, 2018]


def size_of(y):
    flat = np.ravel(y)
    return np.sum(np.real(flat * (1 + 0.7j)) * np.cos(np.arange(len(flat)) ** 2)) ** 2


def test_every_kind_of_length_cut_and_padded():
    def f(x, like):
        n = len(like)
        y = np.fft.irfft(np.fft.rfft(x, n) * (1 + 2j), n) + scipy.fftpack.ifft(x * (2 - 1j), n=n)
        return size_of(y)

    rule = build_rrule(f, normal(1, 3), np.ones(3), native=True)
    assert "python(" not in rule.source()
    for n in LENGTHS:
        for x in (normal(1, n + 1), normal(11, n // 2 + 1)):
            found = rule.value_and_grad(x, np.ones(n))
            assert rule.tier == "native"
            assert_trees_close(found, ad.value_and_grad(f, backend=GENERAL)(x, np.ones(n)))


def steps_of_a_plane(u):
    across = scipy.fft.fftfreq(len(u), u[0, 0])[:, None]
    damping = np.exp(-(across**2) - np.fft.rfftfreq(u.shape[1]))
    for _ in range(3):
        u = scipy.fft.irfft2(damping * np.fft.rfft2(u * u, norm="ortho"), u.shape, workers=-1)
    return size_of(u)


def hermitian_and_shifted(x):
    spectrum = scipy.fft.ihfftn(x, s=(-1, 4), axes=(2, 0), norm="forward")
    return size_of(np.fft.hfft(scipy.fft.ifftshift(spectrum, 2), 5, 0))


def cosines_and_sines(x):
    y = scipy.fft.idctn(scipy.fft.dst(x, 2, 5, norm="ortho"), axes=0)
    return size_of(scipy.fft.dct(y, type=1, orthogonalize=True))


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (steps_of_a_plane, normal(5, 38)),
        (hermitian_and_shifted, normal(3, 2, 5)),
        (cosines_and_sines, normal(3, 4)),
    ],
)
def test_transforms_are_not_called_back(f, x):
    assert_tiers_agree(f, x)
    assert not is_called_back(f, x)


def test_single_precision_is_kept_and_real_terms_are_exactly_real():
    def f(x):
        spectrum = np.fft.fft(x)
        return np.sum(np.abs(spectrum)), spectrum

    (_, spectrum), _ = assert_tiers_agree(f, np.float32(normal(24)), has_aux=True, tolerance=1e-5)
    assert spectrum[0].imag == spectrum[12].imag == 0


def test_a_length_that_numpy_refuses_raises_its_error():
    with pytest.raises(ValueError, match="Invalid number of FFT data points"):
        ad.grad(lambda x: np.fft.irfft(x).sum(), backend=Cached(native=True))(np.ones(1))
