"""The elementwise functions that activations and losses need, and that NumPy does not have."""

import math

import numpy as np

from plait import rules

from ._types import Array

NORMAL_RANGE = 40.0  # Beyond this, the normal density and tail are zero even in float64.
LOGISTIC_RANGE = 1000.0  # Beyond this, the logistic function is 0 or 1 even in float64.
_PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)

# For a >= 0 and t = 4 / (4 + a), the normal tail above a is t * exp(-a**2 / 2) * P(2 * t - 1).
# These are Chebyshev fits of P, highest power first, that are good to rounding in each precision.
_SINGLE_TAIL = (
    3.933014e-05,
    3.233142e-05,
    -0.00039094672,
    -0.00086904195,
    0.0018780578,
    0.015098824,
    0.04663168,
    0.09678439,
    0.1519741,
    0.18882129,
)
_DOUBLE_TAIL = (
    -4.2251849663443865e-10,
    3.2194702725973914e-10,
    4.021942231702269e-09,
    -4.9047785068978554e-09,
    -1.971577506765243e-08,
    4.058220000047186e-08,
    6.622090712937734e-08,
    -2.567718236790029e-07,
    -1.5627928488370912e-07,
    1.480739436967582e-06,
    1.7867731253140563e-07,
    -8.786406361816823e-06,
    -4.769299895970303e-07,
    5.777378556906754e-05,
    3.333605502468967e-05,
    -0.00040770462145862875,
    -0.0008699230895513015,
    0.0018850472422224176,
    0.01509914372261811,
    0.04663046448989479,
    0.09678435018555584,
    0.15197416049297327,
    0.18882128260393788,
)


def check_real(x: Array) -> None:
    """Refuse complex numbers, for which these functions' rules would give wrong gradients."""
    if np.iscomplexobj(x):
        raise TypeError(
            f"This activation or loss is for real numbers, and got {np.result_type(x)}. Apply it "
            "to the real and imaginary parts, or to the absolute value."
        )


def clamp(x: Array, limit: float) -> Array:
    """Bring ``x`` within ``±limit``, so that a factor which is zero out there never meets inf."""
    return np.minimum(np.maximum(x, -limit), limit)


@rules.primitive
def normal_cdf(x: Array) -> Array:
    """Give ``(1 + erf(x / sqrt(2))) / 2``, with its relative accuracy kept in the lower tail."""
    check_real(x)
    distance = np.minimum(np.abs(x), NORMAL_RANGE)
    is_single = distance.dtype == np.float32 or distance.dtype == np.float16
    first, *rest = _SINGLE_TAIL if is_single else _DOUBLE_TAIL
    t = 4 / (4 + distance)
    u = 2 * t - 1
    tail = first * u
    for coefficient in rest[:-1]:
        tail += coefficient
        tail *= u
    tail += rest[-1]
    tail *= t
    tail *= np.exp(-0.5 * distance * distance)
    return np.abs((x > 0) - tail)


def normal_density(x: Array) -> Array:
    """Give the derivative of `normal_cdf`, for ``x`` within ``±NORMAL_RANGE``."""
    return np.exp(-0.5 * x * x) * _PEAK_DENSITY


@rules.primitive
def logistic(x: Array) -> Array:
    """Give ``1 / (1 + exp(-x))``."""
    with np.errstate(over="ignore"):  # Dividing by the overflowed value gives the right zero.
        return 1 / (1 + np.exp(-1.0 * x))


@rules.primitive
def _logistic_slope(x: Array) -> Array:
    with np.errstate(over="ignore"):
        return 0.5 / (1 + np.cosh(1.0 * x))


@rules.primitive
def log1p_exp(x: Array) -> Array:
    """Give ``log(1 + exp(x))``. Unlike ``np.logaddexp``, it is made of vectorised loops."""
    check_real(x)
    return np.maximum(x, 0) + np.log1p(np.exp(-1.0 * np.abs(x)))


@rules.primitive
def rectify(x: Array) -> Array:
    """Give ``max(x, 0)``, whose slope at the kink is 0 where that of ``np.maximum`` is a half."""
    check_real(x)
    return np.maximum(x, 0)


rules.scalar_rule(normal_cdf, lambda x, y: normal_density(clamp(x, NORMAL_RANGE)))
rules.scalar_rule(logistic, lambda x, y: _logistic_slope(x))
rules.scalar_rule(_logistic_slope, lambda x, y: -y * np.tanh(x / 2))
rules.scalar_rule(log1p_exp, lambda x, y: logistic(x))
rules.scalar_rule(rectify, lambda x, y: x > 0)
