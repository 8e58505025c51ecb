"""The builtins that go through iterables, or look at types. Each takes the interpreter first."""

import ast
import functools
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from plait import rules
from plait.rules.context import in_machine_code

from ..._ir import TRUE, Atom
from ..._ir.declined import Declined
from .._numpy import memory
from .._numpy.elementwise import where
from .._numpy.ints_as_floats import require_floats
from .._numpy.values import Array, Number, Numeric, ScalarType, constant, describe, number
from . import control, draws, iterators, joins, methods, sequences
from .bits import Bits
from .expressions import boolean
from .objects import (
    Container,
    Frame,
    Generator,
    Outside,
    Rows,
    Steps,
    Table,
    made_here,
    new_list,
    new_tuple,
    storable,
)
from .statements import Statements, new_frame

_SO_FAR = "<so far>"
_SHORT = 8  # A comprehension of no more items is unrolled, so that they may differ in type.


def _fold(
    run: Statements,
    iterable: Any,
    start: Any,
    step: Callable[[Any, Any], Any],
    goes_on: Callable[[Any], Atom] = lambda so_far: TRUE,
) -> Any:
    """Combine the items of an iterable, or of a comprehension for as long as it ``goes_on``."""

    def absorb(item: Any) -> None:
        so_far = control.known(frame.variables[_SO_FAR], "the running result")
        frame.variables[_SO_FAR] = memory.stored(step(so_far, item))

    def clauses(rest: list[ast.comprehension]) -> None:
        if not rest:
            parts = (node.key, node.value) if isinstance(node, ast.DictComp) else ()
            return absorb(
                run.visit(ast.Tuple(list(parts), lineno=node.lineno) if parts else node.elt)
            )
        if rest is node.generators:
            steps = _first_steps(run, iterable)
        else:
            steps = sequences.steps_of(_lazily(run, run.visit(rest[0].iter)))
        is_short = steps.length.value is not None and steps.length.value <= _SHORT

        def body(item: Any) -> None:
            run.assign(rest[0].target, item)
            tests(rest[0].ifs, rest[1:])

        return go_through(replace(steps, is_static=steps.is_static or is_short), body)

    def go_through(steps: Steps, body: control.Body) -> None:
        def step_at(at: Atom) -> None:  # Making an item may run code, so that is skipped too.
            sides = (lambda: body(steps.item(at))), (lambda: None)
            control.branch(frame, goes_on(frame.variables[_SO_FAR]), *sides)

        run.iterate(replace(steps, item=lambda at: at), step_at, [_SO_FAR])

    def tests(conditions: list[ast.expr], rest: list[ast.comprehension]) -> None:
        if not conditions:
            return clauses(rest)
        sides = (lambda: tests(conditions[1:], rest)), (lambda: None)
        control.branch(frame, run.condition(conditions[0]), *sides)
        return None

    if isinstance(iterable, Generator):
        node: Any = iterable.node
        frame = new_frame(node, iterable.frame.filename, iterable.frame)
    else:
        frame = Frame(None, run.frame.filename, frozenset(), run.frame)
    frame.variables[_SO_FAR] = memory.stored(start)
    with run.entering(frame):
        if isinstance(iterable, Generator):
            clauses(node.generators)
        else:
            go_through(sequences.steps_of(iterable), absorb)
        return run.read(frame.variables, _SO_FAR)


def _first_steps(run: Statements, generator: Generator) -> Steps:
    """What the first ``for`` of a comprehension runs over, which is of the enclosing scope."""
    outer = generator.frame
    with run.entering(Frame(generator.node, outer.filename, frozenset(), outer)):
        return sequences.steps_of(_lazily(run, run.visit(generator.node.generators[0].iter)))


def _lazily(run: Statements, value: Any) -> Any:
    """Make each item of a generator at the step that takes it. Give anything else as it is."""
    if not isinstance(value, Generator):
        return value
    node: Any = value.node
    clause, *others = node.generators
    if others or clause.ifs:
        raise Declined("a generator with `if` or a second `for` feeds a loop: make it a list")
    steps = _first_steps(run, value)

    def item(at: Atom) -> Any:
        given = steps.item(at)
        with run.entering(new_frame(node, value.frame.filename, value.frame)):
            run.assign(clause.target, given)
            return storable(run.visit(node.elt))

    return replace(steps, item=item, is_iterator=True)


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


