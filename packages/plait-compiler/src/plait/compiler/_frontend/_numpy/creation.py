"""New arrays: filled, counted or copied."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from plait import devices
from plait.rules.engine import as_array

from ... import _ir as code
from ..._ir import F64, INT, ONE, ZERO, Atom, DType
from ..._ir.declined import Declined
from . import maps, memory
from .elementwise import converted, into
from .indexing import axes_from, get, steps_between
from .ints_as_floats import require_floats
from .values import (
    LOWERINGS,
    Array,
    Number,
    Numeric,
    ScalarType,
    constant,
    dtype_from,
    lowers,
    number,
)


def shape_from(given: Any) -> list[Atom]:
    sizes = [memory.size_from(s) for s in (given if isinstance(given, tuple | list) else [given])]
    for size in sizes:
        code.check(code.op("within", size, 2**48))
    return sizes


def _finished(array: Array, *, has_c_order: bool = True) -> Numeric:
    array.has_c_order = has_c_order
    return memory.strong(memory.loaded(array), ScalarType.BOXED)


def _is_by_rows(order: Any, known: str = "CFAK") -> bool:
    """Memory is always laid out by rows here. Only `reshape` could tell that NumPy's is not."""
    if order not in tuple(known):
        raise Declined(f"order={order!r} is outside the native subset")
    return bool(order == "C")


def _full(sizes: Any, value: Any, dtype: Any, *, has_c_order: bool = True) -> Numeric:
    array = memory.filled(sizes, dtype, memory.fitted(value, tuple(sizes), dtype))
    return _finished(array, has_c_order=has_c_order)


