"""The types of a call's arguments, by which a rule is known. Sizes and values are left out."""

import dataclasses
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

from numpy import float64, int64, ndarray, ufunc

from plait import devices, functors

Signature = tuple[Hashable, ...]

_LEAVES = frozenset({float, int, bool, str, type(None), FunctionType, ufunc})
_AS_PYTHONS = {float64: float, int64: int}  # One update of a float may make it NumPy's.
_Children = Callable[[Any], Mapping[Any, Any]]

# The name of each class that has been met, and how to read its children, by its identity. A class
# that is defined anew at each step is known by that name, and so reuses its rule.
_classes: dict[int, tuple[str, _Children | None]] = {}


def signature_of(args: Sequence[Any], kwargs: dict[str, Any]) -> Signature:
    """The type of each positional argument, and then the name and type of each keyword."""
    types = _types_of(args, set())
    if kwargs:
        names = sorted(kwargs)
        types += zip(names, _types_of(map(kwargs.get, names), set()), strict=True)
    return tuple(types)


def _types_of(values: Iterable[Any], inside: set[int]) -> list[Any]:
    """This runs at every call, so it does only a part of what `functors.flatten` does."""
    types: list[Any] = []
    for value in values:
        cls = type(value)
        if cls is ndarray:
            types.append((value.dtype, value.ndim))
        elif cls in _LEAVES:
            types.append(cls)
        elif cls is float64 or cls is int64:
            types.append(_AS_PYTHONS[cls])
        elif id(value) in inside:  # A constant may have a cycle.
            types.append(...)
        elif cls is tuple and _LEAVES.issuperset(classes := tuple(map(type, value))):
            types.append((cls, *classes))
        else:
            inside.add(id(value))
            name, read = _classes.get(id(cls)) or _meet(value)
            if read is None:
                types.append(_type_of(value, name, inside))
            else:
                children = read(value)
                types.append((name, *children, *_types_of(children.values(), inside)))
            inside.remove(id(value))
    return types


def _type_of(value: Any, name: str, inside: set[int]) -> Any:
    """The type of a list, a tuple or a leaf."""
    cls = type(value)
    if cls is list:  # Its length is a size.
        classes = frozenset(map(type, value))
        return classes if classes <= _LEAVES else frozenset(_types_of(value, inside))
    if cls is tuple:
        return cls, *_types_of(value, inside)
    if not functors.is_array(value):
        return name
    array = devices.unwrap(value)
    device = devices.device_of(array)
    where = () if device == "cpu" else (device,)
    return getattr(array, "dtype", name), len(array.shape), *where


def _meet(sample: Any) -> tuple[str, _Children | None]:
    cls = type(sample)
    read = None if cls is list or cls is tuple else _reader_for(sample)
    found = _classes[id(cls)] = f"{cls.__module__}.{cls.__qualname__}", read
    weakref.finalize(cls, _classes.pop, id(cls), None).atexit = False
    return found


def _children(node: Any) -> dict[Any, Any]:
    return dict(functors.fleaves_with_path(node, is_leaf=lambda part: part is not node))


def _reader_for(sample: Any) -> _Children | None:
    """The quickest way to list the children of a class of nodes, or None for a class of leaves."""
    cls = type(sample)
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
        return lambda node: {name: getattr(node, name, None) for name in names}
    if isinstance(sample, dict | list | tuple):
        return dict if isinstance(sample, dict) else lambda node: dict(enumerate(node))
    if not (isinstance(sample, SimpleNamespace) or hasattr(cls, "__plait_functor__")):
        return None
    return _children if any("__slots__" in vars(base) for base in cls.__mro__) else vars


def describe_arguments(args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, str]:
    """The same types in words, by path, for saying what has changed."""
    found: dict[str, str] = {}
    for name, value in (*enumerate(args), *kwargs.items()):
        _describe(value, f"argument {name}", found, 0)
    return found


def _describe(value: Any, place: str, found: dict[str, str], depth: int) -> None:
    if functors.is_array(value):
        array = devices.unwrap(value)
        dtype = getattr(array, "dtype", type(array).__name__)
        found[place] = (
            f"a {dtype} array of rank {len(array.shape)} on the {devices.device_of(array)}"
        )
        return
    cls = _AS_PYTHONS.get(type(value), type(value))
    found[place] = "None" if value is None else f"a value of type {cls.__name__}"
    try:
        children = functors.fleaves_with_path(value, is_leaf=lambda node: node is not value)
    except ValueError:
        return
    if type(value) is list:  # One of each type is enough.
        children = list(
            {_types_of([child], set())[0]: (path, child) for path, child in children[::-1]}.values()
        )
    for path, child in children:
        if child is not value and depth < 20:
            _describe(child, f"{place}{'.' if depth else ' at '}{path}", found, depth + 1)


def describe_change(before: dict[str, str], now: dict[str, str]) -> str | None:
    """Say how two calls' types differ, unless it is only in the order of their keys."""
    for place in (*before, *now):
        old, new = before.get(place, "absent"), now.get(place, "absent")
        if old != new:
            return f"{place} was {old}, and is now {new}"
    return None
