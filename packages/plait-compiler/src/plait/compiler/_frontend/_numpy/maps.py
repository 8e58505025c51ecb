"""Loops over every index of a shape, and broadcasting values to that shape."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace

from ... import _ir as code
from ..._ir import ONE, ZERO, Atom, builder
from ..._ir import statements as ir
from ..._ir.declined import Declined
from .values import Array, Lazy, Number, Numeric, Shape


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
    if isinstance(value, Array):
        # A map writes only after all its reads, so an earlier read can be used again.
        known, view = builder().scopes[-1].known, spread(value, shape)
        if (key := (view, builder().is_tracking)) not in known:
            known[key] = code.read(view)
        return known[key]
    assert isinstance(value, Lazy)
    builder().pending.pop(id(value), None)
    if value.stored is not None:
        return element(value.stored, shape)
    known = builder().scopes[-1].known
    if (place := (value.key, builder().is_tracking)) not in known:
        with nullcontext() if value.is_tracked else code.untracked():
            known[place] = value.compute(*[element(operand, shape) for operand in value.operands])
    return known[place]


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
    if axes:
        # Make innermost the axis on which the fewest views are strided. In a tie, take the last.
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
