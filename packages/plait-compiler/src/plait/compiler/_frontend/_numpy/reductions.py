"""Sums, extremes and running totals."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import BOOL, F64, INT, ONE, ZERO, Atom, DType, builder
from ..._ir.declined import Declined
from ..._ir.statements import Accumulate
from . import maps, memory
from .creation import diagonal
from .elementwise import apply, converted, where
from .indexing import axes_from, axis_from
from .operations import Tangents, operation
from .primitives import is_nan
from .shapes import as_vector, with_axes
from .values import LOWERINGS, Array, Number, Numeric, constant, dtype_from, lowers, number

STARTS = {np.add: 0, np.multiply: 1, np.maximum: -math.inf, np.minimum: math.inf}


def _as_total(a: Any, dtype: Any) -> Numeric:
    """An array in the dtype that its sum or product has."""
    value = memory.numeric(a)
    wanted = dtype_from(dtype, np.zeros(0, value.dtype).sum().dtype)
    if wanted == BOOL:
        raise Declined("a total of type bool is outside the native subset")
    return converted(value, wanted)


def _reduced(value: Numeric, axes: list[int], combine: str, start: Any) -> Array:
    """Reduce into memory, keeping the rank."""
    result = memory.allocate(_reduced_shape(value, axes), value.dtype)
    _reduce_into(result, value, combine, start)
    return result


def _reduced_shape(value: Numeric, axes: list[int]) -> list[Atom]:
    return [ONE if axis in axes else size for axis, size in enumerate(value.shape)]


def _reduce_into(result: Array, value: Numeric, combine: str, start: Any) -> None:
    maps.fill(result, number(start))
    with maps.each(value.shape):
        item = maps.element(value, value.shape)
        code.write(maps.spread(result, value.shape), item, combine)


def dropped(value: Numeric, axes: list[int], keepdims: Any) -> Numeric:
    if constant(keepdims) or not value.ndim:
        return value
    kept = [axis for axis in range(value.ndim) if axis not in axes]
    return memory.loaded(memory.in_memory(value).permuted(kept))


@lowers(np.sum, np.ndarray.sum)
def total(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Numeric:
    value = _as_total(a, dtype)
    axes = axes_from(axis, value.ndim)
    if len(axes) < value.ndim or (constant(keepdims) and axes):
        return dropped(_reduced(value, axes, "add", 0), axes, keepdims)
    zero = code.const(0, value.dtype)
    result = code.cell_holding(zero)
    with maps.each(value.shape):
        code.emit(Accumulate(result, maps.element(value, value.shape), builder().is_tracking))
    return Number(code.copy(result))


def _count(value: Numeric, axis: Any) -> Atom:
    return code.product([value.shape[at] for at in axes_from(axis, value.ndim)])


def floating(a: Any) -> Numeric:
    value = memory.numeric(a)
    return value if value.dtype.kind == "f" else converted(value, F64)


@lowers(np.mean, np.ndarray.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Numeric:
    value = floating(a)
    if (value := converted(value, dtype_from(dtype, value.dtype))).dtype.kind != "f":
        raise Declined("a mean in integers is outside the native subset")
    count = Number(code.cast(_count(value, axis), value.dtype))
    return apply(np.divide, total(value, axis, keepdims=keepdims), count)


@lowers(np.var, np.ndarray.var)
def variance(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Numeric:
    return _mean_square(functools.partial(apply, np.square), a, axis, ddof, keepdims)


def _mean_square(
    square: Callable[[Any], Numeric], a: Any, axis: Any, ddof: Any, keepdims: Any
) -> Numeric:
    value = memory.stored(floating(a))
    squares = square(value - mean(value, axis, keepdims=axis is not None))
    freedom = converted(apply(np.maximum, Number(_count(value, axis)) - ddof, 0), value.dtype)
    return apply(np.divide, total(squares, axis, keepdims=keepdims), freedom)


def kept_positive(powers: Numeric, value: Numeric) -> Numeric:
    """Add what rounding will drop, so that only the powers of zeros have a sum of zero."""
    trace = where(value == 0, powers.dtype.type(0), np.finfo(powers.dtype).tiny)
    return apply(np.add, powers, trace)


def positive_square(value: Numeric) -> Numeric:
    return kept_positive(apply(np.square, value), value)


def in_range(powers: Numeric) -> Numeric:
    """Leave sums of powers that overflow, or nearly vanish, to the general tier, which rescales."""
    sums: Numeric = memory.stored(powers)
    limits = np.finfo(sums.dtype)
    least = float(limits.tiny / limits.eps**2)
    code.check(~number(any_true((sums == math.inf) | ((sums > 0) & (sums < least)))).atom)
    return sums


def root(squares: Numeric) -> Numeric:
    """A square root whose slope at zero is zero, as that of a norm is."""
    squares = in_range(squares)
    return memory.strong(where(squares == 0, squares.dtype.type(0), apply(np.sqrt, squares)))


@lowers(np.std, np.ndarray.std)
def deviation(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Numeric:
    return root(_mean_square(positive_square, a, axis, ddof, keepdims))


def extreme(name: str, a: Any, axis: Any = None, *, keepdims: Any = False) -> Numeric:
    array = memory.in_memory(a)
    if array.dtype == BOOL:
        return (any_true if name == "maximum" else all_true)(array, axis, keepdims=keepdims)
    axes = axes_from(axis, array.ndim)
    code.check(_count(array, axis) > 0)
    low, high = (-math.inf, math.inf) if array.dtype.kind == "f" else _limits(array.dtype)
    result = memory.allocate(_reduced_shape(array, axes), array.dtype)

    def is_chosen() -> Numeric:
        return apply(np.logical_or, array == result, np.isnan(array))

    def linearised(d: Tangents) -> None:
        ties = _reduced(converted(is_chosen(), array.dtype), axes, "add", 0)
        maps.fill(ties, 1 / ties)
        _reduce_into(d[result], where(is_chosen(), d[array] * ties, 0), "add", 0)

    with operation([array], [result], linearised):
        _reduce_into(result, array, name, array.dtype.type(low if name == "maximum" else high))
    return dropped(result, axes, keepdims) if array.ndim else memory.loaded(result)


def _limits(dtype: DType) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


@lowers(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Numeric:
    return total(converted(memory.numeric(a), BOOL), axis, keepdims=keepdims)


@lowers(np.any, np.ndarray.any)
def any_true(a: Any, axis: Any = None, *, keepdims: Any = False) -> Numeric:
    return apply(np.greater, count_nonzero(a, axis, keepdims=keepdims), 0)


@lowers(np.all, np.ndarray.all)
def all_true(a: Any, axis: Any = None, *, keepdims: Any = False) -> Numeric:
    return apply(np.equal, count_nonzero(apply(np.logical_not, a), axis, keepdims=keepdims), 0)


@lowers(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Numeric:
    a, b = (memory.stored(memory.numeric(x)) for x in (a, b))
    result: Numeric = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return result


@lowers(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return LOWERINGS[bool](all_true(isclose(a, b, rtol, atol)))


def lines_along(a: Any, axis: Any) -> tuple[Array, list[int]]:
    """Move the axis to work along to the end, and give the order that moves it back."""
    array = memory.in_memory(a)
    if axis is None:
        return memory.in_memory(as_vector(array)), [0]
    axis = axis_from(axis, array.ndim)
    order = [*range(axis), *range(axis + 1, array.ndim), axis]
    return array.permuted(order), [order.index(at) for at in range(array.ndim)]


def _running(ufunc: Any, a: Any, axis: Any = None, dtype: Any = None) -> Array:
    lines, order = lines_along(_as_total(a, dtype), axis)
    is_extreme = ufunc in (np.maximum, np.minimum)
    if ufunc is np.logaddexp:  # Equal infinities are a tie too.
        first = lines.part(ZERO, code.minimum(lines.shape[-1], ONE), lines.ndim - 1)
        code.check(~number(any_true(lines == math.inf) | any_true(first == -math.inf)).atom)
    if order != sorted(order) and lines.strides[-2] is ONE and not is_extreme:
        return _running_by_slices(ufunc, lines.permuted(order), order.index(lines.ndim - 1))
    result = memory.allocate(lines.shape, lines.dtype)
    start = code.const(STARTS.get(ufunc, ufunc.identity), result.dtype)
    with maps.each_index(lines.shape[:-1]) as outer:
        so_far = code.cell_holding(start)
        with code.repeat(lines.shape[-1]) as at:
            before, item = code.copy(so_far), code.read(lines.element(*outer, at))
            if is_extreme:  # The rule pairs them off in another order, which matters in a tie.
                code.check(~before.equals(item))
            value = apply(ufunc, Number(before), Number(item))
            code.copy(maps.element(value, ()), so_far)
            maps.fill(result.at(*outer, at), value)
    return result.permuted(order)


def _running_by_slices(ufunc: Any, array: Array, axis: int) -> Array:
    """Take a step along every line at once. The lines lie side by side, so it runs on vectors."""
    result, length = memory.allocate(array.shape, array.dtype), array.shape[axis]
    begun = code.minimum(length, ONE)
    maps.fill(result.part(ZERO, begun, axis), array.part(ZERO, begun, axis))
    with code.repeat(length - begun) as at:
        before, item = result.part(at, ONE, axis), array.part(at + 1, ONE, axis)
        maps.fill(result.part(at + 1, ONE, axis), apply(ufunc, before, item))
    return result


@lowers(np.prod, np.ndarray.prod)
def prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Numeric:
    result = _as_total(a, dtype)
    if not (axes := axes_from(axis, result.ndim)):
        return total(result, (), dtype)
    for along in sorted(axes, reverse=True):
        result = _product_along(result, along)
    return with_axes(memory.in_memory(result), axes) if constant(keepdims) else result


def _product_along(a: Numeric, axis: int) -> Numeric:
    lines, _ = lines_along(a, axis)
    result = memory.allocate(lines.shape[:-1], lines.dtype)
    one = code.const(1, result.dtype)
    with maps.each_index(result.shape) as outer:
        so_far = code.cell_holding(one)
        with code.repeat(lines.shape[-1]) as at:
            code.copy((Number(code.copy(so_far)) * lines.at(*outer, at)).atom, so_far)
        code.write(result.element(*outer), code.copy(so_far))
    return memory.loaded(result)


def _position_of(beats: str, a: Any, axis: Any = None, *, keepdims: Any = False) -> Numeric:
    array = memory.in_memory(a)
    lines, _ = lines_along(array, axis)
    code.check(lines.shape[-1] > 0)
    result = memory.allocate(lines.shape[:-1], INT)
    with code.untracked(), maps.each_index(result.shape) as outer:
        found = code.cell_holding(ZERO)
        with code.repeat(lines.shape[-1]) as at:
            leader = code.copy(found)
            best, item = (code.read(lines.element(*outer, index)) for index in (leader, at))
            is_better = (getattr(item, beats)(best) | is_nan(item)) & ~is_nan(best)
            code.copy(code.select(is_better, at, leader), found)
        code.write(result.element(*outer), code.copy(found))
    return memory.loaded(with_axes(result, axes_from(axis, array.ndim) * bool(constant(keepdims))))


for _owner in (np, np.ndarray):
    LOWERINGS[_owner.max] = functools.partial(extreme, "maximum")
    LOWERINGS[_owner.min] = functools.partial(extreme, "minimum")
    LOWERINGS[_owner.cumsum] = functools.partial(_running, np.add)
    LOWERINGS[_owner.cumprod] = functools.partial(_running, np.multiply)
    LOWERINGS[_owner.argmax] = functools.partial(_position_of, "__gt__")
    LOWERINGS[_owner.argmin] = functools.partial(_position_of, "__lt__")
LOWERINGS[np.amax], LOWERINGS[np.amin] = LOWERINGS[np.max], LOWERINGS[np.min]


@lowers(np.trace, np.ndarray.trace)
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Numeric:
    return total(diagonal(a, offset, axis1, axis2), -1, dtype)


def _accumulate(ufunc: Any, array: Any, axis: Any = 0) -> Array:
    value = memory.numeric(array)
    if value.dtype.kind != "f" or axis is None:
        raise Declined(f"np.{ufunc.__name__}.accumulate is compiled for one axis of floats")
    return _running(ufunc, value, axis)


for _ufunc in (np.maximum, np.minimum, np.logaddexp):
    LOWERINGS[f"numpy.{_ufunc.__name__}.accumulate"] = functools.partial(_accumulate, _ufunc)
