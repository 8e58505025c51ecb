"""Initialisers: functions that draw a parameter's first values.

A layer calls one as ``init(rng, shape)`` and converts the result to its own dtype. A shape is
``(*kernel, inputs, outputs)``. Settings are keywords: fix them with `functools.partial`.

>>> from functools import partial
>>> partial(normal, std=0.02)(np.random.default_rng(0), (3, 4)).shape
(3, 4)
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from ._types import Seed, Sizes

__all__ = [
    "fans",
    "glorot_normal",
    "glorot_uniform",
    "identity",
    "kaiming_normal",
    "kaiming_uniform",
    "lecun_normal",
    "normal",
    "ones",
    "orthogonal",
    "sparse",
    "truncated_normal",
    "uniform",
    "zeros",
]

_Values = NDArray[np.float64]

_RELU_GAIN = math.sqrt(2)
_TRUNCATED_STD = 0.8796256610342398  # That of a standard normal cut off at ±2.


def fans(shape: Sizes) -> tuple[int, int]:
    """Count the inputs to each output, and the outputs of each input. A vector has one input.

    >>> fans((3, 3, 2, 8))
    (18, 72)
    """
    *kernel, inputs, outputs = (1,) * (2 - len(shape)) + tuple(shape)
    taps = math.prod(kernel)
    return inputs * taps, outputs * taps


def zeros(rng: Seed, shape: Sizes) -> _Values:
    """Fill with 0.

    >>> zeros(None, (2,))
    array([0., 0.])
    """
    return np.zeros(shape)


def ones(rng: Seed, shape: Sizes) -> _Values:
    """Fill with 1.

    >>> ones(None, (2,))
    array([1., 1.])
    """
    return np.ones(shape)


def uniform(rng: Seed, shape: Sizes, *, low: float = 0.0, high: float = 1.0) -> _Values:
    """Draw uniformly from ``[low, high)``.

    >>> uniform(0, (2, 3), low=-0.1, high=0.1).shape
    (2, 3)
    """
    return np.random.default_rng(rng).uniform(low, high, shape)


def normal(rng: Seed, shape: Sizes, *, mean: float = 0.0, std: float = 1.0) -> _Values:
    """Draw from a normal distribution.

    >>> normal(0, (2, 3), std=0.02).shape
    (2, 3)
    """
    return np.random.default_rng(rng).normal(mean, std, shape)


def truncated_normal(
    rng: Seed,
    shape: Sizes,
    *,
    mean: float = 0.0,
    std: float = 1.0,
    low: float = -2.0,
    high: float = 2.0,
) -> _Values:
    """Draw from the part of a normal distribution between the values ``low`` and ``high``.

    >>> bool(np.abs(truncated_normal(0, (1000,))).max() <= 2)
    True
    """
    if not (low < high and std > 0):
        raise ValueError(
            f"truncated_normal needs low < high and std > 0, and got {low=}, {high=}, {std=}."
        )
    rng = np.random.default_rng(rng)
    start, stop = (low - mean) / std, (high - mean) / std
    sign = -1.0 if stop <= 0 else 1.0
    start, stop = sorted([sign * start, sign * stop])
    draws = np.empty(0)
    while (missing := math.prod(shape) - draws.size) > 0:
        draws = np.concatenate([draws, _draw_between(rng, missing, start, stop)])
    return np.reshape(mean + sign * std * draws, shape)


def _draw_between(rng: np.random.Generator, tries: int, start: float, stop: float) -> _Values:
    """Try for standard normals in a range with ``stop > 0``. A fixed share of tries succeed."""
    mode = max(start, 0.0)
    if (stop - start) * max(mode, 1.0) < 2:  # The density varies little over so short a range.
        draws = rng.uniform(start, stop, tries)
        log_chance = (mode**2 - draws**2) / 2
    elif start > 0:  # A tail is close to an exponential distribution.
        rate = (start + math.hypot(start, 2)) / 2
        draws = start + rng.exponential(1 / rate, tries)
        log_chance = -((draws - rate) ** 2) / 2
    else:
        draws = rng.standard_normal(tries)
        return draws[(start <= draws) & (draws <= stop)]
    return draws[(rng.random(tries) < np.exp(log_chance)) & (draws <= stop)]


def glorot_uniform(rng: Seed, shape: Sizes, *, gain: float = 1.0) -> _Values:
    """Draw uniformly, with variance ``gain**2 * 2 / (fan_in + fan_out)``. Also named Xavier's.

    >>> round(float(glorot_uniform(0, (100, 100)).std()), 2)
    0.1
    """
    limit = gain * math.sqrt(6 / max(sum(fans(shape)), 1))
    return uniform(rng, shape, low=-limit, high=limit)


def glorot_normal(rng: Seed, shape: Sizes, *, gain: float = 1.0) -> _Values:
    """Draw from a normal distribution with the variance of `glorot_uniform`.

    >>> round(float(glorot_normal(0, (100, 100)).std()), 2)
    0.1
    """
    return normal(rng, shape, std=gain * math.sqrt(2 / max(sum(fans(shape)), 1)))


def kaiming_uniform(rng: Seed, shape: Sizes, *, gain: float = _RELU_GAIN) -> _Values:
    """Draw uniformly, with variance ``gain**2 / fan_in``. The default gain suits `relu`.

    >>> round(float(kaiming_uniform(0, (200, 50)).std()), 2)
    0.1
    """
    limit = gain * math.sqrt(3 / max(fans(shape)[0], 1))
    return uniform(rng, shape, low=-limit, high=limit)


def kaiming_normal(rng: Seed, shape: Sizes, *, gain: float = _RELU_GAIN) -> _Values:
    """Draw from a normal distribution with the variance of `kaiming_uniform`.

    >>> round(float(kaiming_normal(0, (200, 50)).std()), 2)
    0.1
    """
    return normal(rng, shape, std=gain / math.sqrt(max(fans(shape)[0], 1)))


def lecun_normal(rng: Seed, shape: Sizes, *, gain: float = 1.0) -> _Values:
    """Draw normal values cut off at two deviations, with variance ``gain**2 / fan_in``.

    >>> round(float(lecun_normal(0, (100, 100)).std()), 2)
    0.1
    """
    std = gain / math.sqrt(max(fans(shape)[0], 1))
    return truncated_normal(rng, shape) * (std / _TRUNCATED_STD)


def orthogonal(rng: Seed, shape: Sizes, *, gain: float = 1.0) -> _Values:
    """Draw a ``(fan_in, outputs)`` matrix whose columns, or rows if fewer, are orthonormal.

    >>> weight = orthogonal(0, (5, 3))
    >>> np.allclose(weight.T @ weight, np.eye(3))
    True
    """
    _check_matrix("orthogonal", shape)
    rows, columns = math.prod(shape[:-1]), shape[-1]
    q, r = np.linalg.qr(normal(rng, (max(rows, columns), min(rows, columns))))
    q = q * np.copysign(gain, np.diagonal(r) * gain)  # LAPACK's own signs are not uniform.
    return np.ascontiguousarray(q if rows >= columns else q.T).reshape(shape)


def sparse(rng: Seed, shape: Sizes, *, sparsity: float, std: float = 0.01) -> _Values:
    """Draw from a normal distribution, then zero a fraction of each input's weights.

    >>> (sparse(0, (2, 10), sparsity=0.7) == 0).sum(axis=1)
    array([7, 7])
    """
    _check_matrix("sparse", shape)
    if not 0 <= sparsity <= 1:
        raise ValueError(f"sparse needs a sparsity between 0 and 1, and got {sparsity}.")
    rng = np.random.default_rng(rng)
    values = normal(rng, shape, std=std)
    values[..., : math.ceil(round(sparsity * shape[-1], 9))] = 0
    return rng.permuted(values, axis=-1)


def identity(rng: Seed, shape: Sizes, *, gain: float = 1.0) -> _Values:
    """Make a weight that passes its input on: an identity matrix at the middle of the kernel.

    A vector is taken for a bias, and is zero.

    >>> identity(None, (2, 3))
    array([[1., 0., 0.],
           [0., 1., 0.]])
    """
    values = np.zeros(shape)
    if len(shape) >= 2:
        values[tuple((size - 1) // 2 for size in shape[:-2])] = gain * np.eye(shape[-2], shape[-1])
    return values


def _check_matrix(name: str, shape: Sizes) -> None:
    if len(shape) < 2:
        raise ValueError(
            f"{name} makes weights with at least two axes, and was asked for shape {shape}. "
            "Use another initialiser for a vector."
        )
