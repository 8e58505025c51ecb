"""Error functions, the normal distribution, and the Voigt profile."""

import math

import numpy as np
from scipy import special as sp

from ..._define import scalar_rule
from ..._primitive import primitive
from ..._types import Array

_ERF = 2 / math.sqrt(math.pi)
_ROOT_2 = math.sqrt(2)
_ROOT_2PI = math.sqrt(2 * math.pi)


def _far_slope(t: Array) -> Array:
    """The asymptotic series of the slope of ``erfcx(x) / _ERF``, in ``t = 1 / x**2``."""
    return -t / 2 * (1 - t * (1.5 - t * (3.75 - t * (13.125 - t * 59.0625))))


def _erfcx_slope(x: Array, y: Array) -> Array:
    """Far out the closed form cancels, so the series takes over."""
    is_far = (np.abs(x) > 50) & (np.real(x) >= 0)
    t = (1 / np.where(is_far, x, 1)) ** 2
    return np.where(is_far, _ERF * _far_slope(t), 2 * x * y - _ERF)


def _dawson_slope(x: Array, y: Array) -> Array:
    is_far = np.abs(np.real(x)) > 50 + np.abs(x - np.real(x))
    t = (1 / np.where(is_far, x, 1)) ** 2
    return np.where(is_far, -_far_slope(-t), 1 - 2 * x * y)


scalar_rule(sp.erf, lambda x, y: _ERF * np.exp(-x * x))
scalar_rule(sp.erfc, lambda x, y: -_ERF * np.exp(-x * x))
scalar_rule(sp.erfi, lambda x, y: _ERF * np.exp(x * x))
scalar_rule(sp.erfcx, _erfcx_slope)
scalar_rule(sp.erfinv, lambda x, y: np.exp(y * y) / _ERF)
scalar_rule(sp.erfcinv, lambda x, y: -np.exp(y * y) / _ERF)
scalar_rule(sp.dawsn, _dawson_slope)
scalar_rule(sp.wofz, lambda x, y: -1j * _erfcx_slope(-1j * x, y))
scalar_rule(sp.ndtr, lambda x, y: np.exp(-x * x / 2) / _ROOT_2PI)
scalar_rule(sp.log_ndtr, lambda x, y: 2 / _ROOT_2PI / sp.erfcx(-x / _ROOT_2))
scalar_rule(sp.ndtri, lambda x, y: _ROOT_2PI * np.exp(y * y / 2))
scalar_rule(sp.ndtri_exp, lambda x, y: _ROOT_2PI / 2 * sp.erfcx(-y / _ROOT_2))
scalar_rule(
    sp.owens_t,
    lambda h, a, y: -np.exp(-h * h / 2) * sp.erf(a * h / _ROOT_2) / (2 * _ROOT_2PI),
    lambda h, a, y: np.exp(-h * h * (1 + a * a) / 2) / (2 * np.pi * (1 + a * a)),
)


@primitive
def _voigt(x: Array, sigma: Array, gamma: Array, in_x: int, in_gamma: int) -> Array:
    """A derivative of the Voigt profile, which is the real part of a function of x + i gamma."""
    order, zeta = in_x + in_gamma, np.asarray(x + 1j * gamma, complex)
    with np.errstate(all="ignore"):
        unit = np.float64(_ROOT_2) * sigma
        z, scale = zeta / unit, _ROOT_2 / _ROOT_2PI / unit ** (order + 1)
        before, near = -1j * _ERF / 2, sp.wofz(z)
        for n in range(order):
            before, near = near, -2 * z * near - 2 * max(n, 1) * before

        # That recurrence cancels in the wings, which are a series around the Lorentzian.
        term = 1j / np.pi * math.factorial(order) * (-1 / zeta) ** order / zeta
        far = term
        for k in range(2, 50, 2):
            term = term * (sigma / zeta) ** 2 * (k + order) * (k + order - 1) / k
            far = far + term
        gaussian = (-1) ** order * sp.eval_hermite(order, z.real) * np.exp(-(z.real**2)) * scale
        far = far + np.where((z.imag < 1e-8) & (np.abs(z) < 30), gaussian, 0)
        return np.real(1j**in_gamma * np.where(np.abs(z) < 7, near * scale, far))[()]


# Sigma enters as time does in the heat equation, which holds at a width of zero too.
scalar_rule(
    _voigt,
    lambda x, sigma, gamma, i, j, y: _voigt(x, sigma, gamma, i + 1, j),
    lambda x, sigma, gamma, i, j, y: sigma * _voigt(x, sigma, gamma, i + 2, j),
    lambda x, sigma, gamma, i, j, y: _voigt(x, sigma, gamma, i, j + 1),
    None,
    None,
)
scalar_rule(
    sp.voigt_profile,
    lambda x, sigma, gamma, y: _voigt(x, sigma, gamma, 1, 0),
    lambda x, sigma, gamma, y: sigma * _voigt(x, sigma, gamma, 2, 0),
    lambda x, sigma, gamma, y: _voigt(x, sigma, gamma, 0, 1),
)