def _reduce(run: Statements, f: Any, iterable: Any, start: Any, /) -> Any:
    return _fold(run, iterable, start, lambda a, b: run.call(f, [a, b], {}))


def _extreme(beats: Callable[..., Any]) -> Callable[..., Any]:
    """Python's ``min`` and ``max`` choose the first of equals, and do not share its gradient."""

    def extreme(run: Statements, first: Any, /, *rest: Any) -> Any:
        def better(best: Any, item: Any) -> Any:
            if best is None:
                return item
            wins = run.truth(run.operate(beats, number(item), number(best)))
            best, item = map(_chosen_from, (best, item))
            kind = joins.joined(joins.kind_of(best), joins.kind_of(item))
            control.known(kind, "the result")
            pairs = zip(joins.fields(item, kind), joins.fields(best, kind), strict=True)
            chosen = [
                where(Number(wins), Number(a), Number(b))
                for a, b in pairs
                if a is not None and b is not None
            ]
            return joins.built(kind, (number(value).atom for value in chosen))

        result = _fold(run, (first, *rest) if rest else first, None, better)
        return result if result is not None else number(result)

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

        return _fold(run, iterable, start, step, lambda so_far: run.truth(so_far).equals(start))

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
        case None | str() | int() | float() | tuple():
            cls = type(value)
        case _:
            raise Declined(f"the type of {describe(value)} is not known")
    return issubclass(cls, classes)


def _replace(run: Statements, record: Any, /, **changes: Any) -> Any:
    items = dict(zip(record._fields, record, strict=True))
    return run.call(type(record), [], {**items, **changes})


def _replace_fields(run: Statements, record: Any, /, **changes: Any) -> Any:
    if not (isinstance(record, Container) and is_dataclass(record.cls)):
        raise Declined(f"the fields of {describe(record)} cannot be replaced by the native tier")
    kept = [f.name for f in fields(record.cls) if f.init and f.name not in changes]
    return run.call(record.cls, [], {name: run.attribute(record, name) for name in kept} | changes)


def _over(f: Callable[..., Any]) -> Callable[..., Any]:
    return lambda run, *args, **kwargs: f(*[_lazily(run, arg) for arg in args], **kwargs)


def _without_interpreter(f: Callable[..., Any]) -> Callable[..., Any]:
    return lambda run, /, *args, **kwargs: f(*args, **kwargs)


def _view(method: str, run: Statements, found: Any, /) -> Steps:
    return iterators.view_of(methods.as_dict(found), method)


def _map(run: Statements, f: Any, /, *iterables: Any) -> Steps:
    steps = iterators.zipped(*[_lazily(run, iterable) for iterable in iterables])
    return replace(steps, item=lambda at: storable(run.call(f, steps.item(at), {})))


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
    min: _extreme(operator.lt),
    max: _extreme(operator.gt),
    all: _quantifier(True),
    any: _quantifier(False),
    enumerate: _over(iterators.enumerated),
    zip: _over(iterators.zipped),
    reversed: _over(iterators.backwards),
    itertools.product: _over(iterators.grid),
    itertools.pairwise: _over(iterators.neighbours),
    itertools.combinations: lambda run, iterable, r: iterators.pairs(run.listed(iterable), r),
    np.ndindex: _over(iterators.indices_in),
    np.ndenumerate: _over(iterators.indexed_elements),
    map: _map,
    isinstance: _isinstance,
    replace: _replace_fields,
    getattr: _getattr,
    slice: lambda run, *args: slice(*args),
    rules.within_gradient: lambda run: True,
    in_machine_code: lambda run: True,
    "_replace": _replace,
    **{name: functools.partial(_view, name) for name in ("keys", "values", "items")},
    "extend": _extend,
    "update": lambda run, found, *args, **more: methods.update(found, _dict(run, *args, **more)),
    **{name: _without_interpreter(method) for name, method in methods.METHODS.items()},
    **{f"Generator.{name}": _without_interpreter(f) for name, f in draws.METHODS.items()},
    np.random.default_rng: _without_interpreter(draws.default_rng),
}
