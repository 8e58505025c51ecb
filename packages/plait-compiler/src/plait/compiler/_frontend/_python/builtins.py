"""The builtins that go through iterables, or look at types. Each takes the interpreter first."""

import functools
import itertools
import math
import operator
from abc import ABCMeta
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from types import UnionType
from typing import Any

import numpy as np

from plait import rules
from plait.rules.context import in_machine_code

from ..._ir import FALSE, TRUE, Atom
from ..._ir.declined import Declined
from .._numpy import memory
from .._numpy.elementwise import where
from .._numpy.ints_as_floats import require_floats
from .._numpy.values import Array, Number, Numeric, ScalarType, constant, describe, number
from . import control, draws, iterators, methods, sequences, streams
from .bits import Bits
from .expressions import boolean
from .fields import built, fields_of
from .heap import MISSING, Namespace, made_here
from .kinds import joined, kind_of
from .objects import (
    RETURNED,
    STOP,
    Bound,
    Container,
    Frame,
    Maybe,
    Outside,
    Rows,
    Steps,
    Stream,
    Table,
    Take,
    new_list,
    new_tuple,
    storable,
)
from .statements import Statements

_SO_FAR = "<so far>"


def _fold(
    run: Statements,
    iterable: Any,
    start: Any,
    step: Callable[[Any, Any], Any],
    is_final: Callable[[Any], Atom] = lambda so_far: FALSE,
) -> Any:
    """Combine the items of an iterable, until they end or the result ``is_final``.

    With `MISSING` for a start, it is the first item.
    """

    def onward(so_far: Any, item: Any) -> Any:
        if isinstance(so_far, Maybe):
            return control.branch(so_far.is_bound, lambda: step(so_far.value, item), lambda: item)
        return item if so_far is MISSING else step(so_far, item)

    def absorb(item: Any) -> None:
        so_far = control.known(frame.variables.get(_SO_FAR, MISSING), "the running result")
        so_far = frame.variables[_SO_FAR] = storable(onward(so_far, storable(item)))
        control.branch(is_final(so_far), lambda: control.jump(frame, STOP), lambda: None)

    frame = Frame(None, run.frame.filename, frozenset(), run.frame)
    frame.variables[_SO_FAR] = storable(start)
    with run.entering(frame):
        run.each(iterable, absorb, [_SO_FAR])
        return run.read(frame.variables, _SO_FAR)


def _list(run: Statements, iterable: Any = (), /) -> Any:
    items = new_list([])
    _extend(run, items, iterable)
    return items


def _extend(run: Statements, items: Any, iterable: Any, /) -> None:
    _fold(run, iterable, None, lambda _, item: methods.append(items, item))


def _tuple(run: Statements, iterable: Any = (), /) -> Any:
    return new_tuple(tuple, sequences.unpacked(run.listed(iterable)))


def _dict(run: Statements, source: Any = (), /, **more: Any) -> Container:
    if isinstance(source, Container) and source.cls is dict:
        items = source.items
    else:
        pairs = [sequences.unpacked(pair, 2) for pair in _tuple(run, source)]
        items = {constant(key): value for key, value in pairs}
    return Container(dict, {k: storable(v) for k, v in {**items, **more}.items()}, made_here())


def _sum(run: Statements, iterable: Any, /, start: Any = 0) -> Any:
    return _fold(run, iterable, start, lambda a, b: run.operate(operator.add, a, b))


def _product(run: Statements, iterable: Any, /, *, start: Any = 1) -> Any:
    return _fold(run, iterable, start, lambda a, b: run.operate(operator.mul, a, b))


def _reduce(run: Statements, f: Any, iterable: Any, start: Any = MISSING, /) -> Any:
    return _fold(run, iterable, start, lambda a, b: run.call(f, [a, b], {}))


def _partial(run: Statements, f: Any, /, *args: Any, **kwargs: Any) -> Bound:
    return Bound(f, tuple(map(storable, args)), {k: storable(v) for k, v in kwargs.items()})


