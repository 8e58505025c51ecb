"""Recursive filters.

With ``*`` for a full convolution, a filter solves ``b * x + a[0] zi = a * y + a[0] zf``, where
``zi`` lies at the start and ``zf`` just past the end. The multipliers of those equations come from
the same recursion, run backward in time, and each cotangent is a correlation with them.
"""

import functools
from typing import Any

import numpy as np
from scipy import signal

from ..._define import composite, rrule
from ..._numpy._arguments import conj
from ..._numpy._borrowed_slopes import evaluate
from ..._numpy._signals._fourier import resized
from ..._types import Array, Cotangents, Pullback
from .._offer import offer


def _multipliers(a: Array, dy: Array, dzf: Array) -> Array:
    """Time is on the last axis, and ``a`` has been conjugated."""
    order, tail = len(a) - 1, dzf / a[0]
    if not order:
        return np.concatenate([dy / a[0], tail], axis=-1)
    lags = np.arange(order)
    state = tail[..., :order] @ resized(a, 2 * order, 0)[lags[:, None] + lags + 1] / -a[0]
    backward, _ = lfilter(np.ones(1, a.dtype), a, dy[..., ::-1], -1, state)
    return np.concatenate([backward[..., ::-1], tail], axis=-1)


def _correlated(multipliers: Array, weights: Array, count: int) -> Array:
    """The first terms of a correlation. Rows end with room for the lags, so they can join."""
    joined = resized(np.ravel(multipliers), count + weights.size - 1, 0)
    return np.correlate(joined, np.ravel(weights), "valid")


def _lfilter_rule(
    b: Array, a: Array, x: Array, axis: int = -1, zi: Array = None
) -> tuple[Any, Pullback]:
    result = lfilter(b, a, x, axis, zi)
    y, zf = (result, None) if zi is None else result
    b, a, length = np.ravel(b), np.ravel(a), y.shape[axis]
    order = max(len(a), len(b)) - 1

    def last(values: Array) -> Array:
        return np.moveaxis(values, axis, -1)

    def pullback(cotangent: Any) -> Cotangents:
        dy = last(cotangent if zi is None else cotangent[0])
        dzf = np.zeros_like(dy, shape=(*dy.shape[:-1], order)) if zi is None else last(cotangent[1])
        multipliers = _multipliers(conj(a), dy, dzf)

        def by_lag(values: Array, count: int) -> Array:
            return _correlated(multipliers, resized(last(values), length + order, -1), count)

        def da() -> Array:
            if zi is None:
                return -by_lag(y, len(a))
            ends = multipliers[..., :order] * conj(last(zi)) - dzf * conj(last(zf) / a[0])
            return resized(np.ravel(np.sum(ends)), len(a), 0) - by_lag(y, len(a))

        def dx() -> Array:
            rows = np.reshape(_correlated(multipliers, b, multipliers.size), multipliers.shape)
            return np.moveaxis(rows[..., :length], -1, axis)

        def dzi() -> Array:
            return np.moveaxis(multipliers[..., :order] * conj(a[0]), -1, axis)

        return lambda: by_lag(x, len(b)), da, dx, None, dzi

    return result, pullback


lfilter = offer(signal.lfilter, rrule)(_lfilter_rule)


@offer(signal.lfilter_zi, composite)
def lfilter_zi(b: Array, a: Array) -> Array:
    """SciPy's own code divides by ``a[0]`` only if that is not 1, and so would lose its slope."""
    order = len(evaluate(signal.lfilter_zi, b, a))
    b, a = np.ravel(b), np.trim_zeros(np.ravel(a), "f")
    terms = resized(b, order + 1, 0) - resized(a, order + 1, 0) * (np.sum(b) / np.sum(a))
    return np.cumsum(terms[:0:-1])[::-1] / a[0]


@offer(signal.sosfilt, rrule)
def sosfilt(sos: Array, x: Array, axis: int = -1, zi: Array = None) -> tuple[Any, Pullback]:
    result = sosfilt(sos, x, axis, zi)
    sections = np.reshape(sos, (-1, 6))

    def pullback(cotangent: Any) -> Cotangents:
        @functools.cache
        def by_section() -> list[Any]:
            return _through_sections(sections, x, axis, zi, cotangent)

        def dsos() -> Array:
            rows = np.stack([np.concatenate([db(), da()]) for db, da, *_ in by_section()])
            # SciPy requires a[0] to be 1, so no step may change it.
            return np.where(np.arange(6) == 3, 0, rows)

        def dx() -> Array:
            if zi is not None:
                return by_section()[0][2]()
            return np.flip(sosfilt(conj(sections), np.flip(cotangent, axis), axis), axis)

        return dsos, dx, None, lambda: np.stack([entries[4]() for entries in by_section()])

    return result, pullback


def _through_sections(sections: Array, x: Array, axis: int, zi: Array, cotangent: Any) -> list[Any]:
    """Run the sections one at a time, and give what the pullback of each returns."""
    pullbacks, entries = [], []
    for at in range(len(sections)):
        state = None if zi is None else zi[at]
        result, pullback = _lfilter_rule(sections[at, :3], sections[at, 3:], x, axis, state)
        x = result if zi is None else result[0]
        pullbacks.append(pullback)
    dy = cotangent if zi is None else cotangent[0]
    for at in reversed(range(len(sections))):
        entries.append(pullbacks[at](dy if zi is None else (dy, cotangent[1][at])))
        dy = entries[-1][2]() if at else None
    return entries[::-1]
