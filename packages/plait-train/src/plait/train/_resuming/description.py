"""Describing functions and objects by their content, in words that are the same in any process.

A description maps a dotted path to a few words. No code of the user's is run but ``len``, since a
loss or a data set may count its calls, or draw random numbers.
"""

import datetime
import enum
import functools
import numbers
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePath
from types import FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np

from plait import optimisers
from plait.functors.origins import is_plaits, is_standard, package_of
from plait.rules.engine import holds_coefficients

from .._distributed.world import Solo
from .._loader import DataLoader
from .._members import CONTAINERS, SEQUENCES, members
from .arrays import describe_values, holds_values
from .code import captured_by, describe_code, without_sources, words_in
from .libraries import is_installed, wrapped_by

Description = dict[str, str]
Entries = Iterator[tuple[str, str]]

MOST_ITEMS = 10_000
_MOST_LISTED = 64
_MOST_DEPTH = 40
_UNSEEDED = 2**64  # NumPy takes 128 bits from the system, and people choose small seeds.

_SHOWN = type(None), numbers.Number, np.bool_, np.dtype, range, slice, enum.Enum
_TEXT = str, bytes, PurePath, datetime.date, datetime.timedelta, np.generic
_CALLED = "__call__", "__getitem__", "__iter__", "__next__", "__len__"


@dataclass(frozen=True)
class _Scope:
    """How the values below a place are described.

    Attributes:
        has_arrays: False in a model, whose arrays and generators the checkpoint replaces.
        is_selective: True where code picks attributes by name, as it does from a configuration.
        has_scalars: False in the objects of unknown libraries, which hold clocks and counters.
    """

    has_arrays: bool = True
    is_selective: bool = False
    has_scalars: bool = True
    depth: int = 0