def _extreme(beats: Callable[..., Any]) -> Callable[..., Any]:
    """Python's ``min`` and ``max`` choose the first of equals, and do not share its gradient."""

    def extreme(run: Statements, first: Any, /, *rest: Any) -> Any:
        def better(best: Any, item: Any) -> Any:
            wins = run.truth(run.operate(beats, number(item), number(best)))
            best, item = map(_chosen_from, (best, item))
            kind = joined(kind_of(best), kind_of(item))
            control.known(kind, "the result")
            pairs = zip(fields_of(item, kind), fields_of(best, kind), strict=True)
            chosen = [
                where(Number(wins), Number(a), Number(b))
                for a, b in pairs
                if a is not None and b is not None
            ]
            return built(kind, (number(value).atom for value in chosen))

        return _fold(run, (first, *rest) if rest else first, MISSING, better)

    return extreme


def _chosen_from(item: Any) -> Any:
    """Python would give an array of rank 0 itself, and here a number stands for it."""
    memory.freeze_box(item)
    return memory.strong(number(item), ScalarType.BOXED) if isinstance(item, Array) else item


def _quantifier(start: bool) -> Callable[..., Any]:
    def quantify(run: Statements, iterable: Any, /) -> Any:
        def step(so_far: Any, item: Any) -> Any:
            a, b = run.truth(so_far), run.truth(item)
            return boolean(a & b if start else a | b)

        return _fold(run, iterable, start, step, lambda so_far: run.truth(so_far).equals(not start))

    return quantify


def _isinstance(run: Statements, value: Any, classes: Any, /) -> bool:
    if isinstance(value, Number):
        require_floats(value)
    match value:
        case Number(scalar_type=ScalarType.PYTHON):
            cls: Any = type(value.dtype.type(0).item())
        case Number(scalar_type=ScalarType.NUMPY):
            cls = value.dtype.type
        case Number(scalar_type=ScalarType.EITHER | ScalarType.MAYBE_BOXED):
            raise Declined("the type of this number depends on the path taken")
        case Numeric():
            cls = np.ndarray
        case Container() | Rows() | Table():
            cls = getattr(value, "cls", list)
        case Bits():
            cls = np.random.Generator
        case Outside():
            cls = type(value.example)
        case None | str() | int() | float() | tuple() | Enum():
            cls = type(value)
        case _:
            raise Declined(f"the type of {describe(value)} is not known")
    checks: set[Any] = {type(one).__instancecheck__ for one in _classes_in(classes)}
    if not checks <= {type.__instancecheck__, ABCMeta.__instancecheck__}:
        raise Declined("a class has its own test for `isinstance`, which may look at the value")
    answer = issubclass(cls, classes)
    if not answer and ABCMeta.__instancecheck__ in checks:  # The class may yet be registered.
        run.inputs.refuse_if(f"issubclass(*{run.inputs.constant((cls, classes))})")
    return answer


def _classes_in(classes: Any) -> list[Any]:
    if isinstance(classes, tuple | UnionType):
        parts = classes if isinstance(classes, tuple) else classes.__args__
        return [one for part in parts for one in _classes_in(part)]
    return [classes]


def _replace(run: Statements, record: Any, /, **changes: Any) -> Any:
    items = dict(zip(record._fields, record, strict=True))
    return run.call(type(record), [], {**items, **changes})


def _replace_fields(run: Statements, record: Any, /, **changes: Any) -> Any:
    if not (isinstance(record, Container) and is_dataclass(record.cls)):
        raise Declined(f"the fields of {describe(record)} cannot be replaced by the native tier")
    kept = [f.name for f in fields(record.cls) if f.init and f.name not in changes]
    return run.call(record.cls, [], {name: run.attribute(record, name) for name in kept} | changes)


def _over(f: Callable[..., Any]) -> Callable[..., Any]:
    return lambda run, *args, **kwargs: f(*map(run.iterable, args), **kwargs)


def _without_interpreter(f: Callable[..., Any]) -> Callable[..., Any]:
    return lambda run, /, *args, **kwargs: f(*args, **kwargs)


