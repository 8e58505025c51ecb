"""What stands in for each compiled function of Python's that may be given an active value."""

import builtins
import collections
import contextvars
import functools
import heapq
import importlib
import itertools
import math
import operator
import statistics
import types
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from plait import devices
from plait.rules import rule_for
from plait.rules.engine import Rule

from . import _attributes, _calls, _classes, _items, _iteration, _stand_ins, _substitutes
from ._modules import ADVICE, within
from ._operators import NUMBER_METHODS, OPERATORS
from ._special import through_method, truth
from ._stand_ins import moving, ordering, showing, substituted

Function = Callable[..., Any]


def _each(module: Any, names: str) -> list[Any]:
    return [getattr(module, name) for name in names.split() if hasattr(module, name)]


# These hold values, or look at them, and give back nothing computed from them but text or a truth.
_PASSIVE = [
    *_each(builtins, "isinstance issubclass type id callable range slice super object property"),
    *_each(
        builtins, "staticmethod classmethod vars dir locals globals delattr hash ascii breakpoint"
    ),
    *_each(types, "SimpleNamespace MethodType FunctionType CellType MappingProxyType GenericAlias"),
    *_each(operator, "is_ is_not index itemgetter attrgetter methodcaller length_hint delitem"),
    *_each(importlib.import_module("_warnings"), "warn warn_explicit"),
    *_each(importlib.import_module("_abc"), "_abc_instancecheck _abc_subclasscheck"),
    *_each(importlib.import_module("_bisect"), "bisect_left bisect_right insort_left insort_right"),
    *_each(heapq, "heappush heappop heapify heapreplace heappushpop"),
    *_each(heapq, "_heapify_max _heappop_max _heapreplace_max"),
    *(functools.partial, functools.cmp_to_key, weakref.ref, itertools.repeat, np.dtype),
]

_FIRST, _ALL = slice(1), slice(None)
_STAND_INS: dict[Any, Function] = {
    **{f: f for f in _PASSIVE},
    **{getattr(operator, f"__{name}__"): OPERATORS[name] for name in OPERATORS.keys() - {"divmod"}},
    **{f: moving(f, _FIRST) for f in (list, tuple, enumerate, collections.deque, any, all)},
    **{f: moving(f, _ALL) for f in (zip, *_each(itertools, "chain product zip_longest compress"))},
    **{f: moving(f, _FIRST) for f in _each(itertools, "islice cycle tee pairwise batched")},
    **{f: moving(f, _FIRST) for f in _each(itertools, "permutations combinations")},
    **{f: moving(f, _FIRST) for f in _each(itertools, "combinations_with_replacement")},
    **{f: moving(f, slice(1, None), 0) for f in (map, filter, *_each(itertools, "filterfalse"))},
    **{f: moving(f, slice(1, None), 0) for f in _each(itertools, "takewhile dropwhile")},
    **{f: moving(f, _FIRST, each=_items.keys) for f in (set, frozenset)},
    **{f: moving(f, _FIRST, each=_stand_ins.pairs) for f in (dict, collections.OrderedDict)},
    **{f: ordering(f) for f in (sorted, min, max)},
    **{f: showing(f) for f in (print, str, repr, format)},
    collections.defaultdict: moving(collections.defaultdict, slice(1, 2), each=_stand_ins.pairs),
    itertools.groupby: moving(itertools.groupby, _FIRST, 1),
    itertools.starmap: moving(itertools.starmap, slice(1, 2), 0, each=_stand_ins.iterables),
    itertools.accumulate: functools.partial(_stand_ins.derive, _substitutes.accumulate),
    itertools.count: substituted(itertools.count, _substitutes.count),
    functools.reduce: moving(functools.reduce, slice(1, 2), 0),
    operator.call: _stand_ins.derive,
    operator.getitem: _items.getitem,
    operator.setitem: _items.setitem,
    operator.contains: lambda container, item: _items.is_in(item, container),
    operator.concat: OPERATORS["add"],
    operator.not_: lambda value: not truth(value),
    operator.truth: lambda value: bool(truth(value)),
    abs: OPERATORS["abs"],
    divmod: OPERATORS["divmod"],
    pow: _stand_ins.power,
    **{f: f for f in _each(math, "isfinite isinf isnan isclose ulp")},
    bool: lambda value=False: bool(truth(value)),
    len: through_method(len, "__len__"),
    float: _stand_ins.converting(float, "__float__"),
    complex: _stand_ins.converting(complex, "__complex__"),
    **{f: _stand_ins.rounding(f) for f in (int, round, math.floor, math.ceil, math.trunc)},
    getattr: _attributes.get_or_default,
    hasattr: _attributes.has_attribute,
    setattr: _attributes.set_attribute,
    iter: _iteration.make_iterator,
    next: _iteration.advance,
    reversed: _iteration.backwards,
    eval: _stand_ins.evaluating(eval),
    exec: _stand_ins.evaluating(exec),
    sum: _stand_ins.folding(sum, _substitutes.total, 0),
    math.prod: _stand_ins.folding(math.prod, _substitutes.product, 1),
    **{f: _stand_ins.listing(f) for f in (math.fsum, math.dist)},
    **{f: substituted(f, _substitutes.sum_of_products) for f in _each(math, "sumprod")},
    np.fromiter: substituted(np.fromiter, _substitutes.from_iterable),
    object.__getattribute__: _attributes.load,
    object.__setattr__: _attributes.store,
    vars(type)["__call__"]: lambda cls, /, *args, **kwargs: _classes.construct(
        cls, *args, **kwargs
    ),
    contextvars.Context.run: moving(contextvars.Context.run, slice(0), 1),
}

