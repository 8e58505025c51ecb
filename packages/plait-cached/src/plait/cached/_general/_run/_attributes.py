"""Reading and writing attributes, with properties and descriptors derived."""

import operator
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any
from weakref import ProxyTypes

import numpy as np

from plait.rules import GradientError, rule_for
from plait.rules.engine import note_data_access, user_line

from .._record._calls import PERMANENT, call, callee, handlers
from .._record._reach import involves_active
from .._record._rules import apply_rule
from .._record._tape import IDLE, state
from .._record._values import (
    INERT,
    NUMERIC,
    behind_proxy,
    is_array,
    is_masked,
    is_on_device,
    is_python_class,
)
from ._monitor import call_monitored
from ._special import MISSING, find, python_method

_PLAIN = frozenset({list, dict, tuple, set, FunctionType, np.ufunc, slice}) | (INERT - NUMERIC)
_PASSIVE = frozenset({FunctionType, MemberDescriptorType, classmethod, staticmethod})
_OF_OBJECT = object.__getattribute__
_COMPUTED = frozenset({"T", "mT", "real", "imag"})
_RAW_MEMORY = frozenset(
    {"data", "ctypes", "__array_interface__", "__array_struct__", "__cuda_array_interface__"}
)
_DERIVED = _COMPUTED | _RAW_MEMORY | {"base"}


def attribute(obj: Any, name: str) -> Any:
    """Give ``obj.name``."""
    cls: Any = type(obj)
    if cls in NUMERIC:
        return _of_number(obj, name) if name in _DERIVED else getattr(obj, name)
    if cls in _PLAIN:
        return getattr(obj, name) if cls is not ModuleType else _of_module(obj, name)
    if cls.__getattribute__ is _OF_OBJECT and name not in _DERIVED:
        for base in cls.__mro__:
            if name in base.__dict__:
                break
        else:  # What most attributes are: no class has it, so reading it runs no code.
            try:
                return _OF_OBJECT(obj, name)
            except AttributeError:
                pass
    if state.tape is IDLE:
        return getattr(obj, name)
    if name == "data":
        note_data_access(obj)
    if cls is super:
        return _of_super(obj, name)
    if cls in ProxyTypes and (referent := behind_proxy(obj)) is not None:
        return attribute(referent, name)
    if is_array(obj):
        if name in _DERIVED and not (is_masked(obj) and type(find(cls, name)) is property):
            return _of_number(obj, name)
        if is_on_device(obj):
            return getattr(obj, name)
    # An old extension type, as of f2py, has attributes that its __getattribute__ does not find.
    compiled: Any = cls.__getattribute__ if is_python_class(cls) else getattr
    try:
        if type(compiled) is FunctionType:
            return python_method(obj, "__getattribute__")(name)
        return load(obj, name, compiled)
    except AttributeError:
        if (fallback := python_method(obj, "__getattr__")) is None:
            raise
    return fallback(name)


def method(obj: Any, name: str) -> Any:
    """What derived code calls in place of ``obj.name``."""
    if type(obj) is not ModuleType:
        return callee(attribute(obj, name))
    f = obj.__dict__.get(name)
    if f is None:
        f = _of_module(obj, name)
    return (type(f) in PERMANENT and handlers.get(f)) or callee(f)


def _of_module(module: ModuleType, name: str) -> Any:
    """Give an attribute of a module, which may have a function for those that it lacks."""
    members = module.__dict__
    if name in members:
        return members[name]
    if "__getattr__" in members and not hasattr(ModuleType, name):
        return call(members["__getattr__"], name)
    return getattr(module, name)


def load(obj: Any, name: str, compiled: Any = object.__getattribute__) -> Any:
    """Do what ``object.__getattribute__`` does. All but Python's descriptors go to ``compiled``."""
    cls = type(obj)
    found = find(cls, name)
    if found is MISSING or type(found) in _PASSIVE:
        if (
            found is MISSING
            and issubclass(cls, type)
            and (getter := python_method(find(obj, name), "__get__"))
        ):
            return getter(None, obj)
        return compiled(obj, name)
    getter = _getter(found)
    if getter is None:
        return compiled(obj, name)
    is_data = hasattr(type(found), "__set__") or hasattr(type(found), "__delete__")
    if not is_data and name in getattr(obj, "__dict__", ()):
        return compiled(obj, name)
    return getter(obj, cls)


