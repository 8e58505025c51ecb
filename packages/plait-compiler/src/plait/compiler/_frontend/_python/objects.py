"""What a variable may hold while compiling, apart from numbers and arrays.

Constants and tuples stand for themselves.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

from ... import _ir as code
from ..._ir import Atom, DType
from ..._ir.declined import Declined, NotConstant
from .._numpy import memory
from .._numpy.ints_as_floats import require_floats
from .._numpy.reductions import all_true
from .._numpy.values import Array, Computed, Numeric, ScalarType, describe, number
from .heap import CONTENTS, Mutable, Namespace, Origins, Stale, made_here

Take = Callable[[Any], Atom]  # Writes what is done with an item, and tells if it is to be the last.
Path = tuple[Hashable, ...] | None
LONGEST_UNROLLED = 64
IMMUTABLE_TYPE = 1 << 8  # The flag of a class, such as `dict`, that cannot be changed.
_OF_A_SEQUENCE = ("__len__", "__getitem__", "__iter__", "__reversed__", "__contains__", "__bool__")
_OF_AN_ARRAY = (*_OF_A_SEQUENCE, "__array__", "__array_ufunc__", "__array_function__")

# The hidden variables of a frame. No identifier has these names.
SKIP, STOP, RETURNED, RESULT = "<skip>", "<stop>", "<returned>", "<result>"


@dataclass(eq=False)
class Outside:
    """An object of the caller's, which is fetched again at each call.

    Attributes:
        name: The variable that holds it in the code that fetches the inputs.
        path: Its place in a differentiated argument, which comes first, or None.
        opened: If it is a tree of its attributes, this fetches them all.
    """

    example: Any
    name: str
    path: Path = None
    opened: Callable[[], Container] | None = None

    @property
    def description(self) -> str:
        return f"an object of type {type(self.example).__name__}"


@dataclass(eq=False)
class Container(Mutable):
    """A list, a dict, or an object whose items are its attributes."""

    cls: type
    items: dict[Any, Any]
    origins: Origins

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cls not in (list, dict):
            self.items = Namespace(self.items)

    @property
    def description(self) -> str:
        return f"a {self.cls.__name__}"


@dataclass(eq=False)
class Rows(Mutable):
    """A list of numbers, or of arrays of one shape, whose length is not known when compiling.

    Attributes:
        int_flags: If floats may stand for integers in it, whether they do in each row.
    """

    buffer: Array
    length: Atom
    scalar_type: ScalarType
    origins: Origins
    int_flags: Array | None = None
    description = "a list"

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def is_int(self) -> Atom:
        if self.int_flags is None:
            return code.FALSE
        return number(all_true(self.int_flags.part(code.ZERO, self.length))).atom

    def flags(self) -> Array:
        """For each row, whether Python has integers there."""
        if self.int_flags is not None:
            return self.int_flags
        return memory.filled([self.length], code.BOOL, self.dtype.kind != "f")

    def as_array(self) -> Array:
        code.check(self.length > 0)  # An empty list would give another rank and dtype.
        return replace(memory.copied(self.buffer.part(code.ZERO, self.length)), is_int=self.is_int)

    def row(self, index: Atom) -> Numeric:
        flag = code.FALSE if self.int_flags is None else code.read(self.int_flags.element(index))
        row = replace(self.buffer.at(index), is_int=flag)
        return memory.strong(memory.loaded(row), self.scalar_type)


@dataclass(eq=False)
class Table(Mutable):
    """A list of tuples, lists, dicts or objects, whose length is not known when compiling.

    Attributes:
        columns: It is like one item, with `Rows` in place of each number and array. Its origins
            are those of all the items, so it goes stale if one of them is changed.
    """

    columns: Any
    length: Atom
    origins: Origins
    description = "a list"

    def row(self, index: Atom) -> Any:
        return with_leaves(lambda rows: rows.row(index), self.columns)

    def as_array(self) -> Array:
        def stacked(column: Any) -> Any:
            if isinstance(column, Rows):
                require_floats(column)  # type: ignore[arg-type]
                return column.as_array()
            if not isinstance(column := plain(column), list | tuple):
                raise Declined(f"{describe(column)} is used as part of an array")
            parts = memory.from_nested([stacked(part) for part in column])
            return parts.permuted([1, 0, *range(2, parts.ndim)])

        return memory.copied(stacked(self.columns))


@dataclass(eq=False)
class Steps:
    """What a loop runs over.

    Attributes:
        is_static: Its items differ in type, so the loop must be unrolled.
        is_iterator: Python could go through it only once.
    """

    length: Atom
    item: Callable[[Atom], Any]
    sources: tuple[Any, ...] = ()
    is_static: bool = False
    is_iterator: bool = False
    description = "an iterable"

    def as_array(self) -> Array:
        """A range, as an index or as data."""
        if self.is_iterator:
            raise Declined("an iterator is used as an array: make it a list")
        code.check(self.length > 0)  # An empty one would give floats.
        result = memory.allocate([self.length], code.INT)
        with code.repeat(self.length) as at:
            code.write(result.element(at), memory.size_from(self.item(at)))
        return result


@dataclass(eq=False)
class Extent:
    """Among the sources of steps: a list's length or a dict's keys, when the steps were counted.

    Attributes:
        version: Given if its items must not change either.
    """

    owner: Mutable
    was: Any
    version: int | None = None

    @classmethod
    def of(cls, owner: Mutable) -> Extent:
        if not isinstance(owner, Container):
            return cls(owner, getattr(owner, "length", None))
        return cls(owner, list(owner.items) if owner.cls is dict else code.const(len(owner.items)))

    def check(self) -> None:
        if Extent.of(self.owner).was != self.was or self.version not in (None, self.owner.version):
            raise Declined("a list or a dict is changed while something goes through it")


@dataclass(eq=False)
class Frame:
    """The variables of one call, or of one comprehension.

    Attributes:
        line: The one that is running.
        loops: For each loop that is open, the variable that tells whether its ``else`` runs.
        take: For a generator, where its items go.
    """

    node: ast.AST | None
    filename: str
    names: frozenset[str]
    parent: Frame | Outside
    variables: Namespace = field(default_factory=Namespace)
    line: int = 0
    loops: list[str] = field(default_factory=list)
    take: Take | None = None


@dataclass(eq=False)
class Function:
    """A Python function. Its free variables come from a frame, or from the real function."""

    node: ast.FunctionDef | ast.Lambda
    filename: str
    scope: Frame | Outside
    default: Callable[[str], Any]
    description = "a function"


@dataclass(eq=False)
class Bound:
    """Something callable, with some of its arguments."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    description = "a method"


