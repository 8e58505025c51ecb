"""Calls that machine code hands back to Python: those of functions that have only a rule.

A rule does not say what type its result has. So the first program stops at such a call, after
making it with the real arguments, and the next is written for the type that was seen.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from plait.rules.engine import Rule, inspection, name_of

from ... import _ir as code
from ..._ir import Atom, DType
from ..._ir import statements as ir
from ..._ir.declined import Declined
from .._complex.values import COMPLEX_DTYPES, Complex, interleaved, separated
from .._numpy import memory
from .._numpy.ints_as_floats import require_floats
from .._numpy.operations import Tangents, operation
from .._numpy.values import DTYPES, Array, Number, Numeric, ScalarType, describe
from .inputs import is_collection
from .objects import Container, Rows, Steps, check_as_tuple, made_here, new_list, new_tuple

_MOST_TYPES = 24  # Each is learnt by compiling a program.
_READING = frozenset({"ravel", "reshape", "flatten"})
_BY_LAYOUT = _READING | {"array", "asarray", "asanyarray", "asfortranarray", "astype", "require"}
_BY_LAYOUT |= {"asarray_chkfinite", "ascontiguousarray"}
_SETTINGS = (int, float, complex, str, type, np.generic, np.dtype, np.ufunc, type(None), type(...))


class Run(Protocol):
    """The run of a program that a callback serves.

    Attributes:
        kept: What callbacks leave for later ones, which know it by its place.
    """

    kept: list[Any]

    def array(self, address: int, shape: Sequence[int], dtype: DType) -> NDArray[Any]:
        """A view of the workspace."""

    def call(self, f: Callable[..., Any], *args: Any) -> Any:
        """Call a function whose arguments are all constants."""

    def vjp(self, f: Callable[..., Any], *args: Any) -> tuple[Any, Callable[[Any], Any]]:
        """Call a function, and give its pullback in the first argument too."""


@dataclass(frozen=True)
class _Type:
    """That of a number or an array."""

    dtype: DType
    rank: int
    scalar_type: ScalarType

    def allocate(self, shape: Sequence[Atom]) -> Array:
        if self.dtype.kind != "c":
            return memory.allocate(shape, self.dtype)
        return memory.allocate([*shape, code.const(2)], np.finfo(self.dtype).dtype)


@dataclass(frozen=True)
class _Setting:
    """Any other argument or result. It is taken to be the same in every call."""

    cls: type
    value: Any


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
        given = {key: _outline(value, operands) for key, value in arguments}
        by_layout = _depends_on_layout(rule, given, operands)
        key = rule.function, _mapped(_without_floats, given)
        site = _Site(rule.function, given, next((b for a, b in self._types if a == key), None))
        pairs = zip(operands, _types_in(given), strict=True)
        words = tuple(word for x, type in pairs for word in (x.pointer, *x.shape[: type.rank]))
        if site.outcome is None:
            if len(self._types) >= _MOST_TYPES:
                raise Declined(f"more than {_MOST_TYPES} different functions are called back")
            _emit(_Step(site, lambda *call: site.learn(self._types, key, *call)), words)
            code.stop(ir.Status.UNTYPED)
        result, is_view = site.outcome
        if result == _Setting(type(None), None):
            raise Declined(f"{name_of(rule.function)} is called for what it changes")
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
    orders = {x.value.upper() for x in _leaves(given) if getattr(x, "cls", None) is str}
    if name in _READING and orders & {"A", "K"}:
        raise Declined(f"{rule.name} reads an array in the order of its memory")
    return name != "flatten"


class _Site:
    """One callback's work in Python.

    Attributes:
        outcome: The types of the result, and whether it shares memory with an argument.
        varying: The places of the operands that need gradients, which `linearise` finds.
    """

    def __init__(self, f: Any, given: dict[int | str, Any], outcome: Any) -> None:
        self._f, self._given, self.outcome, self.name = f, given, outcome, name_of(f)
        self._types = [(key, x) for key, tree in given.items() for x in _types_in(tree)]
        self.varying: list[int] = []

    def _arguments(self, run: Run, words: Sequence[int]) -> dict[int | str, Any]:
        rest = iter(words)

        def argument(part: _Type | _Setting) -> Any:
            if isinstance(part, _Setting):
                return part.value
            array = run.array(next(rest), [next(rest) for _ in range(part.rank)], part.dtype).copy()
            array.flags.writeable = False  # The program would not see a write.
            if part.scalar_type.may_be_boxed:
                return array
            return array.item() if part.scalar_type is ScalarType.PYTHON else array[()]

        return {key: _mapped(argument, tree) for key, tree in self._given.items()}

    def learn(self, found: list[Any], key: Any, run: Run, *words: int) -> Sequence[int]:
        result, is_view = run.call(_apply, {}, self._arguments(run, words), self._f)
        found.append((key, (_mapped(_type_of, result), is_view)))
        return ()

    def evaluate(self, run: Run, *words: int) -> Sequence[int]:
        """Make the call, and give the place at which its result is kept, and then its sizes."""
        fixed, pullback = self._arguments(run, words), None
        varying = {key: fixed.pop(key) for key in {self._types[at][0] for at in self.varying}}
        if varying:
            (result, is_view), pullback = run.vjp(_apply, varying, fixed, self._f)
        else:
            result, is_view = run.call(_apply, varying, fixed, self._f)
        if _mapped(_type_of, result) != self.outcome[0] or is_view > self.outcome[1]:
            raise TypeError(f"{self.name} gave another type of result than it did before.")
        run.kept.append((result, pullback))
        return [len(run.kept) - 1, *[size for x in _numbers_in(result) for size in np.shape(x)]]

    def store(self, run: Run, place: int, *addresses: int) -> Sequence[int]:
        result, pullback = run.kept[place]
        for address, x in zip(addresses, map(np.asarray, _numbers_in(result)), strict=True):
            run.array(address, x.shape, x.dtype)[...] = x
        if pullback is None:
            run.kept.pop()
        return ()

    def pull(self, run: Run, place: int, *addresses: int) -> Sequence[int]:
        """Take the cotangents of the results, and add to those of the varying operands."""
        (result, pullback), run.kept[place], rest = run.kept[place], None, iter(addresses)

        def taken(x: Any) -> Any:
            """As in an engine, a result that nothing uses has no cotangent, and not one of zero."""
            if not (isinstance(_type_of(x), _Type) and (address := next(rest))):
                return None
            held = run.array(address, np.shape(x), np.result_type(x))
            cotangent, held[...] = held.copy()[()], 0
            return cotangent if cotangent.any() else None

        seeds = _mapped(taken, result)
        if any(seed is not None for seed in _leaves(seeds)):
            (gradients,) = pullback((seeds, None))
            found = [
                gradient
                for key, tree in self._given.items()
                for part, gradient in _beside(tree, gradients.get(key))
                if isinstance(part, _Type)
            ]
            for at, address in zip(self.varying, rest, strict=True):
                run.array(address, np.shape(found[at]), self._types[at][1].dtype)[...] += found[at]
        return ()


@dataclass(frozen=True)
class _Step:
    """A method of a site, under a name that a listing can show."""

    site: _Site
    method: Callable[..., Sequence[int]]

    def __call__(self, *args: Any) -> Sequence[int]:
        return self.method(*args)

    def __repr__(self) -> str:
        return f"{self.site.name}: {self.method.__name__}"


def _apply(varying: dict[Any, Any], fixed: dict[Any, Any], f: Any) -> tuple[Any, bool]:
    """What the engine differentiates. A positional argument has its position as its key."""
    args, kwargs = _separated(varying, fixed)
    result = f(*args, **kwargs)
    return result, _shares_memory(result, (args, kwargs))


@inspection
def _separated(varying: dict[Any, Any], fixed: dict[Any, Any]) -> tuple[list[Any], dict[str, Any]]:
    named = varying | fixed
    return [named.pop(at) for at in range(sum(type(key) is int for key in named))], named


@inspection
def _shares_memory(result: Any, given: Any) -> bool:
    made, others = ([x for x in _leaves(t) if isinstance(x, np.ndarray)] for t in (result, given))
    return any(
        a is b or np.may_share_memory(a, b) for at, a in enumerate(made) for b in made[:at] + others
    )


def _write_call(site: _Site, operands: list[Array], words: tuple[Atom, ...]) -> list[Array]:
    types = list(_types_in(site.outcome[0]))
    place, shapes = code.natural(), [[code.natural() for _ in range(x.rank)] for x in types]
    _emit(_Step(site, site.evaluate), words, results=(place, *[n for s in shapes for n in s]))
    outputs = [x.allocate(shape) for shape, x in zip(shapes, types, strict=True)]

    def linearised(d: Tangents) -> None:
        site.varying = [at for at, operand in enumerate(operands) if operand in d]
        sources, results = ([d[x] for x in side if x in d] for side in (operands, outputs))
        addresses = [d[x].pointer if x in d else code.ZERO for x in outputs]
        addresses += [source.pointer for source in sources]

        def transposed(_: object) -> None:
            with operation(results, sources, refuse, keeps=[place]):
                pointers = tuple(x.pointer for x in (*results, *sources))
                _emit(_Step(site, site.pull), (place, *addresses), writes=pointers)

        with operation(sources, results, refuse, transposed, keeps=[place]):
            code.check(code.FALSE)  # A rule gives only a pullback.

    def refuse(_: Tangents) -> None:
        raise code.refusal(f"the second derivative of {site.name} is not compiled")

    floats = [output for output in outputs if output.dtype.kind == "f"]
    with operation(operands, floats, linearised, keeps=[place]):
        pointers = tuple(output.pointer for output in outputs)
        _emit(_Step(site, site.store), (place, *pointers), writes=pointers)
    return outputs


def _emit(step: _Step, args: tuple[Atom, ...], **effects: tuple[Atom, ...]) -> None:
    code.emit(ir.Callback(step, args, line=code.builder().line, **effects))


def _outline(value: Any, operands: list[Array]) -> Any:
    """Give the types in an argument, and put a copy of each number and array in ``operands``."""
    match value:
        case Rows() | Steps():
            return _outline(value.as_array(), operands)
        case Numeric():
            require_floats(value)
            operands.append(memory.copied(value))
            scalar_type = value.scalar_type if isinstance(value, Number) else ScalarType.BOXED
            return _Type(value.dtype, value.ndim, scalar_type)
        case Complex(real):
            operands.append(interleaved(value))
            return _Type(value.dtype, value.ndim, getattr(real, "scalar_type", ScalarType.BOXED))
        case tuple():
            check_as_tuple(value)
            return tuple(_outline(item, operands) for item in value)
        case Container(cls, items) if cls is list:
            return [_outline(item, operands) for item in items.values()]
        case Container(cls, items) if cls is dict:
            return {key: _outline(item, operands) for key, item in items.items()}
    if not (isinstance(value, _SETTINGS) or callable(value)):
        raise Declined(f"{describe(value)} cannot be passed to a function that is called back")
    return _Setting(type(value), value)


def _without_floats(part: _Type | _Setting) -> Any:
    """The value of a float does not decide a type, as that of an axis may."""
    return part.cls if isinstance(part, _Setting) and isinstance(part.value, float) else part


def _type_of(value: Any) -> _Type | _Setting:
    is_python = type(value) in (bool, int, float, complex)
    if is_python or type(value) is np.ndarray or isinstance(value, np.generic):
        scalar_type = ScalarType.BOXED if type(value) is np.ndarray else ScalarType.NUMPY
        array = np.asarray(value)
        if array.dtype in DTYPES or array.dtype in COMPLEX_DTYPES:
            return _Type(array.dtype, array.ndim, ScalarType.PYTHON if is_python else scalar_type)
        return _Setting(type(value), f"numbers of type {array.dtype}")
    is_fixed = value is None or isinstance(value, type | np.dtype)
    return _Setting(type(value), value if is_fixed else describe(value))


def _value_of(outline: Any, outputs: Iterator[Array]) -> Any:
    if isinstance(outline, tuple | list):
        items = [_value_of(part, outputs) for part in outline]
        return new_list(items) if type(outline) is list else new_tuple(type(outline), items)
    if isinstance(outline, dict):
        return Container(dict, {k: _value_of(v, outputs) for k, v in outline.items()}, made_here())
    if isinstance(outline, _Type) and outline.dtype.kind == "c":
        return separated(next(outputs), outline.scalar_type)
    if isinstance(outline, _Type):
        return memory.strong(memory.loaded(next(outputs)), outline.scalar_type)
    if isinstance(outline.value, str):
        raise Declined(f"a function that is called back gives {outline.value}")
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


def _mapped(f: Callable[[Any], Any], tree: Any) -> Any:
    """Rebuild tuples, lists and dicts around a new value for each of their leaves."""
    if not is_collection(tree):
        return f(tree)
    if isinstance(tree, dict):
        return {key: _mapped(f, part) for key, part in tree.items()}
    parts = [_mapped(f, part) for part in tree]
    return parts if isinstance(tree, list) else tuple.__new__(type(tree), parts)


def _beside(tree: Any, other: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each leaf, with what another tree has in its place. That tree may be None."""
    if not is_collection(tree):
        yield tree, other
        return
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield from _beside(tree[key], None if other is None else other[key])


def _leaves(tree: Any) -> list[Any]:
    return [leaf for leaf, _ in _beside(tree, None)]


def _types_in(outline: Any) -> list[_Type]:
    return [leaf for leaf in _leaves(outline) if isinstance(leaf, _Type)]


def _numbers_in(result: Any) -> list[Any]:
    return [leaf for leaf in _leaves(result) if isinstance(_type_of(leaf), _Type)]
