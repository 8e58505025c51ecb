"""Sums of exponentials that do not overflow: `logsumexp`, `softmax` and `log_softmax`."""

from typing import Any

import numpy as np

from ... import _ir as code
from . import memory
from .elementwise import apply, common_dtype, converted, detached, where
from .indexing import axes_from
from .reductions import all_true, dropped, extreme, floating, total
from .shapes import with_axes
from .values import Numeric, constant, lowers, number


def _shifted(a: Any, axis: Any) -> tuple[Numeric, Numeric]:
    """Subtract the largest element, as a constant, so that no exponential overflows."""
    array = memory.in_memory(floating(a))
    with code.untracked():
        peak = extreme("maximum", array, axis, keepdims=axis is not None)
        peak = detached(where(np.isfinite(peak), peak, 0))
    return array - peak, peak


@lowers("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False) -> Numeric:
    if b is not None:  # Weights that have no logarithm are for the general tier.
        a, b = (memory.stored(memory.numeric(x)) for x in (a, b))
        code.check(number(all_true(apply(np.greater, b, 0))).atom)
        a = apply(np.add, a, apply(np.log, converted(b, common_dtype(floating(a), b))))
    shifted, peak = _shifted(a, axis)
    sums = total(apply(np.exp, shifted), axis, keepdims=axis is not None)
    result = apply(np.log, sums) + peak
    if axis is None and constant(keepdims) and shifted.ndim:
        return with_axes(memory.in_memory(result), list(range(shifted.ndim)))
    return dropped(result, axes_from(axis, shifted.ndim), keepdims)


@lowers("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Numeric:
    weights = memory.stored(apply(np.exp, _shifted(x, axis)[0]))
    return apply(np.divide, weights, total(weights, axis, keepdims=axis is not None))


@lowers("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Numeric:
    shifted = memory.stored(_shifted(x, axis)[0])
    sums = total(apply(np.exp, shifted), axis, keepdims=axis is not None)
    return apply(np.subtract, shifted, apply(np.log, sums))


@lowers("numpy.logaddexp.reduce")
def _log_of_total(array: Any, axis: Any = 0, *, keepdims: Any = False) -> Numeric:
    """Its composite pairs the elements off, by a recursion whose depth depends on the size."""
    return logsumexp(array, axis, keepdims=keepdims)
