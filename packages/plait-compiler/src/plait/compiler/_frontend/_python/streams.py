"""Iterators whose items may not be counted beforehand, and the builtins that pass those on."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ... import _ir as code
from ..._ir import FALSE, FOREVER, TRUE, Atom
from ..._ir.declined import Declined
from .._numpy import memory
from .._numpy.values import Number, constant, integer, number
from . import control, iterators, sequences
from .heap import Namespace
from .objects import Steps, Stream, Take, storable


def can_count(iterable: Any) -> bool:
    return not isinstance(iterable, Stream) or iterable.counted is not None


def counted(iterable: Any) -> Steps:
    if not isinstance(iterable, Stream):
        return sequences.steps_of(iterable)
    if iterable.counted is None:
        raise Declined("the items of this generator cannot be counted beforehand: make it a list")
    iterable.use()
    return sequences.steps_of(iterable.counted())


def _produce(stream: Stream, take: Take) -> None:
    assert stream.produce is not None
    stream.use()
    stream.produce(take)


def chosen(condition: Atom, *sides: Callable[[], Atom]) -> Atom:
    """Branch, and give the flag that the side which is taken gives."""
    first, second = sides
    return number(control.branch(condition, lambda: Number(first()), lambda: Number(second()))).atom


def naturals(start: Any = 0) -> Steps:
    """Do as `itertools.count` does."""
    first = memory.size_from(start)
    return Steps(FOREVER, lambda at: integer(at + first), is_iterator=True)


def mapped(f: Callable[[Any], Any], stream: Stream) -> Stream:
    return Stream(lambda take: _produce(stream, lambda x: take(storable(f(x)))), None, (stream,))


def enumerated(iterable: Any, start: Any = 0) -> Steps | Stream:
    if can_count(iterable):
        return iterators.enumerated(counted(iterable), start)
    return zipped(naturals(start), iterable)


def sliced(iterable: Any, stop: Any, /) -> Steps | Stream:
    """Do as `itertools.islice` does."""
    code.check(memory.size_from(stop) >= 0)
    pairs = zipped(sequences.counted(stop), iterable)
    if isinstance(pairs, Stream):
        return mapped(lambda pair: pair[1], pairs)
    return replace(pairs, item=lambda at: pairs.item(at)[1])


def zipped(*iterables: Any, strict: Any = False) -> Steps | Stream:
    """One of the iterables may be a generator. It is resumed only where Python would resume it."""
    place = next((at for at, x in enumerate(iterables) if not can_count(x)), None)
    if place is None:
        return iterators.zipped(*map(counted, iterables), strict=strict)
    stream, is_strict = iterables[place], constant(strict)
    before, after = ([*map(counted, x)] for x in (iterables[:place], iterables[place + 1 :]))
    if any(part.is_iterator and part.length is not FOREVER for part in before + after):
        raise Declined("a generator is zipped with another iterator: make that a list")

    def have(parts: list[Steps], at: Atom) -> Atom:
        ends = [at < part.length for part in parts if part.length is not FOREVER]
        return functools.reduce(Atom.__and__, ends, TRUE)

    def produce(take: Take) -> None:
        state = Namespace({"count": 0, "is left": False})

        def begin(at: Atom) -> Atom:
            state["start"] = tuple(part.item(at) for part in before)
            return FALSE

        def run_out() -> Atom:
            """With ``strict``, Python raises if the generator is the longer."""
            return code.stop() if is_strict else TRUE

        def step(item: Any) -> Atom:
            at = number(state["count"]).atom

            def give() -> Atom:
                is_last = take((*state["start"], item, *[part.item(at) for part in after]))
                state["count"] = integer(at + 1)
                state["is left"] = Number(is_last)
                can_begin = ~is_last & have(before, at + 1)
                # With `strict`, Python resumes the generator once more, to see that it has ended.
                return chosen(
                    can_begin, lambda: begin(at + 1), lambda: is_last if is_strict else TRUE
                )

            return chosen(have(before + after if is_strict else after, at), give, run_out)

        def run() -> Atom:
            begin(code.ZERO)
            _produce(stream, step)
            return TRUE

        chosen(have(before, code.ZERO), run, run_out)
        count, is_left = (number(state[key]).atom for key in ("count", "is left"))
        for part in before + after:
            sequences.check_extents(part)
            code.check(is_left | part.length.equals(count) if is_strict else TRUE)

    return Stream(produce, None, (stream, *before, *after))
