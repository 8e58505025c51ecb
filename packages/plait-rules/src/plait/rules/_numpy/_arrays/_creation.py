"""Making arrays from a fill value, or from the ends of a range."""

import itertools
from typing import Any

import numpy as np

from ..._define import composite
from ..._stop_gradient import stop_gradient
from ..._types import Array
from .._arguments import UNSET, beside, ensure_array, is_complex, lying_along, shape_of
from .._borrowed_slopes import evaluate, with_derivatives_of
from ._conversion import array, converted
from ._scattering import written


@composite(np.full)
def full(
    shape: Any,
    fill_value: Array,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Array:
    fill_value = ensure_array(converted(fill_value, dtype))
    return written(np.empty_like(fill_value, shape=shape, order=order), ..., fill_value)


@composite(np.full_like)
def full_like(
    a: Array,
    fill_value: Array,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    blank = np.empty_like(a, dtype, order, shape=shape)
    return written(blank, ..., converted(fill_value, blank.dtype))


@composite(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: int = -1, *, like: Any = None) -> Array:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if len(items) < count:
        raise ValueError(
            f"iterator too short: Expected {count} but iterator had only {len(items)}."
        )
    return array(items, np.dtype(dtype).base)


@composite(np.arange)
def arange(
    start: Any = UNSET,
    stop: Any = UNSET,
    step: Any = None,
    dtype: Any = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Array:
    if stop is UNSET or stop is None:
        start, stop = 0, start
    start, step = 0 if start is UNSET else start, 1 if step is None else step
    value = beside(like, evaluate(np.arange, start, stop, step, dtype))
    return _unless_integers(start + beside(value, np.arange(len(value))) * step, value)


def _unless_integers(formula: Array, value: Array) -> Array:
    return with_derivatives_of(formula, value) if value.dtype.kind in "fc" else value


def _line(start: Array, stop: Array, num: int, endpoint: bool, axis: int) -> Array:
    rise = ensure_array(stop - start)
    fractions = beside(rise, np.linspace(0, 1, num, endpoint=endpoint))
    return np.moveaxis(start + lying_along(fractions, 0, rise.ndim + 1) * rise, 0, axis)


@composite(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    value, step = evaluate(np.linspace, start, stop, num, endpoint, True, dtype, axis)
    points = _unless_integers(_line(start, stop, num, endpoint, axis), value)
    if not retstep:
        return points
    gaps = num - 1 if endpoint else num
    return points, with_derivatives_of((stop - start) / gaps, step) if gaps > 0 else step


@composite(np.logspace)
def logspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    base: Array = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    value = evaluate(np.logspace, start, stop, num, endpoint, base, dtype, axis)
    ends = [x if shape_of(x) else beside(value, ensure_array(x)) for x in (start, stop, base)]
    start, stop, base = np.broadcast_arrays(*ends)
    powers = base ** _line(start, stop, num, endpoint, 0)
    return _unless_integers(np.moveaxis(powers, 0, axis), value)


@composite(np.geomspace)
def geomspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    value = evaluate(np.geomspace, start, stop, num, endpoint, dtype, axis)
    # Each end is measured against itself, so no logarithm is near a branch cut.
    first, last = [np.log(end / stop_gradient(end)) for end in (start, stop)]
    points = value
    if not is_complex(value) and (is_complex(start) or is_complex(stop)):  # dtype took real parts.
        points = evaluate(np.geomspace, start, stop, num, endpoint, axis=axis)
    return _unless_integers(points * np.exp(_line(first, last, num, endpoint, axis)), value)
