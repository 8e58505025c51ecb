"""Tuples, lists, dicts and ranges: going through them, reading them and growing them."""

from dataclasses import replace
from typing import Any

from ... import _ir as code
from ..._ir import ONE, ZERO, Atom
from ..._ir.declined import Declined, NotConstant
from .._complex.values import Complex
from .._numpy import indexing, maps, memory
from .._numpy.ints_as_floats import is_int
from .._numpy.values import (
    Array,
    Number,
    Numeric,
    ScalarType,
    constant,
    describe,
    integer,
    lowers,
    number,
)
from .fields import COPIED, blanks, built, fields_of, freeze_row
from .heap import CONTENTS, made_here
from .kinds import kind_of, rows_for
from .objects import (
    Container,
    Extent,
    Rows,
    Steps,
    Table,
    check_as_tuple,
    new_list,
    new_tuple,
    with_item,
    with_leaves,
)

_LONGEST_SPREAD = 33  # As in f(*p), which is compiled once for each length.


def steps_of(value: Any) -> Steps:
    match value:
        case Steps():
            check_extents(value)
            return value
        case Complex() if value.ndim:
            parts = [steps_of(part) for part in value.in_memory().parts]
            return Steps(parts[0].length, lambda at: Complex(*[part.item(at) for part in parts]))
        case Numeric() if value.ndim:
            array = memory.in_memory(value)
            return Steps(array.shape[0], lambda index: memory.loaded(array.at(index)))
        case Rows() | Table():
            return _following(value, value.length)
        case Container(cls, items) if cls in (list, dict):
            return _following(value, code.const(len(items)))
        case tuple() | str():
            check_as_tuple(value)
            return Steps(code.const(len(value)), lambda at: value[at.value], (value,), True)
    raise Declined(f"{describe(value)} cannot be iterated by the native tier")


def _following(owner: Any, length: Atom) -> Steps:
    """Go through a list or a dict, reading each item at its own step."""
    extent = Extent.of(owner)

    def item(at: Atom) -> Any:
        extent.check()
        if not isinstance(owner, Container):
            return owner.row(at)
        return extent.was[at.value] if owner.cls is dict else owner.items[at.value]

    return Steps(length, item, (extent,), is_static=isinstance(owner, Container))


def check_extents(steps: Steps) -> None:
    """Decline steps that were counted from a list or a dict that has since changed its size."""
    for source in steps.sources:
        if isinstance(source, Extent):
            source.check()
        elif isinstance(source, Steps):
            check_extents(source)


def unpacked(value: Any, count: int | None = None) -> list[Any]:
    """All the items, of which there must be ``count``, or else a constant number."""
    steps = steps_of(value)
    length = code.representative(steps.length).value
    if count is None and length is None and steps.length.example in range(_LONGEST_SPREAD):
        length = code.assumed(steps.length)
    if count is None and length is None:
        raise NotConstant(f"{describe(value)} of unknown length is unpacked")
    if count is not None and length not in (None, count):
        raise Declined(f"{length} values are unpacked into {count}")
    size = code.check_equal(steps.length, code.const(length if count is None else count))
    return [steps.item(code.const(index)) for index in range(size.value)]


@lowers(len)
def length_of(value: Any, /) -> Any:
    if isinstance(value, Steps) and value.is_iterator:
        raise Declined("an iterator has no length")
    if isinstance(value, Numeric) and value.ndim:
        return integer(value.shape[0])
    return len(value) if isinstance(value, list | str) else integer(steps_of(value).length)


@lowers(range)
def counted(*args: Any) -> Steps:
    bounds = [memory.size_from(arg) for arg in args]
    start, stop, step = [ZERO, *bounds, ONE] if len(bounds) == 1 else [*bounds, ONE][:3]
    code.check(~step.equals(0))
    return Steps(indexing.steps_between(start, stop, step), lambda at: integer(at * step + start))


def item_of(value: Any, index: Any) -> Any:
    """Do ``value[index]``, for anything but an array."""
    if isinstance(value, Container) and issubclass(value.cls, dict):
        if (key := constant(index)) not in value.items:
            raise Declined(f"the dict has no key {key!r}")
        return value.items[key]
    steps = steps_of(value)
    if steps.is_iterator:
        raise Declined("an iterator cannot be indexed")
    if isinstance(index, slice):
        return _slice_of(value, index)
    at = memory.size_from(index)
    if not steps.is_static:
        return steps.item(indexing.position(at, steps.length))
    items = unpacked(steps)
    if at.value is None and items and all(is_number(item) for item in items):
        kinds = {kind_of(item) for item in items}
        if len(kinds) == 1:
            rows = _holding(new_list(items), items[0])
            return rows.row(indexing.position(at, rows.length))
    if not -len(items) <= (place := constant(index)) < len(items):
        raise NotConstant(f"index {place} is out of range for {describe(value)}")
    return items[place]


def is_number(item: Any) -> bool:
    return isinstance(item, int | float) or (isinstance(item, Numeric) and not item.ndim)


