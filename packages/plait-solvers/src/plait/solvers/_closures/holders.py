"""The sorts of object that can be taken apart, and made again with other contents."""

import contextlib
import copy
import functools
from collections import OrderedDict, deque
from collections.abc import Callable
from types import (
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from plait.functors.origins import is_users
from plait.rules.engine import TableLeaves, is_table

Contents = dict[Any, Any]

_SEALED = 1 << 8  # The flag of a class that is written in C.
_OPEN_BASES = (object, SimpleNamespace, dict, OrderedDict, list)


class Holder:
    """One sort of object. It is made again by `make` if it cannot change, or else by `blank`."""

    is_mutable = True

    def contents(self, obj: Any) -> Contents:
        """What the object holds now."""
        raise NotImplementedError

    def make(self, obj: Any, contents: Contents) -> Any:
        """An object like this one, around other contents."""
        raise NotImplementedError

    def blank(self, obj: Any, convert: Callable[[Any], Any]) -> Any:
        """An object like this one, for `fill`. ``convert`` gives what stands for another."""
        return copy.copy(obj)

    def fill(self, obj: Any, contents: Contents) -> None:
        """Make an object hold these contents."""
        raise NotImplementedError


class _Tuple(Holder):
    is_mutable = False

    def contents(self, obj: Any) -> Contents:
        return dict(enumerate([type(obj), *obj]))

    def make(self, obj: Any, contents: Contents) -> Any:
        cls, *items = contents.values()
        return tuple.__new__(cls, items)


class _Parts(Holder):
    """An object that is made from some of its own attributes."""

    is_mutable = False

    def __init__(self, make: Callable[..., Any], *names: str) -> None:
        self._make, self._names = make, names

    def contents(self, obj: Any) -> Contents:
        return {name: getattr(obj, name) for name in self._names}

    def make(self, obj: Any, contents: Contents) -> Any:
        return self._make(*contents.values())


class _Function(Holder):
    is_mutable = False

    def contents(self, obj: Any) -> Contents:
        names = ("__globals__", "__defaults__", "__closure__", "__kwdefaults__", "__dict__")
        return {name: getattr(obj, name) for name in names}

    def make(self, obj: Any, contents: Contents) -> Any:
        namespace, defaults, closure, keyword_defaults, attributes = contents.values()
        f = FunctionType(obj.__code__, namespace, obj.__name__, defaults, closure)
        f.__kwdefaults__, f.__dict__ = keyword_defaults, attributes
        return f


class _Cell(Holder):
    def contents(self, obj: Any) -> Contents:
        try:
            return {"value": obj.cell_contents}
        except ValueError:  # The variable has not been assigned yet.
            return {}

    def blank(self, obj: Any, convert: Callable[[Any], Any]) -> Any:
        return CellType()

    def fill(self, obj: Any, contents: Contents) -> None:
        if contents:
            obj.cell_contents = contents["value"]


class _Sequence(Holder):
    def contents(self, obj: Any) -> Contents:
        return dict(enumerate(obj))

    def fill(self, obj: Any, contents: Contents) -> None:
        obj.clear()
        obj.extend(contents.values())


class _Dict(Holder):
    def contents(self, obj: Any) -> Contents:
        return dict(obj)

    def fill(self, obj: Any, contents: Contents) -> None:
        obj.clear()
        obj.update(contents)


class Namespace(Holder):
    """A module or its dict of globals, of which only the names that some code uses are followed."""

    def __init__(self, names: set[str]) -> None:
        self.names = names

    def contents(self, obj: Any) -> Contents:
        members = _members(obj)
        return {name: members[name] for name in sorted(self.names & members.keys())}

    def blank(self, obj: Any, convert: Callable[[Any], Any]) -> Any:
        if isinstance(obj, dict):
            return obj.copy()
        module = ModuleType(obj.__name__)
        vars(module).update(vars(obj))
        return module

    def fill(self, obj: Any, contents: Contents) -> None:
        _members(obj).update(contents)


def _members(namespace: Any) -> Contents:
    return namespace if isinstance(namespace, dict) else vars(namespace)


class _Class(Holder):
    """A class is made again as a subclass, in which `super` and the slots work as they did."""

    def contents(self, obj: Any) -> Contents:
        bases = [base for base in reversed(obj.__mro__) if is_users(base.__module__)]
        members = {name: value for base in bases for name, value in vars(base).items()}
        return {
            name: value
            for name, value in members.items()
            if type(value) is FunctionType or not name.startswith(("__", "_abc_"))
        }

    def blank(self, obj: Any, convert: Callable[[Any], Any]) -> Any:
        return type(obj)(obj.__name__, (obj,), {"__slots__": (), "__module__": obj.__module__})

    def fill(self, obj: Any, contents: Contents) -> None:
        present = self.contents(obj)
        for name, value in contents.items():
            if name not in present or present[name] is not value:
                setattr(obj, name, value)


class _Instance(Holder):
    """An object's class, attributes and slots, and its items if it is a dict or a list too."""

    def __init__(self, cls: type) -> None:
        members = [member for base in cls.__mro__ for member in vars(base).values()]
        slots = [member for member in members if type(member) is MemberDescriptorType]
        self._slots = [slot for slot in slots if slot.__name__ != "__dict__"]
        self._base: Any = _compiled_base(cls)
        self._has_dict = cls.__dictoffset__ != 0

    def contents(self, obj: Any) -> Contents:
        contents: Contents = {type: type(obj)}
        for slot in self._slots:
            with contextlib.suppress(AttributeError):
                contents[slot] = slot.__get__(obj)
        if self._has_dict:
            contents.update(object.__getattribute__(obj, "__dict__"))
        if isinstance(obj, dict):
            contents.update({(key,): item for key, item in self._base.items(obj)})
        elif isinstance(obj, list):
            contents.update({(at,): item for at, item in enumerate(list.copy(obj))})
        return contents

    def blank(self, obj: Any, convert: Callable[[Any], Any]) -> Any:
        new = self._base.__new__(convert(type(obj)))
        if self._has_dict and object.__getattribute__(obj, "__dict__") is obj:
            object.__setattr__(new, "__dict__", new)  # A dict whose items are its attributes.
        return new

    def fill(self, obj: Any, contents: Contents) -> None:
        if isinstance(obj, dict | list):
            self._base.clear(obj)
        for key, value in contents.items():
            if type(key) is str:
                object.__getattribute__(obj, "__dict__")[key] = value
            elif type(key) is MemberDescriptorType:
                key.__set__(obj, value)
            elif type(key) is tuple and isinstance(obj, dict):
                self._base.__setitem__(obj, key[0], value)
            elif type(key) is tuple:
                list.append(obj, value)


class _Table(Holder):
    """A Series or DataFrame that needs a gradient, as the arrays of its float columns."""

    is_mutable = False

    def __init__(self, leaves: TableLeaves) -> None:
        self._leaves = leaves

    def contents(self, obj: Any) -> Contents:
        return dict(enumerate(self._leaves.parameters))

    def make(self, obj: Any, contents: Contents) -> Any:
        return self._leaves.with_parameters([*contents.values()])


def _compiled_base(cls: type) -> type:
    """The nearest class that is written in C. Cython's need not be sealed, as in pandas."""
    return next(
        base
        for base in cls.__mro__
        if base.__flags__ & _SEALED or getattr(vars(base).get("__new__"), "__self__", None) is base
    )


def _partial(f: Any, args: tuple[Any, ...], keywords: Contents, attributes: Contents) -> Any:
    partial: Any = functools.partial(f)
    partial.__setstate__((f, args, keywords, attributes))  # It keeps the dicts, to be filled later.
    return partial


_TUPLE, _CLASS, _SEQUENCE, _DICT = _Tuple(), _Class(), _Sequence(), _Dict()
_BY_CLASS: dict[type, Holder] = {
    FunctionType: _Function(),
    CellType: _Cell(),
    MethodType: _Parts(MethodType, "__func__", "__self__"),
    functools.partial: _Parts(_partial, "func", "args", "keywords", "__dict__"),
    property: _Parts(property, "fget", "fset", "fdel"),
    staticmethod: _Parts(staticmethod, "__func__"),
    classmethod: _Parts(classmethod, "__func__"),
    tuple: _TUPLE,
    list: _SEQUENCE,
    deque: _SEQUENCE,
}


def holder_for(obj: Any) -> Holder | None:
    """How to make an object again, or None if part of it is in compiled code's hands."""
    cls = type(obj)
    if cls in _BY_CLASS:
        return _BY_CLASS[cls]
    if issubclass(cls, type):
        return _CLASS
    if issubclass(cls, tuple):
        return _TUPLE if hasattr(cls, "_fields") else None
    if issubclass(cls, dict) and cls.__module__ in ("builtins", "collections"):
        return _DICT
    if is_table(obj) and (leaves := TableLeaves(obj)).can_replace_active_values():
        return _Table(leaves)
    compiled = _compiled_base(cls)
    is_open = compiled in _OPEN_BASES and cls is not object and not hasattr(cls, "__del__")
    return _Instance(cls) if is_open else None
