"""The types of a call's arguments, by which a rule is known. Sizes and values are left out."""

from collections.abc import Hashable, Sequence
from typing import Any

from numpy import ndarray

from plait import devices, functors

Signature = tuple[Hashable, ...]

_LEAVES = frozenset({float, int, bool, str, type(None)})


def signature_of(args: Sequence[Any], kwargs: dict[str, Any]) -> Signature:
    """The type of each positional argument, and then the name and type of each keyword."""
    types = [(arg.dtype, arg.ndim) if type(arg) is ndarray else _type_of(arg) for arg in args]
    if kwargs:
        types += [(name, _type_of(kwargs[name])) for name in sorted(kwargs)]
    return tuple(types)


def _is_list(node: Any) -> bool:
    return type(node) is list


def _type_of(value: Any, depth: int = 0) -> Any:
    cls = type(value)
    if cls is ndarray:
        return value.dtype, value.ndim
    if cls in _LEAVES or depth > 20:
        return cls
    if cls is list:  # Its length is a size.
        classes = frozenset(map(type, value))
        if classes <= _LEAVES:
            return classes
        return frozenset([_type_of(item, depth + 1) for item in value])
    if functors.is_array(value):
        array = devices.unwrap(value)
        device = devices.device_of(array)
        where = () if device == "cpu" else (device,)
        return (getattr(array, "dtype", cls), len(array.shape), *where)
    try:
        flat = functors.flatten(value, _is_list)
    except ValueError:  # A constant need not be a tree: it may have a cycle.
        return cls
    if len(flat.leaves) == 1 and flat.leaves[0] is value:
        return cls
    return flat.structure(), tuple([_type_of(leaf, depth + 1) for leaf in flat.leaves])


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
    found[place] = "None" if value is None else f"a value of type {type(value).__name__}"
    try:
        children = functors.fleaves_with_path(value, is_leaf=lambda node: node is not value)
    except ValueError:
        return
    if type(value) is list:  # One of each type is enough.
        children = list({_type_of(child): (path, child) for path, child in children[::-1]}.values())
    for path, child in children:
        if child is not value and depth < 20:
            _describe(child, f"{place}{'.' if depth else ' at '}{path}", found, depth + 1)


def describe_change(before: dict[str, str], now: dict[str, str]) -> str:
    """Say how two calls' types differ."""
    for place in (*before, *now):
        old, new = before.get(place, "absent"), now.get(place, "absent")
        if old != new:
            return f"{place} was {old}, and is now {new}"
    return "the order of its keys, or the arrays that are tied, have changed"
