"""Looking inside any object, whether or not it is a node of a tree."""

import sys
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


def package_of(value: Any) -> str:
    """Name the top-level package that defines a class or a function."""
    return str(getattr(value, "__module__", None)).partition(".")[0]


def is_standard(definition: Any) -> bool:
    """Tell whether a class or a function is of Python's own library."""
    package = package_of(definition)
    return package in sys.stdlib_module_names and package != "__main__"