class Describer:
    """Describes the parts of one run.

    Args:
        model_parts: The nodes and arrays of the model, which a loss may enclose.
    """

    def __init__(self, model_parts: Iterable[Any]) -> None:
        self.words: set[str] = set()
        self._model_parts = {id(part): part for part in model_parts}
        self._checksums: dict[int, tuple[Any, str]] = {}
        self._seen: dict[int, Any] = {}

    def describe(self, name: str, value: Any, *, has_arrays: bool = True) -> Description:
        # Which attributes count depends on the words of all the code, so look until none is new.
        while True:
            self._seen, known = {}, len(self.words)
            description = dict(self._visit(name, value, _Scope(has_arrays)))
            if len(self.words) == known:
                return description

    def _visit(self, path: str, value: Any, scope: _Scope) -> Entries:
        if isinstance(value, _SHOWN + _TEXT):
            if scope.has_scalars:
                yield path, _scalar(value)
        elif id(value) in self._model_parts:
            yield path, "a part of the model"
        elif holds_values(value):
            if scope.has_arrays:
                yield path, self._values(value)
        elif isinstance(value, np.random.Generator):
            if scope.has_arrays and scope.has_scalars:
                yield path, _seed(value)
        elif id(value) not in self._seen and scope.depth < _MOST_DEPTH:
            if not isinstance(value, tuple):  # Equal tuples may or may not be one object.
                self._seen[id(value)] = value
            kind, parts, inner = self._open(value, replace(scope, depth=scope.depth + 1))
            entries = (e for k, v in parts.items() for e in self._visit(f"{path}.{k}", v, inner))
            if len(parts) > _MOST_LISTED:
                yield path, f"{kind} with checksum {digest(dict(entries))}"
            else:
                if scope.has_scalars or callable(value):
                    yield path, kind
                yield from entries

    def _values(self, array: Any) -> str:
        if id(array) not in self._checksums:
            self._checksums[id(array)] = array, describe_values(array)
        return self._checksums[id(array)][1]

    def _open(self, value: Any, scope: _Scope) -> tuple[str, dict[Any, Any], _Scope]:
        """Give the kind of a value in words, the parts that count, and the scope for those."""
        kind = f"a {type(value).__name__}"
        if isinstance(value, FunctionType) and not is_installed(value):
            self.words |= words_in(value.__code__)
            inner = _Scope(is_selective=True, depth=scope.depth)
            return describe_code(value.__code__), captured_by(value), inner
        if isinstance(value, MethodType):
            return kind, {"function": value.__func__, "self": value.__self__}, scope
        if isinstance(value, functools.partial):
            return kind, {"function": value.func, "args": value.args, **value.keywords}, scope
        if isinstance(value, property):
            return kind, {"getter": value.fget}, scope
        if isinstance(value, staticmethod | classmethod):
            return kind, {"function": value.__func__}, scope
        if isinstance(value, ModuleType):
            parts = {} if is_installed(value) else self._named(vars(value))
            return f"the module {value.__name__}", parts, scope
        if isinstance(value, type):
            return f"the class {value.__name__}", self._of_class(value, "__init__"), scope
        if isinstance(value, set | frozenset):
            items = sorted(_scalar(item) for item in value if isinstance(item, _SHOWN + _TEXT))
            return f"{kind} of {len(value)}", dict(enumerate(items)), scope
        if isinstance(value, GeneratorType):
            frame = value.gi_frame
            return describe_code(value.gi_code), dict(frame.f_locals if frame else {}), scope
        if isinstance(value, Iterator) and type(value).__module__ == "builtins":
            with suppress(TypeError):
                return kind, {"over": value.__reduce__()[1:]}, scope
        return self._open_object(value, scope)

    def _open_object(self, value: Any, scope: _Scope) -> tuple[str, dict[Any, Any], _Scope]:
        cls = type(value)
        kind, parts = f"a {cls.__name__}", _spread(members(value))
        if isinstance(value, Solo | optimisers.State):
            return kind, {}, scope
        if isinstance(value, DataLoader):
            samples = dict(zip(map(str, value._flat.paths()), value._sources, strict=True))
            parts = {**_public(parts), **self._of_class(cls), "samples": samples}
            # Options that are not used are left out, as they were before the loader had them.
            for option in ("sampler", "collate"):
                if parts[option] is None:
                    del parts[option]
                else:
                    kind += f" with {option}="
            return kind, parts, _Scope(depth=scope.depth)
        if not is_installed(cls):
            parts = self._of_class(cls) | self._chosen(parts)
            return kind + _length(value), parts, replace(scope, is_selective=True, has_scalars=True)
        if isinstance(value, CONTAINERS):
            if scope.is_selective and not isinstance(value, SEQUENCES):
                return kind, self._chosen(parts), scope
            return kind + _length(value), parts, scope
        return self._open_installed(value, parts, scope)

    def _open_installed(
        self, value: Any, parts: dict[Any, Any], scope: _Scope
    ) -> tuple[str, dict[Any, Any], _Scope]:
        """Its code and its private attributes change between releases, but it may wrap a user's."""
        cls = type(value)
        kept = {f"wrapped.{at}": function for at, function in enumerate(wrapped_by(value))}
        if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
            return f"the function {name}", kept, scope
        kind = f"a {cls.__name__}{_length(value)}"
        if is_standard(cls.__module__):
            return kind, kept, scope
        if is_plaits(cls.__module__):
            mode = {"mode": parts["_mode"]} if "_mode" in parts else {}
            return kind, _public(parts) | mode | kept, scope
        # SciPy's splines keep their arrays in another object.
        arrays = {k: v for k, v in parts.items() if holds_values(v) or holds_coefficients(k)}
        has_scalars = scope.has_scalars and package_of(cls.__module__) in ("numpy", "scipy")
        return kind, _public(parts) | arrays | kept, replace(scope, has_scalars=has_scalars)

    def _of_class(self, cls: type, *also: str) -> dict[str, Any]:
        """The methods and class attributes of the user's that are called, or that code names."""
        found: dict[str, Any] = {}
        for base in reversed(cls.__mro__):
            if not is_installed(base):
                found |= vars(base)
        called = {name: found[name] for name in (*_CALLED, *also) if name in found}
        return called | self._named(found)

    def _named(self, parts: dict[Any, Any]) -> dict[Any, Any]:
        return {k: v for k, v in parts.items() if k in self.words and not k.startswith("__")}

    def _chosen(self, parts: dict[Any, Any]) -> dict[Any, Any]:
        """Leave out what the code passes over, such as the ``epochs`` of a configuration."""
        if self.words.isdisjoint(parts):
            return parts
        return {k: v for k, v in parts.items() if k in self.words or holds_values(v)}


def digest(description: Description) -> str:
    text = without_sources(repr(sorted(description.items())))
    return f"{zlib.crc32(text.encode()):08x}"


def _scalar(value: Any) -> str:
    """Text is not written out, since a function may enclose a password."""
    if isinstance(value, np.number | np.bool_):
        return str(value)
    if isinstance(value, _SHOWN):
        return repr(value)
    return f"text with checksum {zlib.crc32(ascii(str(value)).encode()):08x}"


def _seed(rng: np.random.Generator) -> str:
    seed = getattr(rng.bit_generator.seed_seq, "entropy", None)
    is_chosen = isinstance(seed, numbers.Integral) and int(seed) < _UNSEEDED
    return f"seed {seed}" if is_chosen else "a generator"


def _spread(parts: dict[Any, Any]) -> dict[Any, Any]:
    """Keep evenly spaced items of a very long container, and name by place what has no name."""
    pairs = list(enumerate(parts.items()))[:: len(parts) // MOST_ITEMS + 1]
    return {key if isinstance(key, str | int) else f"#{at}": part for at, (key, part) in pairs}


def _public(parts: dict[Any, Any]) -> dict[Any, Any]:
    return {key: part for key, part in parts.items() if not str(key).startswith("_")}


def _length(value: Any) -> str:
    with suppress(Exception):  # A stream may refuse in any way, and `fit` may never ask it.
        return f" of {len(value)}"
    return ""