def _view(method: str, run: Statements, found: Any, /) -> Steps:
    return iterators.view_of(methods.as_dict(found), method)


def _map(run: Statements, f: Any, /, *iterables: Any) -> Steps | Stream:
    tuples = streams.zipped(*map(run.iterable, iterables))
    if isinstance(tuples, Stream):
        return streams.mapped(lambda args: run.call(f, args, {}), tuples)
    return replace(tuples, item=lambda at: storable(run.call(f, tuples.item(at), {})))


def _passed_on(run: Statements, iterables: Any, offer: Callable[[Take, Any], Atom]) -> Stream:
    """The items of one iterable after another, each of which is offered to whatever takes them."""
    iterables = tuple(map(storable, iterables))

    def produce(take: Take) -> None:
        def body(item: Any) -> None:
            is_last = offer(take, storable(item))
            control.branch(is_last, lambda: control.jump(frame, STOP, RETURNED), lambda: None)

        with run.entering(frame := Frame(None, run.frame.filename, frozenset(), run.frame)):
            run.each(iterables, lambda items: run.each(items, body))

    return Stream(produce, None, iterables)


def _chain(run: Statements, /, *iterables: Any) -> Stream:
    return _passed_on(run, iterables, lambda take, item: take(item))


def _filter(run: Statements, f: Any, iterable: Any, /) -> Stream:
    def offer(take: Take, item: Any) -> Atom:
        passes = run.truth(item if f is None else run.call(f, [item], {}))
        return streams.chosen(passes, lambda: take(item), lambda: FALSE)

    return _passed_on(run, [iterable], offer)


def _next(run: Statements, iterator: Any, default: Any = MISSING, /) -> Any:
    """It can take only the first item, since an iterator cannot be used again."""
    if not isinstance(iterator := storable(iterator), Stream):
        raise Declined(f"{describe(iterator)} is used as an iterator")
    found = Namespace({"the next item": storable(default)})
    _fold(run, iterator, None, lambda _, x: found.assign({"the next item": x}), lambda _: TRUE)
    return run.read(found, "the next item")


def _getattr(run: Statements, value: Any, name: Any, /) -> Any:
    return run.attribute(value, name)


# A string is the name of a method of a list, a dict, a named tuple or a random generator.
BUILTINS: dict[Any, Callable[..., Any]] = {
    list: _list,
    tuple: _tuple,
    dict: _dict,
    sum: _sum,
    math.prod: _product,
    functools.reduce: _reduce,
    functools.partial: _partial,
    min: _extreme(operator.lt),
    max: _extreme(operator.gt),
    all: _quantifier(True),
    any: _quantifier(False),
    enumerate: _over(streams.enumerated),
    zip: _over(streams.zipped),
    reversed: _over(iterators.backwards),
    itertools.product: _over(iterators.grid),
    itertools.pairwise: _over(iterators.neighbours),
    itertools.combinations: lambda run, iterable, r: iterators.pairs(run.listed(iterable), r),
    np.ndindex: _over(iterators.indices_in),
    np.ndenumerate: _over(iterators.indexed_elements),
    itertools.chain: _chain,
    itertools.count: _without_interpreter(streams.naturals),
    itertools.islice: _over(streams.sliced),
    map: _map,
    filter: _filter,
    iter: lambda run, iterable, /: _chain(run, iterable),
    next: _next,
    isinstance: _isinstance,
    replace: _replace_fields,
    getattr: _getattr,
    slice: lambda run, *args: slice(*args),
    rules.within_gradient: lambda run: run.is_in_gradient,
    in_machine_code: lambda run: True,
    "_replace": _replace,
    **{name: functools.partial(_view, name) for name in ("keys", "values", "items")},
    "extend": _extend,
    "update": lambda run, found, *args, **more: methods.update(found, _dict(run, *args, **more)),
    **{name: _without_interpreter(method) for name, method in methods.METHODS.items()},
    **{f"Generator.{name}": _without_interpreter(f) for name, f in draws.METHODS.items()},
    np.random.default_rng: _without_interpreter(draws.default_rng),
}
