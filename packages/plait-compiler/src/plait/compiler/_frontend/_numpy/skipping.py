"""Reductions that leave some elements out: those outside ``where``, or the NaNs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import BOOL
from ..._ir.declined import Declined
from . import memory, reductions
from .elementwise import apply, converted, where
from .ints_as_floats import require_floats
from .reductions import STARTS
from .values import LOWERINGS, Numeric, lowers, number

Reduction = Callable[..., Numeric]


def _replaced(a: Any, is_kept: Any, filler: Any) -> Numeric:
    value, mask = memory.numeric(a), memory.numeric(is_kept)
    if mask.dtype != BOOL or mask.ndim > value.ndim or value.dtype.kind != "f":
        raise Declined("elements are left out of floats only, by a mask that fits them")
    return where(memory.fitted(mask, value.shape, BOOL), value, value.dtype.type(filler))


def _count(a: Numeric, is_kept: Any, axis: Any, keepdims: Any) -> Numeric:
    """How many elements are left. What NumPy makes of none is for the general tier to say."""
    ones = _replaced(memory.filled(a.shape, a.dtype, 1), is_kept, 0)
    count: Numeric = memory.stored(reductions.total(ones, axis, keepdims=keepdims))
    code.check(number(reductions.all_true(count)).atom)
    return count


def _mean(a: Any, is_kept: Any, axis: Any = None, *, keepdims: Any = False) -> Numeric:
    a, is_kept = (memory.stored(memory.numeric(x)) for x in (a, is_kept))
    whole = reductions.total(_replaced(a, is_kept, 0), axis, keepdims=keepdims)
    return apply(np.divide, whole, _count(a, is_kept, axis, keepdims))


def _average(a: Any, *args: Any, where: Any = True, **options: Any) -> Numeric:
    if where is True:
        return reductions.mean(a, *args, **options)
    return _mean(a, where, *args, **options)


def _combined(
    reduce: Reduction, ufunc: Any, a: Any, *args: Any, where: Any = True, **options: Any
) -> Numeric:
    start, filler = options.pop("initial", None), STARTS[ufunc]
    if where is not True and start is None and ufunc.identity is None:
        raise Declined(f"the {ufunc.__name__} with `where` needs `initial`")
    found = reduce(a if where is True else _replaced(a, where, filler), *args, **options)
    if start is None:
        return found
    require_floats(memory.numeric(a))
    first = converted(memory.fitted(number(start), (), found.dtype), found.dtype)
    if ufunc.identity is None:  # A tie would have to be split among all that are in it.
        found = memory.stored(found)
        code.check(number(reductions.all_true(found != first)).atom)
    return apply(ufunc, found, first)


for _name, _ufunc in zip(("sum", "prod", "max", "min"), STARTS, strict=True):
    _lowering = functools.partial(_combined, LOWERINGS[getattr(np, _name)], _ufunc)
    lowers(getattr(np, _name), getattr(np.ndarray, _name))(_lowering)
lowers(np.mean, np.ndarray.mean)(_average)


def _with_numbers(a: Any) -> tuple[Numeric, Numeric]:
    value = memory.stored(memory.numeric(a))
    return value, memory.stored(apply(np.equal, value, value))


@lowers(np.nanmean)
def nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Numeric:
    return _mean(*_with_numbers(a), axis, keepdims=keepdims)


@lowers(np.nanvar)
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Numeric:
    return _mean_square(lambda x: apply(np.square, x), a, axis, ddof, keepdims)


def _mean_square(
    square: Callable[[Any], Numeric], a: Any, axis: Any, ddof: Any, keepdims: Any
) -> Numeric:
    value, is_kept = _with_numbers(a)
    centre = _mean(value, is_kept, axis, keepdims=axis is not None)
    squares = square(_replaced(value - centre, is_kept, 0))
    freedom = memory.stored(converted(_count(value, is_kept, axis, keepdims) - ddof, value.dtype))
    code.check(number(reductions.all_true(freedom > 0)).atom)
    return apply(np.divide, reductions.total(squares, axis, keepdims=keepdims), freedom)


@lowers(np.nanstd)
def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Numeric:
    return reductions.root(_mean_square(reductions.positive_square, a, axis, ddof, keepdims))


def _nan_extreme(ufunc: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> Numeric:
    kept = _replaced(*_with_numbers(a), STARTS[ufunc])
    found = reductions.extreme(ufunc.__name__, kept, axis, keepdims=keepdims)
    code.check(number(reductions.all_true(found != STARTS[ufunc])).atom)
    return found


LOWERINGS[np.nanmax] = functools.partial(_nan_extreme, np.maximum)
LOWERINGS[np.nanmin] = functools.partial(_nan_extreme, np.minimum)
