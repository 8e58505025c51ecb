"""What stands in for the methods of compiled classes: numbers, arrays and containers."""

import collections
import contextvars
import functools
import itertools
import sys
import types
import weakref
from collections.abc import Callable, MutableMapping
from typing import Any

import numpy as np

from plait.functors.origins import module_of, package_of

from .. import _substitutes
from .._record import _calls
from .._record._arguments import subclass_error
from .._record._arrays import view_as
from .._record._reach import involves_active
from .._record._values import NUMERIC, changes_numpy, is_array, is_number_class
from .._run import _attributes, _classes, _items, _iteration
from .._run._compiled import call_function
from .._run._iteration import iterate
from .._run._monitor import call_monitored, monitored
from .._run._operators import NUMBER_METHODS
from .._run._read_back import check_not_read_back, noted, passed_on
from .._run._text import noting
from ._makers import derived, iterables, moving, ordering, pairs, substituted
from ._memos import Memoised, clear_cache

Function = Callable[..., Any]

_FIRST, _SECOND, _REST = slice(1), slice(1, 2), slice(1, None)

# The quick test for the methods that loops call most.
COMMON_METHODS = frozenset(
    [(list, name) for name in ("append", "pop", "insert", "copy")]
    + [(dict, name) for name in ("items", "values", "keys", "copy")]
)

# The methods of these classes hold values, and give back the same ones.
_HOLDERS: tuple[type, ...] = (
    *(list, tuple, dict, set, frozenset, collections.deque, str, BaseException, property),
    *(type({}.keys()), type({}.values()), type({}.items()), types.MappingProxyType),
    *(types.SimpleNamespace, types.FunctionType, functools.partial, contextvars.ContextVar),
    *(weakref.ref, type, classmethod, staticmethod, Memoised),
)
_TAKE_ITERABLES = frozenset({"extend", "extendleft", "__init__", "__iadd__"})
_ONLY_STORE = frozenset(
    {"__init__", "append", "appendleft", "pop", "popleft", "get", "set", "reset"}
)
_TAKE_KEYS = frozenset({"get", "setdefault", "pop", "add", "discard", "remove", "__contains__"})


