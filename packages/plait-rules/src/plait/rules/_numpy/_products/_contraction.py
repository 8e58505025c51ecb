"""The contraction of two tensors, as a matrix product that copies neither if it can be helped.

Each axis has a one-character label. A label is on at least two of the operands and the result, at
most once on each, and has one size. A cotangent is then a contraction of the same kind.
"""

import functools
import math
import string
from typing import Any, NamedTuple

import numpy as np

from ..._define import rrule
from ..._primitive import primitive
from ..._types import Array, Pullback, Shape
from .._arguments import conj
from .._matrices import product

_SMALL = 512  # Multiplications. Below this, arranging a call of BLAS costs more than it saves.
_LARGE = 1024  # Elements of a matrix. From here, a product for each one beats copying them all.


@primitive
def contract(a: Array, b: Array, of_a: str, of_b: str, of_y: str) -> Array:
    """``np.einsum(f"{of_a},{of_b}->{of_y}", a, b)``."""
    if not (of_a and of_b):  # A number has no layout.
        return np.einsum(_subscripts(of_a, of_b, of_y), a, b)
    plan = _plan(_Layout(of_a, a.shape, a.strides), _Layout(of_b, b.shape, b.strides), of_y)
    if isinstance(plan, str):
        return np.einsum(plan, a, b)
    left, right = (b, a) if plan.is_swapped else (a, b)
    y = product(_as_matrices(left, *plan.left), _as_matrices(right, *plan.right))
    return y.reshape(plan.shape).transpose(plan.axes)[()]


@rrule(contract, linear=2)
def contract_rule(a: Array, b: Array, of_a: str, of_b: str, of_y: str) -> tuple[Array, Pullback]:
    pullback = contraction_pullback(a, b, of_a, of_b, of_y)
    return contract(a, b, of_a, of_b, of_y), lambda dy: (*pullback(dy), None, None, None)


def contraction_pullback(a: Array, b: Array, of_a: str, of_b: str, of_y: str) -> Pullback:
    return lambda dy: (
        lambda: contract(dy, conj(b), of_y, of_b, of_a),
        lambda: contract(conj(a), dy, of_a, of_y, of_b),
    )


def labels(count: int, start: int = 0) -> str:
    """Make distinct labels, none of which a user's subscripts can hold."""
    return "".join([chr(0x100 + at) for at in range(start, start + count)])


class _Layout(NamedTuple):
    labels: str
    shape: Shape
    strides: Shape

    def in_memory_order(self) -> str:
        """The labels, from the one whose elements lie furthest apart."""
        axes = sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))
        return "".join([self.labels[axis] for axis in axes])


class _Product(NamedTuple):
    """Transpose and reshape each operand, multiply, then reshape and transpose the result."""

    is_swapped: bool
    left: tuple[Shape, Shape]
    right: tuple[Shape, Shape]
    shape: Shape
    axes: Shape


@functools.lru_cache(maxsize=1024)
def _plan(a: _Layout, b: _Layout, of_y: str) -> _Product | str:
    """Give a matrix product, or the subscripts for `np.einsum` where BLAS has nothing to offer."""
    sizes = dict(zip(a.labels + b.labels, a.shape + b.shape, strict=True))
    shared = set(a.labels) & set(b.labels)
    is_elementwise = shared <= set(of_y)
    is_many_dots = bool(of_y) and shared == sizes.keys()
    if is_elementwise or is_many_dots or math.prod(sizes.values()) < _SMALL:
        return _subscripts(a.labels, b.labels, of_y)

    def size(group: str) -> int:
        return math.prod([sizes[label] for label in group])

    def pick(order: str, wanted: Any) -> str:
        return "".join([label for label in order if label in wanted])

    # The operand whose axes come first in the result goes on the left, so that is contiguous.
    is_swapped = pick(of_y, sizes.keys() - shared)[:1] in set(b.labels)
    left, right = (b, a) if is_swapped else (a, b)
    larger = max(a, b, key=lambda operand: size(operand.labels)).in_memory_order()
    summed = pick(larger, shared - set(of_y))

    # Free axes on both sides of the summed ones cannot be merged in place: loop over the outer.
    outer = pick(larger[: larger.index(summed[0])], sizes.keys() - shared)
    inner = pick(larger[larger.index(summed[0]) :], sizes.keys() - shared)
    looped = outer if inner and size(summed + inner) >= _LARGE else ""
    batch = pick(of_y, shared | set(looped))
    rows = pick(left.in_memory_order(), sizes.keys() - shared - set(looped))
    columns = pick(right.in_memory_order(), sizes.keys() - shared - set(looped))

    def arranged(operand: _Layout, first: str, second: str) -> tuple[Shape, Shape]:
        order = pick(batch, operand.labels) + first + second
        stack = [sizes[label] if label in operand.labels else 1 for label in batch]
        return tuple(map(operand.labels.index, order)), (*stack, size(first), size(second))

    made = batch + rows + columns
    return _Product(
        is_swapped,
        left=arranged(left, rows, summed),
        right=arranged(right, summed, columns),
        shape=tuple([sizes[label] for label in made]),
        axes=tuple(map(made.index, of_y)),
    )


def _subscripts(of_a: str, of_b: str, of_y: str) -> str:
    letters = dict(zip(dict.fromkeys(of_a + of_b), string.ascii_letters, strict=False))
    return f"{of_a},{of_b}->{of_y}".translate(str.maketrans(letters))


def _as_matrices(x: Array, axes: Shape, shape: Shape) -> Array:
    """BLAS needs one axis of each matrix to be dense, and the other not to be broadcast."""
    x = x.transpose(axes).reshape(shape)
    last = zip(x.shape[-2:], x.strides[-2:], strict=True)
    strides = [stride for size, stride in last if size > 1]
    return x.copy() if strides and min(strides) != x.itemsize else x
