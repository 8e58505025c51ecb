"""Looking inside any object, whether or not it is a node of a tree."""

from argparse import Namespace
from collections import UserDict, deque
from collections.abc import ValuesView
from types import MappingProxyType, SimpleNamespace
from typing import Any

SEQUENCES = list, tuple, deque, ValuesView
_MAPPINGS = dict, UserDict, MappingProxyType
CONTAINERS = *SEQUENCES, *_MAPPINGS, Namespace, SimpleNamespace


def members(value: Any) -> dict[Any, Any]:
    """Give the items of a container, or the attributes of any other object. No property is run."""
    if isinstance(value, _MAPPINGS):
        return dict(value.items())
    if isinstance(value, SEQUENCES):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    state: Any = object.__getstate__(value)
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    return {**(attributes or {}), **(slots or {})}
