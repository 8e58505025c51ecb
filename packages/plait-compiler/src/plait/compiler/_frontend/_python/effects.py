"""Side effects, which a run records and which are performed only when it has finished.

A run may be stopped and made again, or only rehearsed, and an effect must still happen once.
"""

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ... import _ir as code
from ..._ir import Atom, DType
from ..._ir import statements as ir
from ..._ir.declined import Declined
from .._numpy import memory
from .._numpy.values import Array, Number, Numeric, ScalarType, describe
from .objects import Container, Rows, Text, check_as_tuple, has_only_fields
from .source import is_generated

Effect = Callable[[], object]
_CONSTANTS = (int, float, str, type, np.generic, np.dtype, type(None))


class Run(Protocol):
    """The run of a program that records effects."""

    effects: list[Effect]
    kept: list[Any]

    def array(self, address: int, shape: Sequence[int], dtype: DType) -> NDArray[Any]:
        """A view of the workspace."""


Action = Callable[[Run, Any], Sequence[int]]
Reader = Callable[[Numeric], NDArray[Any]]


@dataclass(eq=False)
class Kept:
    """A copy of a value, from which Python can make it again.

    Attributes:
        make: Gives it from the parts' values. A part is another copy, a number or an array.
    """

    make: Callable[..., Any]
    parts: tuple["Kept | Numeric", ...] = ()

    def leaves(self) -> Iterator[Numeric]:
        for part in self.parts:
            yield from part.leaves() if isinstance(part, Kept) else [part]

    def value(self, read: Reader) -> Any:
        return self.make(*[x.value(read) if isinstance(x, Kept) else read(x) for x in self.parts])

    def sample(self, real: float, integers: Iterator[int]) -> Any:
        """What it would be with this value for each float, and these for its integers."""

        def read(array: Numeric) -> NDArray[Any]:
            kind = array.dtype.kind
            element = next(integers) if kind == "i" else {"f": real, "u": 1}.get(kind, False)
            return np.full([min(size.value or 2, 64) for size in array.shape], element, array.dtype)

        return self.value(read)


def kept(value: Any) -> Kept:
    """Copy a value as it is now. If nothing uses the copy, it is pruned."""
    match value := memory.stored(value):
        case Text():
            return Kept(value.make, value.parts)
        case Numeric():
            scalar_type = value.scalar_type if isinstance(value, Number) else ScalarType.BOXED
            with code.untracked():
                copy = memory.copied(value) if isinstance(value, Array) else value
            return Kept(functools.partial(_numeric, scalar_type), (copy, Number(value.is_int)))
        case Rows(buffer, length, scalar_type):
            with code.untracked():
                parts = tuple(
                    memory.copied(x.part(code.ZERO, length)) for x in (buffer, value.flags())
                )
            scalar_type = scalar_type if buffer.ndim == 1 else ScalarType.BOXED
            return Kept(
                lambda *both: [*map(functools.partial(_numeric, scalar_type), *both)], parts
            )
        case tuple():
            check_as_tuple(value)
            return Kept(lambda *items: tuple.__new__(type(value), items), tuple(map(kept, value)))
        case Container(cls, items) if cls in (list, dict) or _is_plain_record(value):
            return Kept(functools.partial(_container, cls, [*items]), (*map(kept, items.values()),))
    if not isinstance(value, _CONSTANTS):
        raise Declined(f"{describe(value)} cannot be made into text by the native tier")
    return Kept(lambda: value)


def _is_plain_record(record: Container) -> bool:
    """Tell a dataclass that runs none of the user's code to show itself."""
    cls: Any = record.cls
    has_own = cls.__str__ is not object.__str__ or cls.__format__ is not object.__format__
    return has_only_fields(record) and is_generated(inspect.unwrap(cls.__repr__)) and not has_own


def _numeric(scalar_type: ScalarType, array: Any, is_int: Any) -> Any:
    array = np.array(array, int if is_int and array.dtype.kind == "f" else None)
    if scalar_type is ScalarType.BOXED:
        return array
    is_python = scalar_type is ScalarType.PYTHON or (scalar_type is ScalarType.EITHER and is_int)
    return array.item() if is_python else array[()]


def _container(cls: Any, keys: list[Any], *items: Any) -> Any:
    if cls in (list, dict):
        return list(items) if cls is list else dict(zip(keys, items, strict=True))
    record = object.__new__(cls)
    for key, item in zip(keys, items, strict=True):
        object.__setattr__(record, key, item)
    return record


class _Reading:
    """A callback that makes a value from the arrays in the workspace, and acts on it."""

    def __init__(self, name: str, given: Kept, action: Action) -> None:
        self._name, self._given, self._action = name, given, action

    def __call__(self, run: Run, *words: int) -> Sequence[int]:
        rest = iter(words)

        def read(array: Numeric) -> NDArray[Any]:
            return run.array(next(rest), [next(rest) for _ in array.shape], array.dtype)

        return self._action(run, self._given.value(read))

    def __repr__(self) -> str:
        return self._name


def call_back(
    name: str,
    given: Kept,
    action: Action,
    results: tuple[Atom, ...] = (),
    writes: tuple[Atom, ...] = (),
    *,
    is_effect: bool = False,
) -> None:
    """Write a call of Python, which gives the results. If it raises, the run stops."""
    with code.untracked():
        arrays = [x if isinstance(x, Array) else memory.copied(x) for x in given.leaves()]
    words = tuple(word for x in arrays for word in (x.pointer, *x.shape))
    reading, line = _Reading(name, given, action), code.builder().line
    code.emit(ir.Callback(reading, words, results, writes, line, is_effect=is_effect))


def record(name: str, given: Kept, effect: Callable[[Any], Effect | None]) -> None:
    """Write the recording of any effect that is made from a value."""

    def note(run: Run, value: Any) -> Sequence[int]:
        if (made := effect(value)) is not None:
            run.effects.append(made)
        return ()

    call_back(name, given, note, is_effect=True)


def _relay(f: Effect) -> object: return f()  # fmt: skip


def stand_in(filename: str, name: str, line: int, module: dict[str, Any]) -> Callable[..., object]:
    """A function that calls its argument, from a frame that looks like one of the user's."""
    relay: CodeType = _relay.__code__
    return FunctionType(
        relay.replace(co_filename=filename, co_name=name, co_firstlineno=line), module
    )


def numpy_is_strict() -> bool:
    """Tell whether `np.seterr` or `np.errstate` now makes any floating-point error raise."""
    return "raise" in np.geterr().values()


def may_be_error(
    category: type, text: str | None = None, module: str | None = None, line: int | None = None
) -> bool:
    """Tell whether the filters would raise a warning, of which perhaps only the class is known."""

    def matches(pattern: Any, given: str | None) -> bool | None:
        if pattern is None or given is None:
            return True if pattern is None else None
        return given == pattern if isinstance(pattern, str) else bool(pattern.match(given))

    # From Python 3.14, a context may have filters of its own.
    for action, message, cls, where, at in getattr(
        warnings, "_get_filters", lambda: warnings.filters
    )():
        is_at_line = at == 0 or (None if line is None else at == line)
        tests = (
            issubclass(category, cls),
            matches(message, text),
            matches(where, module),
            is_at_line,
        )
        if False not in tests and (action == "error" or None not in tests):
            return bool(action == "error")
    return False