@dataclass(eq=False)
class Text(Computed):
    """A string that is known only in the run. It can be put into others, and reported.

    Attributes:
        make: Gives it from the parts, each of which is as it was when Python made the string.
    """

    make: Callable[..., str]
    parts: tuple[Any, ...]
    description = "a string that is made in the function"


@dataclass(eq=False)
class Stream(Computed):
    """An iterator that a variable may hold. It has one of two ways to give its items, or both.

    Attributes:
        produce: Writes its code, and hands over each item.
        counted: Gives its steps, if their number is known before the first.
    """

    produce: Callable[[Take], None] | None
    counted: Callable[[], Steps] | None
    sources: tuple[Any, ...]
    _state: Namespace = field(default_factory=Namespace)
    description = "an iterator"

    def use(self) -> None:
        if self._state:
            raise Declined("an iterator may be gone through twice: make it a list")
        self._state["is used"] = True


@dataclass(eq=False)
class Maybe:
    """A variable that only some paths have assigned."""

    value: Any
    is_bound: Atom


def new_list(items: list[Any]) -> Container:
    return Container(list, dict(enumerate(map(memory.stored, items))), made_here())


def with_item(container: Container, key: Any, value: Any) -> Container:
    return Container(container.cls, {**container.items, key: memory.stored(value)}, CONTENTS)


def is_list(value: Any) -> bool:
    return isinstance(value, Rows | Table) or (isinstance(value, Container) and value.cls is list)