def _getter(descriptor: Any) -> Any:
    getter = python_method(descriptor, "__get__")
    if getter is None and isinstance(descriptor, property) and descriptor.fget is not None:
        return lambda obj, _: call(descriptor.fget, obj)
    if (
        getter is None
        and hasattr(type(descriptor), "fget")
        and not isinstance(descriptor, property)
    ):
        # A compiled property of another sort would run its Python underived, so it needs a rule.
        return lambda obj, cls: call(type(descriptor).__get__, descriptor, obj, cls)
    return getter


def _of_super(proxy: Any, name: str) -> Any:
    obj, order = proxy.__self__, proxy.__self_class__.__mro__
    for base in order[order.index(proxy.__thisclass__) + 1 :]:
        if name in vars(base):
            getter = None if obj is order[0] else _getter(vars(base)[name])
            return getattr(proxy, name) if getter is None else getter(obj, order[0])
    return getattr(proxy, name)


def _of_number(x: Any, name: str) -> Any:
    value = getattr(x, name) if type(x) in NUMERIC else call_monitored(getattr, x, name)
    if not state.tape.is_active(x):
        return value
    if name == "base":
        return _visible(value)
    rule = rule_for(getattr(np.ndarray, name)) if name in _COMPUTED else None
    if rule is None:
        raise GradientError(
            f"{user_line()} reads .{name}, the raw memory of a value that needs a gradient, where "
            "Cached cannot follow it. Give the code that uses it a rule with @plait.rules.rrule, "
            "or wrap the value in stop_gradient."
        )
    return apply_rule(rule, (x,), {})


def _visible(base: Any) -> Any:
    """A rule's temporary is known to the tape only through its views, so give one of those."""
    tape = state.tape
    if not is_array(base) or id(base) in tape.slots or not tape.holds(base):
        return base
    return tape.memos.setdefault(("base", id(base)), base[...])


def set_attribute(obj: Any, name: str, value: Any) -> None:
    """Do ``obj.name = value``."""
    if name == "data":
        note_data_access(obj)
    if is_array(obj) and hasattr(np.ndarray, name):
        _set_on_array(obj, name, value)
    elif type(obj) in ProxyTypes and (referent := behind_proxy(obj)) is not None:
        set_attribute(referent, name, value)
    elif (setter := python_method(obj, "__setattr__")) is not None:
        setter(name, value)
    else:
        store(obj, name, value, setattr)


def store(obj: Any, name: str, value: Any, compiled: Any = object.__setattr__) -> None:
    """Do what ``object.__setattr__`` does. All but Python's descriptors go to ``compiled``."""
    found = find(type(obj), name)
    if found is MISSING or type(found) in _PASSIVE:
        compiled(obj, name, value)
    elif (setter := python_method(found, "__set__")) is not None:
        setter(obj, value)
    elif isinstance(found, property) and found.fset is not None:
        call(found.fset, obj, value)
    elif rule_for(setter := getattr(type(found), "__set__", None)) is not None:
        call(setter, found, obj, value)
    else:
        compiled(obj, name, value)


def _set_on_array(array: Any, name: str, value: Any) -> None:
    if not involves_active((array, value)) or (name == "shape" and array.dtype.kind == "O"):
        setattr(array, name, value)
    elif name == "real" or (name == "imag" and array.dtype.kind == "c"):
        call(getattr(array, name).__setitem__, ..., value)
    elif name == "flat":
        call(operator.setitem, array.flat, slice(None), value)
    else:
        raise GradientError(
            f"{user_line()} sets .{name} of an array, where a gradient is needed. Assign to its "
            "elements, or make a new array, as with x = x.reshape(shape)."
        )


class attributes:
    """An object's attributes as items, so that any target of an assignment can stay one."""

    __slots__ = ("_obj",)

    def __init__(self, obj: Any) -> None:
        self._obj = obj

    def __getitem__(self, name: str) -> Any:
        return attribute(self._obj, name)

    def __setitem__(self, name: str, value: Any) -> None:
        set_attribute(self._obj, name, value)

    def __delitem__(self, name: str) -> None:
        call_monitored(delattr, self._obj, name)


def get_or_default(obj: Any, name: str, default: Any = MISSING, /) -> Any:
    """Stands in for ``getattr``."""
    try:
        return attribute(obj, name)
    except AttributeError:
        if default is MISSING:
            raise
        return default


def has_attribute(obj: Any, name: str, /) -> bool:
    """Stands in for ``hasattr``, which runs properties."""
    if type(obj) in NUMERIC or is_array(obj):
        return hasattr(obj, name)
    return get_or_default(obj, name, _PLAIN) is not _PLAIN
