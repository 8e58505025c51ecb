"""Making arrays, and the loops that fill them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _ir as code
from .._declined import Declined
from .._ir import INT, ONE, ZERO, Atom, DType, builder
from .._ir import statements as ir
from .values import (
    Array,
    Flavour,
    Lazy,
    Number,
    Numeric,
    Shape,
    describe,
    dtype_from,
    may_be_boxed,
    number,
)
from .wholes import check_floats


def contiguous(pointer: Atom, shape: Sequence[Atom], *, has_c_order: bool = False) -> Array:
    strides = tuple(code.product(shape[axis + 1 :]) for axis in range(len(shape)))
    return Array(pointer, ZERO, tuple(shape), strides, has_c_order)


def allocate(shape: Sequence[Atom], dtype: DType) -> Array:
    """Memory that the caller must fill."""
    shape = [code.representative(size) for size in shape]
    for axis in range(len(shape) - 1):
        if any(size.value is None for size in shape[axis:]):
            code.check(code.op("fits", shape[axis], code.product(shape[axis + 1 :])))
    pointer = code.variable(dtype, is_pointer=True)
    code.emit(ir.Allocate(pointer, code.product(shape)))
    return contiguous(pointer, shape)


def filled(shape: Sequence[Atom], dtype: DType, value: Any = 0) -> Array:
    result = allocate(shape, dtype)
    fill(result, numeric(value))
    return result


def copied(value: Numeric, dtype: DType | None = None) -> Array:
    return filled(value.shape, dtype or value.dtype, value)


def stored(value: Any) -> Any:
    """Give a lazy value its memory. Anything else is returned as it is."""
    if type(value) is tuple and any(isinstance(item, Lazy) for item in value):
        return tuple(map(stored, value))
    if not isinstance(value, Lazy):
        return value
    if value.stored is None:
        state = builder()
        was_tracking, state.is_tracking = state.is_tracking, value.is_tracked
        value.stored = replace(copied(value), is_whole=value.is_whole)
        state.is_tracking = was_tracking
    return value.stored


def settle() -> None:
    """Store every lazy value, before a write or a block could change what it means."""
    while pending := builder().pending:
        stored(pending.pop(next(iter(pending))))


def numeric(value: Any) -> Numeric:
    """Do as ``np.asarray`` does, but leave numbers as they are."""
    if isinstance(value, Numeric):
        return value
    if isinstance(value, list | tuple):
        return from_nested(value)
    return value.as_array() if hasattr(value, "as_array") else number(value)


def in_memory(value: Any) -> Array:
    """An array, of rank 0 for a number."""
    value = stored(numeric(value))
    if isinstance(value, Array):
        return value
    array = copied(value)
    if may_be_boxed(value):
        freeze_box(array)
    return array


def freeze_box(value: Any) -> None:
    """Decline any later change to an array of rank 0, since a copy now stands for it somewhere."""
    if isinstance(value, Array):
        freeze(value, "an array changes while a copy stands for a view of it that has rank 0")
    if isinstance(value, Array) or may_be_boxed(value):
        builder().has_copied_a_box = True


def loaded(array: Array) -> Numeric:
    """A number in place of an array of rank 0."""
    return array if array.ndim else number(array)


def from_nested(items: Sequence[Any], dtype: DType | None = None) -> Array:
    def leaves(item: Any, at: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Numeric]]:
        if not isinstance(item, list | tuple):
            yield at, numeric(item)
            return
        if lengths.setdefault(len(at), len(item)) != len(item):
            raise Declined("the rows of an array differ in length")
        for index, part in enumerate(item):
            yield from leaves(part, (*at, index))

    lengths: dict[int, int] = {}
    found = list(leaves(items, ()))
    if len({len(at) + leaf.ndim for at, leaf in found}) > 1:
        raise Declined("the rows of an array differ in rank")
    shape = [code.const(length) for length in lengths.values()]
    for at, leaf in found:
        shape += leaf.shape[len(shape) - len(at) :]
        for size, other in zip(shape[len(at) :], leaf.shape, strict=True):
            code.check_equal(size, other)
    common = np.result_type(*{leaf.dtype for _, leaf in found} or [float])
    result = allocate(shape, dtype_from(dtype, common))
    for at, leaf in found:
        fill(result.at(*map(code.const, at)), leaf)
    return result


def size_from(value: Any) -> Atom:
    """An integer that NumPy would accept as an index or a size."""
    found = number(value)
    if found.dtype.kind not in "iu":
        raise Declined(f"a number of type {found.dtype} is used where an integer is needed")
    return code.cast(found.atom, INT)


def broadcast_shape(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    padded = [(ONE,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(_broadcast_size(sizes) for sizes in zip(*padded, strict=True))


def _broadcast_size(sizes: Sequence[Atom]) -> Atom:
    result = ONE
    for size in sizes:
        if result is ONE or size is ONE or size is result:
            result = size if result is ONE else result
        elif builder().is_regular:
            result = code.check_equal(result, size, ir.Status.IRREGULAR)
        else:
            code.check(result.equals(size) | result.equals(1) | size.equals(1))
            result = code.select(result.equals(1), size, result)
    return result


def spread(array: Array, shape: Shape) -> ir.View:
    """The view that broadcasts an array over a shape that it is known to fit."""
    strides = [ZERO] * (len(shape) - array.ndim)
    for size, stride, full in zip(array.shape, array.strides, shape[len(strides) :], strict=True):
        if size is ONE:
            stride = ZERO
        elif size is not full and not builder().is_regular:
            stride = code.select(size.equals(1), 0, stride)
        strides.append(stride)
    return ir.View(array.pointer, array.offset, tuple(strides))


def element(value: Numeric, shape: Shape) -> Atom:
    """Inside a loop over a shape, the element of a value that is broadcast to it."""
    if isinstance(value, Number):
        return value.atom
    if isinstance(value, Array) and not shape:
        return code.read(value.element())
    if isinstance(value, Array):  # Such a loop writes last, so what it reads twice is the same.
        known, view = builder().scopes[-1].known, spread(value, shape)
        if (key := (view, builder().is_tracking)) not in known:
            known[key] = code.read(view)
        return known[key]
    assert isinstance(value, Lazy)
    builder().pending.pop(id(value), None)
    if value.stored is not None:
        return element(value.stored, shape)
    with nullcontext() if value.is_tracked else code.untracked():
        return value.compute(*[element(operand, shape) for operand in value.operands])


def arrays_in(value: Numeric) -> Iterator[Array]:
    if isinstance(value, Array):
        yield value
    elif isinstance(value, Lazy):
        for operand in value.operands if value.stored is None else [value.stored]:
            yield from arrays_in(operand)


@contextmanager
def each(shape: Shape, *, is_blocked: bool = False) -> Iterator[None]:
    """Write the body of a loop over every index of a shape."""
    if not shape:
        yield
        return
    with code.inside() as scope:
        yield
    code.emit(replace(_coalesced(shape, scope.block), is_blocked=is_blocked))


def _coalesced(shape: Shape, body: ir.Block) -> ir.Map:
    """Make the innermost axis as long as can be, by merging axes that every view runs across."""
    accesses = [statement for statement in body if isinstance(statement, ir.Read | ir.Write)]
    columns = [tuple(access.view.strides[at] for access in accesses) for at in range(len(shape))]
    axes = [axis for axis in zip(shape, columns, strict=True) if axis[0] is not ONE]
    jumps = [sum(stride not in (ZERO, ONE) for stride in strides) for _, strides in axes]
    if axes:  # Innermost goes the last of the axes along which the fewest views jump.
        axes.append(axes.pop(len(axes) - 1 - jumps[::-1].index(min(jumps))))
    merged = axes[-1:] or [(ONE, (ZERO,) * len(accesses))]
    for size, strides in reversed(axes[:-1]):
        inner_size, inner = merged[0]
        if all(code.is_product(a, b, inner_size) for a, b in zip(strides, inner, strict=True)):
            merged[0] = (size * inner_size, inner)
        else:
            merged.insert(0, (size, strides))
    for at, access in enumerate(accesses):
        access.view = access.view._replace(strides=tuple(strides[at] for _, strides in merged))
    return ir.Map(tuple(size for size, _ in merged), body)


@contextmanager
def each_index(shape: Shape) -> Iterator[list[Atom]]:
    """Write the body of ordinary nested loops, which run in order."""
    with ExitStack() as stack:
        yield [stack.enter_context(code.repeat(size)) for size in shape]


def fill(
    target: Array, value: Numeric, combine: str | None = None, *, overwrites: bool = False
) -> None:
    """Store a value that is known to fit the target, and not to overlap it."""
    if overwrites and target.is_read_only:
        raise Declined("an array that may be read-only is written to")
    with each(target.shape):
        item = element(value, target.shape)
        code.write(spread(target, target.shape), item, combine, overwrites=overwrites)


def fitted(value: Any, shape: Shape, dtype: DType) -> Numeric:
    """Check a value as NumPy does before it stores it in an array of this shape and dtype."""
    result = numeric(value)
    if isinstance(result, Number) and dtype.kind in "iu" and result.dtype != dtype:
        limits, wide = np.iinfo(dtype), code.cast(result.atom, code.F64)
        code.check((wide >= float(limits.min)) & (wide < float(limits.max) + 1))
    while result.ndim > len(shape):
        if not shape:
            raise Declined(f"{describe(result)} is stored in one element")
        array = in_memory(result)
        code.check_equal(array.shape[0], ONE)
        result = array.at(ZERO)
    for size, full in zip(reversed(result.shape), reversed(shape), strict=False):
        if size is not ONE and builder().is_regular:
            code.check_equal(size, full, ir.Status.IRREGULAR)
        elif size is not ONE:
            code.check(size.equals(full) | size.equals(1))
    return result


def may_share(a: Array, b: Array) -> bool:
    return code.may_be_one(a.pointer, b.pointer)


def assign(target: Array, value: Any) -> None:
    """Do ``target[...] = value``, in which the whole value is read before any is written."""
    check_floats(target)
    source = fitted(value, target.shape, target.dtype)
    builder().pending.pop(id(source), None)
    settle()
    place = spread(target, target.shape)
    if any(may_share(target, a) and spread(a, target.shape) != place for a in arrays_in(source)):
        source = copied(source)
    fill(target, source, overwrites=True)


def freeze(array: Array, reason: str) -> None:
    code.emit(ir.Freeze(array.pointer, code.refusal(reason)))


def with_pullback(
    inputs: Sequence[Array], outputs: Sequence[Array], backward: Callable[[], None]
) -> None:
    """Say how the cotangents of arrays made by untracked code reach those of its inputs."""
    if not builder().is_tracking or outputs[0].dtype.kind != "f":
        return
    with code.untracked(), code.inside() as scope:
        backward()
        for output in outputs:  # The memory of a cotangent is reused, and must be left clear.
            fill(output.shadow(), number(0))
    pointers = [tuple(array.pointer for array in arrays) for arrays in (inputs, outputs)]
    code.emit(ir.Pullback(pointers[0], pointers[1], scope.block))


@contextmanager
def cotangent_of(array: Array) -> Iterator[Array]:
    """In a pullback, write code that adds to the cotangent of an input, if that needs one."""
    with code.inside() as scope:
        yield array.shadow()
    code.emit(ir.IfActive(array.pointer, scope.block))


def strong(value: Numeric, flavour: Flavour = Flavour.NUMPY) -> Numeric:
    """What a value becomes by passing through NumPy."""
    return replace(value, flavour=flavour, pin=None) if isinstance(value, Number) else value
