"""Calls that machine code hands back to Python: those of functions that have only a rule.

A rule does not say what type its result has. So the first program stops at such a call, after
making it with the real arguments, and the next is written for the type that was seen.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait.rules.engine import Rule, name_of

from ... import _ir as code
from ..._ir import Atom
from ..._ir import statements as ir
from ..._ir.declined import Declined
from .._complex.values import Complex, interleaved, separated
from .._numpy import memory
from .._numpy.ints_as_floats import require_floats
from .._numpy.operations import Tangents, operation
from .._numpy.values import Array, Number, Numeric, ScalarType, describe
from .heap import made_here
from .objects import Container, Rows, Steps, check_as_tuple, new_list, new_tuple
from .outlines import NumericType, Setting, leaves_of, mapped, types_in
from .sites import Site

_MOST_TYPES = 24  # Learning each result's type costs one more compilation.
_READING = frozenset({"ravel", "reshape", "flatten"})
_BY_LAYOUT = _READING | {"array", "asarray", "asanyarray", "asfortranarray", "astype", "require"}
_BY_LAYOUT |= {"asarray_chkfinite", "ascontiguousarray"}
_SETTINGS = (int, float, complex, str, type, np.generic, np.dtype, np.ufunc, type(None), type(...))


class Callbacks:
    """What has been found out about one function's callbacks, in all the attempts to compile it.

    Attributes:
        calls: The functions, each with its line, that could be compiled in no other way.
        has_foreign: One of them has a rule from outside plait, which may read anything.
    """

    def __init__(self) -> None:
        self.calls: set[tuple[object, str]] = set()
        self.has_foreign = False
        self._types: list[tuple[Any, Any]] = []

    def call(self, rule: Rule, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Write a callback, and give its result."""
        self.has_foreign |= not rule.is_builtin
        operands: list[Array] = []
        arguments: list[tuple[Any, Any]] = [*enumerate(args), *kwargs.items()]
        given = {key: _outline(rule, value, operands) for key, value in arguments}
        by_layout = _depends_on_layout(rule, given, operands)
        key = rule.function, mapped(_without_floats, given)
        site = Site(rule, given, next((b for a, b in self._types if a == key), None))
        pairs = zip(operands, types_in(given), strict=True)
        words = tuple(word for x, type in pairs for word in (x.pointer, *x.shape[: type.rank]))
        if site.outcome is None:
            if len(self._types) >= _MOST_TYPES:
                raise Declined(f"more than {_MOST_TYPES} different functions are called back")
            _emit(_Step(site, lambda *call: site.learn(self._types, key, *call)), words)
            code.stop(ir.Status.UNTYPED)
        result, is_view = site.outcome
        if result == Setting(type(None), None):
            raise Declined(f"{name_of(rule.function)} is called for what it changes")
        for leaf in leaves_of(result):
            if isinstance(leaf, Setting) and isinstance(leaf.value, str):
                raise Declined(f"{rule.name} gives {leaf.value}, which machine code cannot hold")
        value = _value_of(result, iter(_write_call(site, operands, words)))
        if is_view or by_layout:
            _freeze(f"an array changes, and {site.name} may have made a view of it", args, kwargs)
            _freeze(f"the result of {site.name}, which may be a view, is written to", value)
        return value


def _depends_on_layout(rule: Rule, given: dict[Any, Any], operands: list[Array]) -> bool:
    """Tell a call that may give a view of an array, though it gives none of a copy in row order."""
    name = rule.name.rpartition(".")[2]
    if not (rule.serves_a_library and name in _BY_LAYOUT and any(x.ndim > 1 for x in operands)):
        return False
    orders = {x.value.upper() for x in leaves_of(given) if getattr(x, "cls", None) is str}
    if name in _READING and orders & {"A", "K"}:
        raise Declined(f"{rule.name} reads an array in the order of its memory")
    return name != "flatten"


@dataclass(frozen=True)
class _Step:
    """A method of a site, under a name that a listing can show."""

    site: Site
    method: Callable[..., Sequence[int]]

    def __call__(self, *args: Any) -> Sequence[int]:
        return self.method(*args)

    def __repr__(self) -> str:
        return f"{self.site.name}: {self.method.__name__}"


