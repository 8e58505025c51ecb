"""Sorting. The order is a constant, so the gradient follows each element to its place."""

from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import F32, INT, ONE, ZERO, Atom
from ..._ir.declined import Declined
from . import maps, memory
from .creation import counting
from .indexing import axes_from
from .primitives import is_nan
from .reductions import any_true, floating, lines_along, mean
from .shapes import with_axes
from .values import Array, Numeric, constant, lowers, number

_KINDS = (None, "quicksort", "heapsort", "mergesort", "stable")


def _order(line: Array) -> Array:
    """The stable order of a vector, by merging runs of doubling width. NaNs go last."""
    (size,) = line.shape
    order, width = counting(size), code.cell_holding(ONE)
    with code.untracked(), code.until(lambda: code.copy(width) >= size):
        run, before = code.copy(width), memory.copied(order)
        with code.repeat((size + 2 * run - 1) // (2 * run)) as pair:
            start = pair * 2 * run
            middle, stop = (code.op("minimum", start + k * run, size) for k in (1, 2))
            _merge(line, before, order, (start, middle, stop))
        code.copy(2 * run, width)
    return order


def _merge(line: Array, before: Array, after: Array, bounds: tuple[Atom, Atom, Atom]) -> None:
    start, middle, stop = bounds
    taken = code.cell_holding(ZERO)
    with code.repeat(stop - start) as step:
        from_left = code.copy(taken)
        left, right = start + from_left, middle + step - from_left
        heads = [
            code.read(before.element(code.op("minimum", at, stop - 1))) for at in (left, right)
        ]
        a, b = (code.read(line.element(head)) for head in heads)
        is_left = (left < middle) & ((right >= stop) | (a <= b) | is_nan(b))
        code.write(after.element(start + step), code.select(is_left, heads[0], heads[1]))
        code.copy(from_left + code.cast(is_left, INT), taken)


def _lines(a: Any, axis: Any, kind: Any) -> tuple[Array, list[int]]:
    if constant(kind) not in _KINDS or memory.numeric(a).dtype == code.BOOL:
        raise Declined("sorting is compiled for numbers, and for the kinds that NumPy knows")
    return lines_along(a, axis)


@lowers(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None) -> Array:
    lines, axes = _lines(a, axis, kind)
    result = memory.allocate(lines.shape, lines.dtype)
    with maps.each_index(lines.shape[:-1]) as outer:
        order = _order(lines.at(*outer))
        with code.repeat(order.shape[0]) as at:
            maps.fill(result.at(*outer, at), lines.at(*outer, code.read(order.element(at))))
    return result.permuted(axes)


@lowers(np.argsort, np.ndarray.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None) -> Array:
    lines, axes = _lines(a, axis, kind)
    is_stable = kind in ("mergesort", "stable")
    if lines.dtype == F32 and lines.ndim > 1 and not (is_stable or code.depth()):
        # A network's top k. Its scores often tie, and NumPy's own sort runs on vectors.
        raise Declined("the rows of a float32 array are left for NumPy to sort")
    result = memory.allocate(lines.shape, INT)
    with code.untracked(), maps.each_index(lines.shape[:-1]) as outer:
        line = lines.at(*outer)
        order = _order(line)
        maps.fill(result.at(*outer), order)
        if not is_stable:  # Only NumPy knows how its other sorts break ties.
            with code.repeat(code.op("maximum", order.shape[0] - 1, 0)) as at:
                places = [code.read(order.element(at + step)) for step in (0, 1)]
                low, high = (code.read(line.element(place)) for place in places)
                code.check(low < high)
    return result.permuted(axes)


@lowers(np.median)
def median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Numeric:
    array = memory.in_memory(floating(a))
    code.check(~number(any_true(np.isnan(array))).atom)  # A NaN sorts last, and would be missed.
    lines = sort(lines_along(array, axis)[0])
    size = lines.shape[-1]
    code.check(size > 0)
    first = (size - 1) // 2
    result = mean(lines.part(first, size - 2 * first, lines.ndim - 1), -1)
    if not constant(keepdims):
        return result
    return memory.loaded(with_axes(memory.in_memory(result), axes_from(axis, array.ndim)))