def _slice_of(value: Any, index: slice) -> Any:
    if isinstance(value, Rows):

        def sliced(array: Array) -> Array:
            return memory.copied(indexing.get(array.part(ZERO, value.length), index))

        buffer, int_flags = (
            sliced(value.buffer),
            None if value.int_flags is None else sliced(value.int_flags),
        )
        for frozen in (value.buffer, buffer) if buffer.ndim > 1 else ():
            memory.freeze(frozen, COPIED)
        return Rows(buffer, buffer.shape[0], value.scalar_type, made_here(), int_flags)
    if isinstance(value, Table):
        columns = with_leaves(lambda rows: _slice_of(rows, index).contents(), value.columns)
        return Table(columns, indexing.span_of(index, value.length)[1], made_here())
    if isinstance(value, Steps):
        start, length, step = indexing.span_of(index, value.length)
        return Steps(length, lambda at: value.item(at * step + start))
    items = unpacked(value)[slice(*constant((index.start, index.stop, index.step)))]
    return new_tuple(tuple, items) if isinstance(value, tuple) else new_list(items)


def repeated(items: Any, count: Any) -> Rows:
    """Do ``[x] * count``, for a number and a count that is not known."""
    if not isinstance(items, Container) or len(items.items) != 1:
        raise NotConstant("a sequence is repeated a computed number of times")
    item, length = number(items.items[0]), code.op("maximum", memory.size_from(count), 0)
    freeze_row(items.items[0])
    scalar_type = ScalarType.BOXED if isinstance(items.items[0], Array) else item.scalar_type
    flag = Number(item.is_int)
    int_flags = None if flag.atom is code.FALSE else memory.filled([length], code.BOOL, flag)
    return Rows(
        memory.filled([length], item.dtype, item), length, scalar_type, made_here(), int_flags
    )


def _holding(items: Container | Rows, value: Any) -> Rows:
    """A list as rows of a type that also serves for one more value."""
    kind = rows_for(kind_of(items), kind_of(new_list([value])))
    if kind is None:
        raise NotConstant("a list whose length is not known holds values of different types")
    atoms = zip(fields_of(items, kind), blanks(kind), strict=True)
    rows: Rows = built(kind, (blank if atom is None else atom for atom, blank in atoms))
    return replace(rows, origins=CONTENTS)


def with_new_item(container: Container | Rows, index: Any, value: Any) -> Container | Rows:
    """What ``container[index] = value`` leaves."""
    is_list = isinstance(container, Rows) or container.cls is list
    is_computed = isinstance(index, Numeric) and number(index).atom.value is None
    if is_list and (is_computed or isinstance(container, Rows)):
        if isinstance(value, Array) and value.ndim:
            raise NotConstant("an array is put in a list at a computed place")
        freeze_row(value)
        rows = _holding(container, value)
        place = indexing.position(memory.size_from(index), rows.length)
        memory.assign(rows.buffer.at(place), value)
        if rows.int_flags is not None:
            code.write(rows.int_flags.element(place), is_int(value), overwrites=True)
        return rows
    if not isinstance(container, Container) or container.cls not in (list, dict):
        raise Declined(f"an item of {describe(container)} is assigned")
    key, count = constant(index), len(container.items)
    if container.cls is list:
        if not isinstance(key, int) or not -count <= key < count:
            raise Declined(f"item {key} of a list of {count} is assigned")
        key %= count
    return with_item(container, key, value)


def appended(items: Container | Rows | Table, value: Any) -> Container | Rows | Table:
    """What ``items.append(value)`` leaves."""
    if isinstance(items, Container):
        return with_item(items, len(items.items), value)
    if isinstance(items, Table):
        return Table(with_leaves(appended, items.columns, value), items.length + 1, CONTENTS)
    value = memory.stored(value)
    rows = _holding(items, value)
    row, length = memory.numeric(value), rows.length
    for size, other in zip(row.shape, rows.buffer.shape[1:], strict=True):
        code.check(length.equals(0) | size.equals(other))
    buffer = _with_room(rows.buffer, length, row.shape)
    maps.fill(buffer.at(length), row)
    freeze_row(row)
    if row.ndim:
        memory.freeze(buffer, COPIED)
    int_flags = None if rows.int_flags is None else _with_room(rows.int_flags, length, ())
    if int_flags is not None:
        code.write(int_flags.element(length), is_int(row))
    return Rows(buffer, length + 1, rows.scalar_type, CONTENTS, int_flags)


def _with_room(buffer: Array, length: Atom, row: tuple[Atom, ...]) -> Array:
    """Double a full buffer, so that appending takes constant time."""
    cells = [code.cell_holding(atom) for atom in (buffer.pointer, buffer.shape[0])]
    with code.when(length.equals(buffer.shape[0])):
        larger = memory.allocate([2 * length + 8, *row], buffer.dtype)
        maps.fill(larger.part(ZERO, length), memory.contiguous(buffer.pointer, [length, *row]))
        for atom, cell in zip((larger.pointer, larger.shape[0]), cells, strict=True):
            code.copy(atom, cell)
    pointer, capacity = map(code.copy, cells)
    return memory.contiguous(pointer, [capacity, *row])