def _view(array: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The rule for ``view`` serves changes of dtype. A change of class alone needs none."""
    wanted = [*args, *kwargs.values()]
    if len(wanted) == 1 and isinstance(wanted[0], type) and issubclass(wanted[0], np.ndarray):
        return call_monitored(view_as, array, wanted[0])
    return call_function(np.ndarray.view, array, *args, **kwargs)


def _astype(array: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The rule for ``astype`` takes text for a constant, in either direction."""
    result = call_function(np.ndarray.astype, array, *args, **kwargs)
    if result.dtype.kind in "fc":
        check_not_read_back(array)
    return noted(result, (array,)) if result.dtype.kind in "SU" else result


def _join(separator: Any, texts: Any, /) -> Any:
    texts = [*iterate(texts)]
    return passed_on(str.join(separator, texts), separator, texts)


_SPECIAL: dict[Any, Function] = {
    Memoised.cache_clear: clear_cache,
    np.ndarray.astype: _astype,
    np.ndarray.view: _view,
    # Unlike a dict's, these methods call the __getitem__ and __setitem__ of a subclass.
    collections.OrderedDict.__init__: derived(MutableMapping.update),
    collections.OrderedDict.update: derived(MutableMapping.update),
    collections.OrderedDict.setdefault: derived(_substitutes.set_default),
    collections.OrderedDict.copy: derived(_substitutes.copy_of_mapping),
    object.__getattribute__: _attributes.load,
    object.__setattr__: _attributes.store,
    vars(type)["__call__"]: lambda *args, **kwargs: _classes.construct(*args, **kwargs),
    property.__get__: lambda self, obj, cls=None: _calls.call(self.fget, obj),
    property.__set__: lambda self, obj, value: _calls.call(self.fset, obj, value),
    contextvars.Context.run: moving(contextvars.Context.run, slice(0), 1),
    types.CoroutineType.close: types.CoroutineType.close,
    list.sort: ordering(list.sort),
    str.join: _join,
    str.format: noting(str.format),
    str.format_map: noting(str.format_map),
    dict.__getitem__: _items.compiled_getitem,
    np.flatiter.__next__: _iteration.advance,
    np.flatiter.__getitem__: _items.compiled_getitem,
    np.flatiter.copy: lambda self: _calls.call(self.base.flatten),
}

_DESCRIBE_NUMBERS = frozenset(
    [f"__{name}__" for name in ("len", "bool", "hash", "contains", "sizeof", "array_namespace")]
    + [f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge")]
    + ["setflags"]
)
_OF_NUMBERS: dict[str, Function] = {
    **NUMBER_METHODS,
    "__getitem__": _items.compiled_getitem,
    "__setitem__": _items.compiled_setitem,
    "__iter__": _iteration.compiled_iter,
}
_REWRITTEN_FOR_NUMBERS = {
    "item": _substitutes.item,
    "tolist": _substitutes.to_list,
    "__copy__": _substitutes.copy,
    "__deepcopy__": _substitutes.copy,
    "__array__": _substitutes.as_array,
    "__float__": float,
    "__complex__": complex,
    "__int__": int,
    "__round__": round,
}


def stand_in_for_method(f: Any) -> Function | None:
    """What to call in place of an unbound method of a compiled class, if anything."""
    owner, name = f.__objclass__, f.__name__
    if f in _SPECIAL:
        return _SPECIAL[f]
    if is_number_class(owner):
        return _of_number(f, name)
    if owner is types.GeneratorType:
        return moving(f, _FIRST, each=_iteration.checked_generator)
    if name in ("__next__", "__iter__") and owner.__module__ in ("builtins", "itertools"):
        return f  # type: ignore[no-any-return]
    if name != "__call__" and (owner is object or issubclass(owner, _HOLDERS)):
        return _of_holder(f, owner, name)
    return None


def _of_number(f: Function, name: str) -> Function | None:
    if name in _REWRITTEN_FOR_NUMBERS:
        return substituted(f, _REWRITTEN_FOR_NUMBERS[name])
    if name == "is_integer":
        return functools.partial(_is_whole, f)
    if name in ("__repr__", "__str__", "__format__"):
        return noting(f)
    if name in _OF_NUMBERS:
        return _past_overrides(f, _OF_NUMBERS[name])
    return f if name in _DESCRIBE_NUMBERS else None


def _is_whole(is_integer: Function, number: Any) -> bool:
    """pandas asks so that it can store a float as an integer, which would lose its gradient."""
    is_pandas = package_of(module_of(sys._getframe(1))) == "pandas"
    return bool(is_integer(number)) and not (is_pandas and involves_active((number,)))


def _past_overrides(f: Function, operation: Function) -> Function:
    """For ``super().__mul__(b)``, which must not come back to the subclass as ``a * b`` would."""

    def stand_in(self: Any, /, *args: Any) -> Any:
        if type(self) in NUMERIC or (is_array(self) and not changes_numpy(self)):
            return operation(self, *args)
        if not involves_active((self, *args)):
            return f(self, *args)
        if is_array(self):
            raise subclass_error(self)
        return operation(self, *args)

    return stand_in


def _of_holder(f: Function, owner: type, name: str) -> Function:
    if name == "__setitem__":
        return _items.compiled_setitem
    if issubclass(owner, dict | set | frozenset) and name in _TAKE_KEYS:
        return moving(f, _SECOND, each=_items.key)
    if issubclass(owner, set | frozenset) and (name == "__init__" or not name.startswith("__")):
        return moving(f, _REST, each=_items.keys)
    if issubclass(owner, dict) and name in ("update", "__init__"):
        has_factory = owner is collections.defaultdict
        return moving(f, slice(2, None) if has_factory else _REST, each=pairs)
    if issubclass(owner, list | collections.deque) and name in _TAKE_ITERABLES:
        return moving(f, _SECOND)
    return f if name in _ONLY_STORE and owner is not types.MappingProxyType else monitored(f)


def stand_in_for_class_method(f: Function, owner: type) -> Function | None:
    """Likewise for a method that is bound to a compiled class, such as ``tuple.__new__``."""
    name = f.__name__
    if owner is itertools.chain and name == "from_iterable":
        return moving(f, _FIRST, each=iterables)
    if name == "fromkeys":
        return moving(f, _FIRST, each=_items.keys)
    if name == "__new__" and owner in (tuple, frozenset):
        return moving(f, _SECOND, each=iterate if owner is tuple else _items.keys)
    if name == "__new__":
        return f if owner is object or issubclass(owner, _HOLDERS) else None
    return f if name in vars(type) or name in vars(object) else None