PYTHON_FUNCTIONS: dict[Any, Function] = {
    devices.unwrap: _stand_ins.unwrap,
    np.vectorize.__call__: _stand_ins.vectorized,
    ThreadPoolExecutor.submit: _stand_ins.submit,
    **{
        getattr(statistics, name): substituted(
            getattr(statistics, name), getattr(_substitutes, name)
        )
        for name in ("mean", "variance", "pvariance", "stdev", "pstdev")
    },
}

# The quick test for the methods that loops call most.
COMMON_METHODS = frozenset(
    [(list, name) for name in ("append", "pop", "insert", "copy")]
    + [(dict, name) for name in ("items", "values", "keys", "copy")]
)

_HOLDERS = (
    *(list, tuple, dict, set, frozenset, collections.deque, str, BaseException, property),
    *(types.SimpleNamespace, types.MappingProxyType, types.FunctionType, contextvars.ContextVar),
    *(type({}.keys()), type({}.values()), type({}.items()), functools.partial, weakref.ref, type),
)
_TAKE_ITERABLES = frozenset({"extend", "extendleft", "join", "__init__", "__iadd__"})
_TAKE_KEYS = frozenset({"get", "setdefault", "pop", "add", "__contains__"})
_DESCRIBE_NUMBERS = frozenset(
    {f"__{name}__" for name in "len repr str format bool hash contains eq ne lt le gt ge".split()}
    | {"is_integer", "__array_namespace__", "__sizeof__"}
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


def stand_in_for(f: Any) -> Function | None:
    """What to call in place of a compiled function, class or unbound method, if anything."""
    if f in _STAND_INS:
        return _STAND_INS[f]
    if isinstance(f, type):
        return f if issubclass(f, BaseException) and not f.__flags__ & 1 << 9 else None
    owner, name = getattr(f, "__objclass__", None), getattr(f, "__name__", "")
    if owner is None:
        return None
    if _is_number_class(owner):
        if name in _REWRITTEN_FOR_NUMBERS:
            return substituted(f, _REWRITTEN_FOR_NUMBERS[name])
        return f if name in _DESCRIBE_NUMBERS else _OF_NUMBERS.get(name)
    if owner is types.GeneratorType:
        return moving(f, _FIRST, each=_iteration.checked_generator)
    if owner is object or name in ("__next__", "__iter__") or issubclass(owner, _HOLDERS):
        return _method_of_holder(f, owner, name)
    return None


def _is_number_class(cls: type) -> bool:
    has_memory = hasattr(cls, "strides") and hasattr(cls, "base")
    return has_memory or cls in (int, float, complex)


def _method_of_holder(f: Any, owner: type, name: str) -> Function:
    second, is_hashed = slice(1, 2), issubclass(owner, dict | set)
    if owner is property and name in ("__get__", "__set__"):
        accessor = "fget" if name == "__get__" else "fset"
        count = 1 if name == "__get__" else 2
        return lambda self, *args: _calls.call(getattr(self, accessor), *args[:count])
    if name == "__getitem__" and issubclass(owner, dict):
        return _items.compiled_getitem
    if name == "__setitem__":
        return _items.compiled_setitem
    if name == "sort":
        return ordering(f)
    if is_hashed and name in _TAKE_KEYS:
        return moving(f, second, each=_items.key)
    if is_hashed and name in ("update", "__init__") and owner is not collections.defaultdict:
        return moving(
            f, slice(1, None), each=_stand_ins.pairs if issubclass(owner, dict) else _items.keys
        )
    if name in _TAKE_ITERABLES and issubclass(owner, list | collections.deque | str):
        return moving(f, second)
    return f  # type: ignore[no-any-return]


def stand_in_for_class_method(f: Any, owner: type) -> Function | None:
    """Likewise for a method that is bound to a compiled class, such as ``tuple.__new__``."""
    name = f.__name__
    if owner is itertools.chain and name == "from_iterable":
        return moving(f, _FIRST, each=_stand_ins.iterables)
    if name == "fromkeys":
        return moving(f, _FIRST, each=_items.keys)
    if name == "__new__" and owner is tuple:
        return moving(f, slice(1, 2))
    if (
        name == "__new__"
        and owner in _STAND_INS
        and not issubclass(owner, _HOLDERS)
        and owner is not object
    ):
        return None
    return (
        f
        if owner is object
        or issubclass(owner, _HOLDERS)
        or name != "__new__"
        and name.startswith("__")
        else None
    )


def stand_in_for_object(f: Any) -> Function | None:
    """Likewise for an instance of a compiled class that calls something else."""
    cls = type(f)
    if isinstance(f, functools.partial) and cls.__call__ is functools.partial.__call__:
        return functools.partial(_calls.callee(f.func), *f.args, **f.keywords)
    if cls is operator.itemgetter:
        return functools.partial(_calls.callee(_substitutes.get_items), f.__reduce__()[1])
    if cls is operator.attrgetter:
        return functools.partial(_calls.callee(_substitutes.get_attributes), f.__reduce__()[1])
    if cls is operator.methodcaller:
        maker, args = f.__reduce__()
        name, *args = (*getattr(maker, "args", ()), *args)
        return functools.partial(
            _calls.callee(_substitutes.call_method), name, args, getattr(maker, "keywords", {})
        )
    if cls is _stand_ins.Memoised:
        return functools.partial(_stand_ins.memoised, f)
    if cls is staticmethod:
        return _calls.callee(f.__func__)  # type: ignore[no-any-return]
    return f if isinstance(f, weakref.ref | types.GenericAlias) else None


def rule_of_method(f: Any) -> Rule | None:
    """Scalars, and the arrays of other devices, share the rules of NumPy's array methods."""
    owner = getattr(f, "__objclass__", None)
    if owner is None or not _is_number_class(owner):
        return None
    return rule_for(getattr(np.ndarray, f.__name__, None))


def arity(f: Any) -> int:
    """How many arguments a function that may be elementwise takes, or 0."""
    if type(f) is np.ufunc:
        return f.nin if f.nout == 1 and f.signature is None else 0
    return len(getattr(rule_for(f), "partials", ())) if getattr(f, "__self__", None) is math else 0


def advice_for(f: Any) -> str | None:
    """What to do about a Python function that must not be given an active value."""
    package = within(str(f.__globals__.get("__name__")), ADVICE)
    return package and ADVICE[package]
