"""A matrix that depends on time, kept as polynomials where it is smooth.

An adjoint takes many steps, above all when cotangents come in at many times, and a pullback costs
far more than a step. For a small system it is quicker to find the whole Jacobian at a few times.
"""

import bisect
import itertools

import numpy as np
from numpy.polynomial import chebyshev

from .._types import Array, Function

_DEGREES = np.arange(13)
_NODES = chebyshev.chebpts2(len(_DEGREES))  # They include the ends, so no jump is missed there.
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREES[-1]))
_MOST_HALVINGS = 2


class Table:
    """``f(t)`` between some increasing times, with each element to a relative tolerance.

    Attributes:
        rough: The stretches in which no polynomial fitted.
    """

    def __init__(self, f: Function, times: Array, tolerance: float) -> None:
        self._f, self._tolerance = f, tolerance
        self._starts: list[float] = []
        self._pieces: list[tuple[float, Array | None]] = []
        self.rough: list[tuple[float, float]] = []
        for start, stop in itertools.pairwise(times):
            self._fit(start, stop, _MOST_HALVINGS if stop - start > 1e-9 * np.ptp(times) else -1)

    def _fit(self, start: float, stop: float, halvings: int) -> None:
        series, half = None, (stop - start) / 2
        if halvings >= 0:
            samples = np.stack([self._f(t) for t in start + half * (1 + _NODES)], axis=-1)
            sizes, series = np.max(np.abs(samples), axis=-1), samples @ _TO_SERIES.T
            allowed = self._tolerance * sizes + 1e-14 * sizes.max()
            if not np.all(np.abs(series[..., -2:]).sum(axis=-1) <= allowed):
                series = None
        if series is None and halvings > 0:
            self._fit(start, start + half, halvings - 1)
            self._fit(start + half, stop, halvings - 1)
            return
        self._starts.append(start)
        self._pieces.append((half, series))
        self.rough += [(start, stop)] if series is None else []

    def at(self, t: float) -> Array | None:
        """The matrix, or None in a rough stretch."""
        at = max(bisect.bisect(self._starts, t) - 1, 0)
        half, series = self._pieces[at]
        if series is None:
            return None
        place = min(max((t - self._starts[at]) / half - 1, -1), 1)
        return series @ np.cos(_DEGREES * np.arccos(place))
