"""Subscripts, and the keys of dicts and sets."""

import gc
import operator
import re
from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy import ndarray

from plait.rules import GradientError
from plait.rules.engine import user_line

from .._record import _calls
from .._record._arrays import read, write
from .._record._matrices import like, plain
from .._record._tape import IDLE, state
from .._record._values import INERT, INEXACT_SCALARS, is_array, is_container, is_raw_memory
from ._iteration import iterate
from ._monitor import call_monitored, has_finaliser
from ._read_back import passed_on
from ._refusals import check_constant
from ._special import find, python_method

_SEQUENCES = frozenset({list, tuple, range})
_TEXTS = frozenset({str, bytes, np.str_, re.Match})


def getitem(obj: Any, index: Any, /) -> Any:
    """Give ``obj[index]``."""
    cls = type(obj)
    if cls is ndarray:
        return read(obj, index)
    if cls in _SEQUENCES or state.tape is IDLE:
        return obj[index]
    if cls is dict:
        return obj[key(index)]
    if cls is np.matrix:
        return like(obj[index], read(plain(obj), index))
    if cls in _TEXTS:
        return passed_on(obj[index], getattr(obj, "string", obj))
    if (method := python_method(obj, "__getitem__")) is not None:
        return method(index)
    return compiled_getitem(obj, index)


def compiled_getitem(obj: Any, index: Any, /) -> Any:
    """Do what the ``__getitem__`` of an object's compiled base class does."""
    if has_finaliser(obj):
        return call_monitored(read, obj, index)
    if is_array(obj) or isinstance(obj, np.inexact):
        return read(obj, index)
    if type(obj) is np.flatiter:
        return read(plain(obj.base), _unravelled(obj.base, index))
    if isinstance(obj, dict):
        if not dict.__contains__(obj, key(index)):
            if (fallback := python_method(obj, "__missing__")) is not None:
                return fallback(index)
            if getattr(obj, "default_factory", None) is not None:
                return dict.setdefault(obj, index, _calls.call(obj.default_factory))  # type: ignore[attr-defined]
        return dict.__getitem__(obj, index)
    if type(obj) is MappingProxyType:
        return getitem(gc.get_referents(obj)[0], index)
    method = _compiled_method(obj, "__getitem__")
    if is_raw_memory(obj):
        check_constant(method, (obj,))
    return obj[index] if method is None else call_monitored(method, obj, index)


def setitem(obj: Any, index: Any, value: Any, /) -> None:
    """Do ``obj[index] = value``."""
    cls = type(obj)
    if cls is ndarray:
        write(obj, index, value)
    elif cls is dict:
        obj[key(index)] = value
    elif cls is not list and (method := python_method(obj, "__setitem__")) is not None:
        method(index, value)
    else:
        compiled_setitem(obj, index, value)


def compiled_setitem(obj: Any, index: Any, value: Any, /) -> None:
    """Do what the ``__setitem__`` of an object's compiled base class does."""
    if isinstance(obj, list):
        list.__setitem__(obj, index, iterate(value) if type(index) is slice else value)
    elif is_array(obj):
        write(obj, index, value)
    elif type(obj) is np.flatiter:
        place = _unravelled(obj.base, index)
        write(plain(obj.base), place, _calls.call(np.resize, value, np.shape(place[0])))
    elif (method := _compiled_method(obj, "__setitem__")) is None:
        obj[index] = value
    else:
        if not is_container(obj):
            check_constant(method, (obj, value) if is_raw_memory(obj) else (value,))
        method(obj, key(index), value)


def _compiled_method(obj: Any, name: str) -> Any:
    methods = (vars(base).get(name) for base in type(obj).__mro__)
    return next((method for method in methods if hasattr(method, "__objclass__")), None)


def _unravelled(array: Any, index: Any) -> tuple[Any, ...]:
    is_one = isinstance(index, int | np.integer)
    return np.unravel_index(
        range(array.size)[index] if is_one else np.arange(array.size)[index], array.shape
    )


class items:
    """A container whose items are read and written by derived code."""

    __slots__ = ("_obj",)

    def __init__(self, obj: Any) -> None:
        self._obj = obj

    def __getitem__(self, index: Any) -> Any:
        return getitem(self._obj, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        setitem(self._obj, index, value)

    def __delitem__(self, index: Any) -> None:
        (python_method(self._obj, "__delitem__") or self._delete)(index)

    def _delete(self, index: Any) -> None:
        del self._obj[index]


def read_place(container: Any, index: Any) -> tuple[Any, Any, Any]:
    """Begin ``container[index] += ...``."""
    return container, index, container[index]


def update(place: tuple[Any, Any, Any], operation: Any, operand: Any) -> None:
    """Finish ``container[index] += operand``."""
    container, index, old = place
    container[index] = operation(old, operand)


def key(value: Any) -> Any:
    """Give back a key of a dict or set, unless it needs a gradient."""
    cls = type(value)
    if cls in INERT:
        return value
    if cls in INEXACT_SCALARS:
        if state.tape.is_active(value):
            raise GradientError(
                f"{user_line()} uses a value that needs a gradient as the key of a dict or set, "
                "which would mix it up with any equal value. Use a list, or wrap the key in "
                "stop_gradient."
            )
    elif isinstance(value, tuple):
        for part in value:
            key(part)
    elif find(cls, "__hash__") is not object.__hash__:
        for name in getattr(cls, "__dataclass_fields__", ()):
            key(getattr(value, name, None))
        if (method := python_method(value, "__hash__")) is not None:
            method()  # So that whatever it computes and keeps is first computed derived.
    return value


def keys(values: Any) -> Iterator[Any]:
    """The items of an iterable, each of which is to be a key."""
    return map(key, iterate(values))


def mapping(obj: Any) -> Any:
    """Something that ``**`` unpacks as it would the object."""
    cls = type(obj)
    if cls is dict or not hasattr(obj, "keys"):
        return obj
    if isinstance(obj, dict) and find(cls, "__iter__") is dict.__iter__:
        return obj  # Python reads such a dict directly, whatever its __getitem__ does.
    return {name: getitem(obj, name) for name in iterate(_calls.call(obj.keys))}


def is_in(item: Any, container: Any, /) -> bool:
    """Give ``item in container``."""
    cls = type(container)
    is_plain = cls in _SEQUENCES or cls is str
    if not is_plain and (method := python_method(container, "__contains__")) is not None:
        return bool(method(item))
    if isinstance(container, dict):
        return key(item) in container
    if type(item) in INERT:
        return item in container
    return call_monitored(operator.contains, container, item)  # type: ignore[no-any-return]


def is_not_in(item: Any, container: Any, /) -> bool:
    """Give ``item not in container``."""
    return not is_in(item, container)
