"""Telling which of the caller's objects can be read without running any of their code."""

import dataclasses
import inspect
from types import FunctionType, MemberDescriptorType
from typing import Any


def is_collection(example: Any) -> bool:
    cls = type(example)
    if cls is tuple or cls is list or cls is dict:
        return True
    return issubclass(cls, tuple) and hasattr(cls, "_fields") and not hasattr(example, "__dict__")


def is_record(example: Any) -> bool:
    """Tell a dataclass that is nothing but its fields."""
    cls = type(example)
    if not dataclasses.is_dataclass(cls) or cls.__getattribute__ is not object.__getattribute__:
        return False
    names = [field.name for field in dataclasses.fields(cls)]
    has_descriptors = any(hasattr(inspect.getattr_static(cls, n, None), "__set__") for n in names)
    return list(getattr(example, "__dict__", [None])) == names and not has_descriptors


def owns(example: Any, name: str) -> bool:
    """Tell whether an attribute is stored in an object, and so is read without running code."""
    cls = type(example)
    if isinstance(cls.__getattribute__, FunctionType):
        return False
    inherited = inspect.getattr_static(cls, name, None)
    if isinstance(inherited, MemberDescriptorType):
        return hasattr(example, name)
    return name in getattr(example, "__dict__", ()) and not hasattr(inherited, "__set__")
