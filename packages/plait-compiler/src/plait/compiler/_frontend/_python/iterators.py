"""Iterators. Each reads an item when Python's does, which shows if the loop writes to it."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ... import _ir as code
from ..._ir import ONE, ZERO, Atom
from ..._ir import statements as ir
from ..._ir.declined import Declined, StaleItem
from .._numpy import indexing, maps, memory
from .._numpy.creation import shape_from
from .._numpy.values import Array, Numeric, constant, integer
from . import heap
from .objects import Container, Extent, Steps
from .sequences import counted, steps_of


def enumerated(iterable: Any, start: Any = 0) -> Steps:
    steps, first = steps_of(iterable), memory.size_from(start)
    return replace(steps, item=lambda at: (integer(at + first), steps.item(at)), is_iterator=True)


def zipped(*iterables: Any, strict: Any = False) -> Steps:
    parts = [steps_of(iterable) for iterable in iterables]
    length = parts[0].length
    for part in parts[1:]:
        if constant(strict):
            code.check_equal(length, part.length)
        length = code.op("minimum", length, part.length)
    if fixed := [part.length.value for part in parts if part.is_static]:
        length = (
            code.check_equal(length, code.const(min(fixed))) if length.value is None else length
        )

    def item_from(place: int, at: Atom) -> Any:
        block = code.builder().scopes[-1].block
        start = len(block)
        with heap.watching() as changes:
            item = parts[place].item(at)
        # Python makes one item too many, unless a part before this one ends as soon.
        if changes.places or any(map(_has_effect, ir.walk(block[start:]))):
            ends = [part.length.equals(length) for part in parts[: place + 1]]
            code.check(functools.reduce(Atom.__or__, ends))
        return item

    def items(at: Atom) -> tuple[Any, ...]:
        return tuple(item_from(place, at) for place in range(len(parts)))

    return Steps(length, items, tuple(parts), bool(fixed), is_iterator=True)


def _has_effect(statement: ir.Statement) -> bool:
    is_write = isinstance(statement, ir.Write) and statement.overwrites
    return is_write or isinstance(statement, ir.Callback)


def grid(*iterables: Any) -> Steps:
    """Do as `itertools.product` does, for ranges."""
    if not all(isinstance(part, Steps) and not part.is_iterator for part in iterables):
        raise Declined("itertools.product is compiled for ranges only")
    lengths, count = [part.length for part in iterables], ONE
    for length in lengths:
        code.check(code.op("fits", count, length))
        count *= length

    def item(at: Atom) -> tuple[Any, ...]:
        places = [at // code.product(lengths[axis + 1 :]) for axis in range(len(lengths))]
        counters = [code.op("remainder", *pair) for pair in zip(places, lengths, strict=True)]
        for counter in counters:
            counter.least = max(counter.least, 0)
        return tuple(part.item(counter) for part, counter in zip(iterables, counters, strict=True))

    return Steps(count, item, is_iterator=True)


def neighbours(iterable: Any, /) -> Steps:
    """Do as `itertools.pairwise` does."""
    iterable = memory.stored(iterable)
    steps = _unchanging(steps_of(iterable))
    if steps.is_iterator:
        raise Declined("itertools.pairwise is given an iterator: make it a list")
    count = code.op("maximum", steps.length - 1, 0)
    steps = replace(steps, length=count, is_iterator=True)
    if _is_vector(iterable):
        if code.builder().keeps_items:
            return replace(steps, item=_kept_neighbours(iterable))
        code.emit(ir.Freeze(iterable.pointer, StaleItem("itertools.pairwise meets a write")))
    return replace(steps, item=lambda at: (steps.item(at), steps.item(at + 1)))


def _unchanging(steps: Steps) -> Steps:
    """Decline any change to a list whose items Python reads once, and which are read again here."""
    sources = [
        replace(source, version=source.owner.version) if isinstance(source, Extent) else source
        for source in steps.sources
    ]
    return replace(steps, sources=tuple(sources))


def _is_vector(value: Any) -> bool:
    """Its items are copies, where those of a matrix are views."""
    return isinstance(value, Numeric) and value.ndim == 1


def _kept_neighbours(vector: Array) -> Callable[[Atom], Any]:
    """The first of each pair is the second of the last, whatever has been written since."""
    kept = replace(memory.filled((), vector.dtype), is_int=vector.is_int)

    def item(at: Atom) -> tuple[Any, Any]:
        with code.when(at.equals(0)):
            maps.fill(kept, vector.at(ZERO), overwrites=True)
        first, second = memory.loaded(kept), memory.loaded(vector.at(at + 1))
        maps.fill(kept, second, overwrites=True)
        return first, second

    return item


def pairs(iterable: Any, r: Any) -> Steps:
    """Do as `itertools.combinations` does, for pairs."""
    if _is_vector(iterable):  # Python reads every item before it gives the first pair.
        iterable = replace(memory.copied(iterable), is_int=iterable.is_int)
    steps = _unchanging(steps_of(iterable))
    if constant(r) != 2 or steps.is_iterator or steps.is_static:
        raise Declined("itertools.combinations is compiled for pairs from a range or an array")
    last, count = steps.length - 1, steps.length * (steps.length - 1) // 2
    code.check(last < 2**24)  # So that the square root is exact enough.

    def item(at: Atom) -> tuple[Any, Any]:
        back = count - 1 - at  # From the end, the rows of the triangle have 1, 2, 3... pairs.
        row = (code.cast(code.op("sqrt", code.cast(8 * back + 1, code.F64)), code.INT) - 1) // 2
        return steps.item(last - 1 - row), steps.item(last - (back - row * (row + 1) // 2))

    return Steps(count, item, (steps,), is_iterator=True)


def indices_in(*shape: Any) -> Steps:
    """Do as `np.ndindex` does."""
    sizes = shape_from(shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape)
    return grid(*[counted(integer(size)) for size in sizes])


def indexed_elements(arr: Any) -> Steps:
    """Do as `np.ndenumerate` does."""
    array = memory.in_memory(arr)
    steps = indices_in(*map(integer, array.shape))

    def item(at: Atom) -> tuple[Any, Any]:
        return (index := steps.item(at)), indexing.get(array, index)

    return replace(steps, item=item)


def backwards(sequence: Any, /) -> Steps:
    steps = steps_of(sequence)
    if steps.is_iterator:
        raise Declined("an iterator cannot be reversed")
    return replace(steps, item=lambda at: steps.item(steps.length - 1 - at), is_iterator=True)


def view_of(found: Container, method: str) -> Steps:
    """Do ``keys``, ``values`` or ``items`` of a dict."""
    keys = steps_of(found)

    def item(at: Atom) -> Any:
        key = keys.item(at)
        return {"keys": key, "values": found.items[key], "items": (key, found.items[key])}[method]

    return replace(keys, item=item)