def is_instance(value: Any) -> bool:
    """Tell an object whose attributes are all known."""
    return isinstance(value, Container) and value.cls not in (list, dict)


def with_leaves(f: Callable[..., Any], columns: Any, *items: Any) -> Any:
    """Rebuild a table's columns with a function of each, and of what some items have for it."""
    if isinstance(columns, Rows):
        return f(columns, *items)
    if isinstance(columns, Stale):
        raise NotConstant("an item of a list that grows has been changed since it was added")
    if any(_structure(item) != _structure(columns) for item in items):
        raise NotConstant("a list whose length is not known holds values of different types")
    if isinstance(columns, tuple):
        parts = zip(columns, *items, strict=True)
        return new_tuple(type(columns), [with_leaves(f, *part) for part in parts])
    if not isinstance(columns, Container):
        return columns
    made = {k: with_leaves(f, v, *[x.items[k] for x in items]) for k, v in columns.items.items()}
    return Container(columns.cls, made, columns.origins.union(*[x.origins for x in items]))


def _structure(value: Any) -> Any:
    if isinstance(value, tuple | Container):
        keys = range(len(value)) if isinstance(value, tuple) else value.items
        return getattr(value, "cls", type(value)), [*keys]
    return type(value), value


def has_only_fields(record: Container) -> bool:
    """Tell an object that is a tree of its attributes, in their order."""
    if is_functor(record.cls):
        return not any(vars(base).get("__slots__") for base in record.cls.__mro__)
    return is_dataclass(record.cls) and [*record.items] == [f.name for f in fields(record.cls)]


def is_functor(cls: type) -> bool:
    """Tell a class that `functors.functor` has marked, and whose objects are only attributes."""
    is_in_python = not any(base.__flags__ & IMMUTABLE_TYPE for base in cls.__mro__[:-1])
    return is_in_python and hasattr(cls, "__plait_functor__")


def new_tuple(cls: type, items: Any) -> tuple[Any, ...]:
    return tuple.__new__(cls, [memory.stored(item) for item in items])


def check_as_tuple(value: Any, methods: Collection[str] = _OF_A_SEQUENCE) -> None:
    """Decline a named tuple whose class has its own way to do what is about to be done."""
    if isinstance(value, tuple):
        for name in methods:
            if getattr(type(value), name, None) is not getattr(tuple, name, None):
                raise Declined(f"{type(value).__name__}.{name} is outside the native subset")


def plain(value: Any) -> Any:
    """An argument for a function of NumPy's, with real lists."""
    if isinstance(value, Container) and value.cls is list:
        return [plain(item) for item in value.items.values()]
    check_as_tuple(value, _OF_AN_ARRAY)
    return tuple(map(plain, value)) if isinstance(value, tuple) else value


def reachable(value: Any, seen: set[Frame | Mutable]) -> Iterator[Any]:
    """Yield a value and all that it holds, with each frame and each object once."""
    if isinstance(value, Frame | Mutable):
        if value in seen:
            return
        seen.add(value)
    yield value
    match value:
        case tuple():
            parts = list(value)
        case Container():
            parts = list(value.items.values())
        case Table():
            parts = [value.columns]
        case Maybe():
            parts = [value.value]
        case slice():
            parts = [value.start, value.stop, value.step]
        case Steps() | Stream():
            parts = list(value.sources)
        case Bound():
            parts = [value.function, *value.args, *value.kwargs.values()]
        case Function(scope=Frame()):
            spec = value.node.args
            names = [*spec.posonlyargs, *spec.args, *spec.kwonlyargs]
            parts = [value.scope, *[value.default(name.arg) for name in names]]
        case Extent():
            parts = [value.owner]
        case Frame():
            parts = [value.parent, *[v for name, v in value.variables.items() if name != RESULT]]
        case _:
            parts = []
    for part in parts:
        yield from reachable(part, seen)


def storable(value: Any) -> Any:
    """A value as a variable holds it."""
    if isinstance(value, Steps) and value.is_iterator:
        return Stream(None, lambda: value, (value,))
    return memory.stored(value)