@lowers(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Numeric:
    value, has_c_order = memory.numeric(fill_value), _is_by_rows(order, "CF")
    return _full(shape_from(shape), value, dtype_from(dtype, value.dtype), has_c_order=has_c_order)


@lowers(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Numeric:
    like = memory.numeric(a)
    if dtype is None and type(fill_value) is not int:
        require_floats(like)
    sizes = like.shape if shape is None else shape_from(shape)
    has_c_order = like.ndim < 2 or (isinstance(like, Array) and like.has_c_order)
    return _full(sizes, fill_value, dtype_from(dtype, like.dtype), has_c_order=has_c_order)


def _constant(value: int, shape: Any, dtype: Any = None, order: Any = "C") -> Numeric:
    return full(shape, value, dtype_from(dtype, F64), order)


@lowers(np.ndarray)
def uninitialised(shape: Any, dtype: Any = None, *, order: Any = "C") -> Numeric:
    return _constant(0, shape, dtype, order)


def _constant_like(value: int, a: Any, dtype: Any = None, *, shape: Any = None) -> Numeric:
    return full_like(a, value, dtype, shape=shape)


for _name, _value in (("zeros", 0), ("empty", 0), ("ones", 1)):
    LOWERINGS[getattr(np, _name)] = functools.partial(_constant, _value)
    LOWERINGS[getattr(np, f"{_name}_like")] = functools.partial(_constant_like, _value)


@lowers(np.copyto)
def copyto(dst: Any, src: Any) -> None:
    into(dst, memory.numeric(src))


@lowers(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: Any = 0
) -> Numeric:
    if constant(copy) is not True:
        raise Declined("np.array is compiled only where it copies: use np.asarray")
    has_c_order = _is_by_rows(order)
    if dtype is not None and not isinstance(object, Numeric):
        _check_range(object, dtype_from(dtype, F64))
    if isinstance(object, list | tuple):
        result, has_c_order = memory.from_nested(object, dtype), order != "F"
    else:
        value = memory.numeric(object)
        result = memory.copied(value, dtype_from(dtype, value.dtype))
    sizes = (ONE,) * (constant(ndmin) - result.ndim) + result.shape
    return _finished(memory.contiguous(result.pointer, sizes), has_c_order=has_c_order)


def _check_range(items: Any, dtype: DType) -> None:
    """NumPy wraps an array's elements to fit a type of integers, but refuses those of a list."""
    if dtype.kind in "iu" and (given := memory.in_memory(items)).dtype != dtype:
        flat = memory.contiguous(memory.copied(given).pointer, [code.product(given.shape)])
        with code.repeat(flat.shape[0]) as at:
            memory.fitted(number(flat.at(at)), (), dtype)


LOWERINGS[as_array] = array
LOWERINGS[devices.unwrap] = lambda x: x
LOWERINGS[devices.device_of] = lambda x: "cpu"


@lowers(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None) -> Numeric:
    if isinstance(a, Numeric) and dtype_from(dtype, a.dtype) == a.dtype:
        return memory.strong(a, ScalarType.BOXED)
    return array(a, dtype)


@lowers(np.copy)
def copy(a: Any, order: Any = "K") -> Numeric:
    return array(a, order=order)


@lowers("copy.copy", "copy.deepcopy")
def copy_object(x: Any) -> Numeric:
    if not isinstance(x, Numeric):
        raise Declined("only numbers and arrays can be copied by the native tier")
    return x if isinstance(x, Number) else array(x)


@lowers(np.ndarray.copy)
def copy_method(a: Numeric, /, order: Any = "C") -> Numeric:
    return a if isinstance(a, Number) else array(a, order=order)


@lowers(np.astype, np.ndarray.astype)
def astype(a: Numeric, /, dtype: Any, *, copy: Any = True) -> Numeric:
    wanted = dtype_from(dtype, F64)
    if isinstance(a, Number):
        return memory.strong(converted(a, wanted), a.scalar_type)
    return array(a, wanted) if constant(copy) else asarray(a, wanted)


def diagonal_of(matrix: Array, k: int = 0) -> Array:
    """A view of a diagonal of the last two axes."""
    *batch, rows, columns = matrix.shape
    *outer, down, across = matrix.strides
    size = code.op("minimum", rows - max(-k, 0), columns - max(k, 0))
    size = rows if rows is columns and not k else code.op("maximum", size, 0)
    shift = across * k if k > 0 else down * -k
    return matrix.viewed([*batch, size], [*outer, down + across], shift)


@lowers(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Numeric:
    result = memory.filled(shape_from((N, N if M is None else M)), dtype_from(dtype, F64))
    maps.fill(diagonal_of(result, constant(k)), number(1), overwrites=True)
    return _finished(result)


@lowers(np.identity)
def identity(n: Any, dtype: Any = None) -> Numeric:
    return eye(n, dtype=dtype)


@lowers(np.diagonal, np.ndarray.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    array = memory.in_memory(a)
    axes = axes_from((axis1, axis2), array.ndim)
    matrices = array.permuted([*[at for at in range(array.ndim) if at not in axes], *axes])
    return replace(diagonal_of(matrices, constant(offset)), is_read_only=True)


@lowers(np.diag)
def diag(v: Any, k: Any = 0) -> Numeric:
    """Its composite writes through index arrays, which takes five more arrays and a copy."""
    value = memory.numeric(v)
    if value.ndim > 2:
        raise Declined("np.diag needs a vector or a matrix")
    if value.ndim != 1:
        return diagonal(value, k)
    size = value.shape[0] + abs(constant(k))
    result = memory.filled([size, size], value.dtype)
    line = diagonal_of(result, constant(k)).part(ZERO, value.shape[0])
    maps.fill(line, value, overwrites=True)
    return _finished(result)


@lowers(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if not isinstance(a, Array) or a.ndim != 2:
        raise Declined("only the diagonal of a matrix is compiled")
    if memory.numeric(val).ndim > 1:
        raise Declined("a diagonal is filled from a number or a vector only")
    memory.assign(diagonal_of(a), val)


def _triangle(compare: Any, m: Any, k: Any = 0) -> Numeric:
    value = memory.numeric(m)
    if value.ndim < 2:
        raise Declined("a triangle is taken of something other than a matrix")
    rows, columns = (counting(size) for size in value.shape[-2:])
    is_kept = compare(columns, get(rows, (slice(None), None)) + k)
    return LOWERINGS[np.where](is_kept, value, value.dtype.type(0))  # type: ignore[no-any-return]


LOWERINGS[np.tril] = functools.partial(_triangle, np.less_equal)
LOWERINGS[np.triu] = functools.partial(_triangle, np.greater_equal)


def counting(count: Atom) -> Array:
    result = memory.allocate([count], INT)
    with code.repeat(count) as index:
        code.write(result.element(index), index)
    return result


@lowers(np.arange)
def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, like: Any = None
) -> Numeric:
    if not (like is None or (isinstance(like, Numeric) and like.ndim)):
        raise Declined("np.arange is compiled with `like` only for an array")
    first, last, stride = map(number, (0, start, step) if stop is None else (start, stop, step))
    code.check(~stride.atom.equals(0))
    if not any(x.atom.is_float for x in (first, last, stride)):
        count = steps_between(*map(memory.size_from, (first, last, stride)))
        result: Numeric = counting(shape_from(Number(count))[0]) * stride + first
    else:
        first, last, stride = (number(converted(x, F64)) for x in (first, last, stride))
        steps = code.op("maximum", code.op("ceil", (last.atom - first.atom) / stride.atom), 0)
        code.check(steps < 2.0**48)
        result = counting(code.cast(steps, INT)) * ((first + stride) - first) + first
    wanted = dtype_from(dtype, result.dtype)
    if wanted.kind != "f" and result.dtype.kind == "f":
        raise Declined("np.arange counts in floats for an array of integers")
    return converted(result, wanted)


@lowers(np.linspace)
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Numeric:
    first, last, (count,) = number(start), number(stop), shape_from(num)
    if first.dtype == np.float32 or last.dtype == np.float32:
        raise Declined("np.linspace is compiled for float64 only")
    gaps = code.op("maximum", count - 1 if constant(endpoint) else count, 1)
    result = memory.copied(counting(count) * ((last - first) / Number(gaps)) + first)
    with code.when((count > 1) & code.const(constant(endpoint), code.BOOL)):
        code.write(result.element(gaps), last.atom, overwrites=True)
    return result