def _write_call(site: Site, operands: list[Array], words: tuple[Atom, ...]) -> list[Array]:
    types = list(types_in(site.outcome[0]))
    place, shapes = code.natural(), [[code.natural() for _ in range(x.rank)] for x in types]
    _emit(_Step(site, site.evaluate), words, results=(place, *[n for s in shapes for n in s]))
    outputs = [x.allocate(shape) for shape, x in zip(shapes, types, strict=True)]

    def linearised(d: Tangents) -> None:
        site.varying = [at for at, operand in enumerate(operands) if operand in d]
        sources, results = ([d[x] for x in side if x in d] for side in (operands, outputs))
        addresses = [d[x].pointer if x in d else code.ZERO for x in outputs]
        addresses += [source.pointer for source in sources]

        def transposed(_: object) -> None:
            # A gradient depends on the operands even where the cotangent is a constant.
            with operation([*results, *operands], sources, refuse, keeps=[place]):
                pointers = tuple(x.pointer for x in (*results, *sources))
                _emit(_Step(site, site.pull), (place, *addresses), writes=pointers)

        with operation(sources, results, refuse, transposed, keeps=[place, *operands]):
            code.check(code.FALSE)  # A rule gives only a pullback.

    def refuse(_: Tangents) -> None:
        raise code.refusal(f"the second derivative of {site.name} is not compiled")

    floats = [output for output in outputs if output.dtype.kind == "f"]
    with operation(operands, floats, linearised, keeps=[place]):
        pointers = tuple(output.pointer for output in outputs)
        _emit(_Step(site, site.store), (place, *pointers), writes=pointers)
    return outputs


def _emit(step: _Step, args: tuple[Atom, ...], **effects: Any) -> None:
    line, is_foreign = code.builder().line, not step.site.rule.is_builtin
    code.emit(ir.Callback(step, args, line=line, is_effect=is_foreign, **effects))


def _outline(rule: Rule, value: Any, operands: list[Array]) -> Any:
    """Give the types in an argument, and put a copy of each number and array in ``operands``."""
    match value:
        case Rows() | Steps():
            return _outline(rule, value.as_array(), operands)
        case Numeric():
            require_floats(value)
            operands.append(memory.copied(value))
            scalar_type = value.scalar_type if isinstance(value, Number) else ScalarType.BOXED
            return NumericType(value.dtype, value.ndim, scalar_type)
        case Complex(real):
            operands.append(interleaved(value))
            return NumericType(
                value.dtype, value.ndim, getattr(real, "scalar_type", ScalarType.BOXED)
            )
        case tuple():
            check_as_tuple(value)
            return tuple(_outline(rule, item, operands) for item in value)
        case Container(cls, items) if cls is list:
            return [_outline(rule, item, operands) for item in items.values()]
        case Container(cls, items) if cls is dict:
            return {key: _outline(rule, item, operands) for key, item in items.items()}
    if not (isinstance(value, _SETTINGS) or callable(value)):
        raise Declined(
            f"{rule.name} is not compiled, and machine code cannot pass it {describe(value)}"
        )
    return Setting(type(value), value)


def _without_floats(part: NumericType | Setting) -> Any:
    """The value of a float does not decide a type, as that of an axis may."""
    return part.cls if isinstance(part, Setting) and isinstance(part.value, float) else part


def _value_of(outline: Any, outputs: Iterator[Array]) -> Any:
    if isinstance(outline, tuple | list):
        items = [_value_of(part, outputs) for part in outline]
        return new_list(items) if type(outline) is list else new_tuple(type(outline), items)
    if isinstance(outline, dict):
        return Container(dict, {k: _value_of(v, outputs) for k, v in outline.items()}, made_here())
    if isinstance(outline, NumericType) and outline.dtype.kind == "c":
        return separated(next(outputs), outline.scalar_type)
    if isinstance(outline, NumericType):
        return memory.strong(memory.loaded(next(outputs)), outline.scalar_type)
    return outline.value


def _freeze(reason: str, *values: Any) -> None:
    for value in values:
        match value:
            case Array():
                memory.freeze(value, reason)
            case Container(items=parts) | (dict() as parts):
                _freeze(reason, *parts.values())
            case Complex():
                _freeze(reason, *value.parts)
            case tuple() | list():
                _freeze(reason, *value)
            case Numeric() if isinstance(array := memory.stored(value), Array):
                memory.freeze(array, reason)
            case _:
                memory.freeze_box(value)
