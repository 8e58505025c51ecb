"""Integrating a vector so that each element is accurate, however their sizes differ.

The elements of a gradient have unrelated units, so no norm of the whole vector would do.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.integrate import quad

from ._types import Array, Function

_NODES, _WEIGHTS = legendre.leggauss(21)
# The last two Legendre coefficients of the polynomial through the nodes, from its values.
_TAIL = np.linalg.inv(legendre.legvander(_NODES, 20))[-2:]
_MOST_PANELS = 1000
_NOISE = 1e-12  # An error below this share of the largest element may be only rounding.


class Quadrature(NamedTuple):
    """An integral, that of the absolute value, and the ends of the panels that were needed."""

    value: Array
    size: Array
    mesh: Array
    has_converged: bool


def adaptive(f: Function, mesh: Array, tolerance: float) -> Quadrature:
    """Integrate over a mesh of [0, 1] by Gauss's rule, halving the worst panels."""
    panel = functools.cache(functools.partial(_panel, f))
    most, last = len(mesh) + _MOST_PANELS, np.inf
    while True:
        values, sizes, errors = np.stack([*map(panel, mesh[:-1], mesh[1:])], axis=1)
        size = sizes.sum(axis=0)
        shares = errors / np.maximum(size, max(_NOISE / tolerance * size.max(initial=0), 1e-300))
        error = shares.sum(axis=0).max(initial=0)
        worst = shares.max(axis=1, initial=0)
        is_split = (worst >= worst.max() / 10) & (np.diff(mesh) > 1e-12)
        # The function's own noise may keep the error above the tolerance.
        is_enough = bool(error <= max(10 * tolerance, 1e-6))
        is_stuck = (is_enough and error > last) or not is_split.any() or len(mesh) > most
        if is_stuck or not error > tolerance:
            return Quadrature(values.sum(axis=0), size, mesh, is_enough)
        last = error
        mesh = np.union1d(mesh, (mesh[:-1] + mesh[1:])[is_split] / 2)


def rough_size(f: Function) -> Array:
    """The integral of the absolute value over [0, 1], from one panel."""
    return _panel(f, 0, 1)[1]


def _panel(f: Function, start: float, stop: float) -> Array:
    half = (stop - start) / 2
    samples = np.array([f(t) for t in start + half * (1 + _NODES)])
    value, size = _WEIGHTS @ samples, _WEIGHTS @ np.abs(samples)
    spread = np.maximum(_WEIGHTS @ np.abs(samples - value / 2), 1e-300)
    tail = np.abs(_TAIL @ samples).sum(axis=0)
    # The rule is exact to twice the degree of that polynomial, so a small tail overstates it.
    error = np.minimum(spread * np.minimum(1, 100 * tail / spread) ** 1.5, 10 * tail)
    return half * np.array([value, size, error])


def by_element(
    f: Function, start: float, stop: float, size: Array, tolerance: float, **weight: Any
) -> Array | None:
    """Integrate with QUADPACK, which extrapolates at singularities and takes oscillating weights.

    Gives None if it fails. The elements share most of their nodes, so ``f`` is not run for each.
    """
    remembered = functools.cache(f)
    values = []
    for at, scale in enumerate(np.maximum(size, _NOISE / tolerance * size.max(initial=0))):
        value, error, _, *messages = quad(
            lambda t, at=at: remembered(t)[at],
            *(start, stop),
            full_output=True,
            epsabs=max(tolerance * scale, 1e-300),
            epsrel=tolerance,
            limit=200,
            **weight,
        )
        # Extrapolation gives even a divergent integral a finite value, with a small error.
        # QUADPACK reports that, but also suspects any singular integral that comes to zero.
        allowed = max(10 * tolerance, 1e-5) * max(scale, abs(value))
        diverges = abs(value) > allowed and any("divergent" in text for text in messages[:1])
        if diverges or not error <= allowed:
            return None
        values.append(value)
    return np.array(values)
