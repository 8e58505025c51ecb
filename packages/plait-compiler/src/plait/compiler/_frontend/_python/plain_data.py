"""Telling which of the caller's objects can be read without running any of their code."""

import dataclasses
import inspect
from enum import Enum, IntEnum
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from plait.functors.origins import is_users

_NO_OPERATORS = ("__new__", "__init__", "__repr__", "__str__", "__format__", "__reduce_ex__")


def is_collection(example: Any) -> bool:
    cls = type(example)
    if cls is tuple or cls is list or cls is dict:
        return True
    return issubclass(cls, tuple) and hasattr(cls, "_fields") and not hasattr(example, "__dict__")


def is_member(example: Any) -> bool:
    """Tell a member of an `Enum` or an `IntEnum` whose class gives it no operators of its own."""
    if not isinstance(example, Enum):
        return False
    bases = [base for base in type(example).__mro__ if base not in IntEnum.__mro__]
    methods = [name for base in bases for name, member in vars(base).items() if callable(member)]
    return not any(name.startswith("__") and name not in _NO_OPERATORS for name in methods)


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
        return not hasattr(cls, "__getattr__") and hasattr(example, name)
    return name in getattr(example, "__dict__", ()) and not hasattr(inherited, "__set__")


def has_fallback(example: Any, name: str) -> bool:
    """Tell whether an object or a module that lacked an attribute would run code to make it."""
    cls = type(example)
    if hasattr(cls, "__getattr__") or (cls is ModuleType and "__getattr__" in vars(example)):
        return True
    inherited = inspect.getattr_static(cls, name, None)
    return hasattr(inherited, "__get__") and not isinstance(inherited, MemberDescriptorType)


def is_computed_by(cls: type, name: str) -> bool:
    """Tell whether reading an attribute of a class itself may run code of the user's."""
    found, meta = inspect.getattr_static(cls, name, None), type(cls)
    if isinstance(found, classmethod):  # Until Python 3.13, it may wrap a property.
        return isinstance(found.__func__, property)
    hooks = getattr(type(found), "__get__", None), getattr(meta, "__getattr__", None)
    return any(
        isinstance(hook, FunctionType) and is_users(hook.__module__)
        for hook in (*hooks, meta.__getattribute__)
    )
