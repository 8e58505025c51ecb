"""What stands in for each compiled function of Python's that may be given an active value."""

import builtins
import cmath
import collections
import functools
import heapq
import importlib
import itertools
import math
import operator
import statistics
import sys
import types
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from plait.rules import rule_for

from .. import _substitutes
from .._record import _calls
from .._record._values import behind_proxy
from .._run import _attributes, _classes, _items, _iteration
from .._run._monitor import monitored
from .._run._operators import OPERATORS
from .._run._special import through_method, truth
from .._run._text import printing, showing
from . import _makers
from ._draws import DRAWS
from ._makers import derived, moving, ordering, substituted
from ._memos import Memoised, call_memoised
from ._methods import stand_in_for_method

Function = Callable[..., Any]


def _each(module: Any, names: str) -> list[Any]:
    return [getattr(module, name) for name in names.split() if hasattr(module, name)]


# These hold values, or look at them, and give back nothing computed from them but text or a truth.
_PASSIVE = [
    *_each(builtins, "isinstance issubclass type id callable range slice super object property"),
    *_each(builtins, "staticmethod classmethod vars dir locals globals"),
    *_each(types, "SimpleNamespace MethodType FunctionType CellType MappingProxyType GenericAlias"),
    *_each(operator, "is_ is_not index itemgetter attrgetter methodcaller"),
    *_each(importlib.import_module("_warnings"), "warn warn_explicit"),
    *_each(importlib.import_module("_abc"), "_abc_instancecheck _abc_subclasscheck"),
    *_each(math, "isfinite isinf isnan isclose ulp"),
    *_each(cmath, "isfinite isinf isnan isclose"),
    *(functools.partial, weakref.ref, weakref.proxy, itertools.repeat, Memoised),
    *(np.dtype, np.broadcast, sys.getsizeof, sys.getrefcount),
]

# These do no more, but they compare, hash or delete by the special methods of what they are given.
_COMPARING = [
    *_each(importlib.import_module("_bisect"), "bisect_left bisect_right insort_left insort_right"),
    *_each(heapq, "heappush heappop heapify heapreplace heappushpop"),
    *_each(heapq, "_heapify_max _heappop_max _heapreplace_max"),
    *(hash, ascii, delattr, operator.length_hint, operator.delitem),
]

_CYTHON_METHOD = type(np.random.Generator.normal)
_FIRST, _ALL = slice(1), slice(None)
STAND_INS: dict[Any, Function] = {
    **{f: f for f in _PASSIVE},
    **{f: monitored(f) for f in _COMPARING},
    **{getattr(operator, f"__{name}__"): OPERATORS[name] for name in OPERATORS.keys() - {"divmod"}},
    **{f: moving(f, _FIRST) for f in (list, tuple, enumerate, collections.deque)},
    **{f: moving(f, _FIRST, each=_makers.truths) for f in (any, all)},
    **{f: moving(f, _ALL) for f in (zip, *_each(itertools, "chain product zip_longest compress"))},
    **{f: moving(f, _FIRST) for f in _each(itertools, "islice cycle tee pairwise batched")},
    **{f: moving(f, _FIRST) for f in _each(itertools, "permutations combinations")},
    **{f: moving(f, _FIRST) for f in _each(itertools, "combinations_with_replacement")},
    **{f: moving(f, slice(1, None), 0) for f in (map, *_each(itertools, "takewhile dropwhile"))},
    **{f: _makers.filtering(f) for f in (filter, itertools.filterfalse)},
    **{f: moving(f, _FIRST, each=_items.keys) for f in (set, frozenset)},
    **{f: ordering(f) for f in (sorted, min, max)},
    print: printing,
    **{f: showing(f) for f in (str, repr, format)},
    dict: moving(dict, _FIRST, each=_makers.pairs),
    collections.OrderedDict: functools.partial(_classes.construct, collections.OrderedDict),
    collections.defaultdict: moving(collections.defaultdict, slice(1, 2), each=_makers.pairs),
    itertools.groupby: moving(itertools.groupby, _FIRST, 1),
    itertools.starmap: moving(itertools.starmap, slice(1, 2), 0, each=_makers.iterables),
    itertools.accumulate: derived(_substitutes.accumulate),
    itertools.count: substituted(itertools.count, _substitutes.count),
    functools.reduce: moving(functools.reduce, slice(1, 2), 0),
    functools.cmp_to_key: derived(_substitutes.comparison_key),
    operator.call: lambda f, /, *args, **kwargs: _calls.call(f, *args, **kwargs),
    operator.getitem: _items.getitem,
    operator.setitem: _items.setitem,
    operator.contains: lambda container, item: _items.is_in(item, container),
    operator.concat: OPERATORS["add"],
    operator.not_: lambda value: not truth(value),
    operator.truth: lambda value: bool(truth(value)),
    abs: OPERATORS["abs"],
    divmod: OPERATORS["divmod"],
    pow: _makers.power,
    bool: lambda value=False: bool(truth(value)),
    len: through_method(len, "__len__"),
    float: _makers.converting(float, "__float__"),
    complex: _makers.converting(complex, "__complex__"),
    **{f: _makers.rounding(f) for f in (int, round, math.floor, math.ceil, math.trunc)},
    getattr: _attributes.get_or_default,
    hasattr: _attributes.has_attribute,
    setattr: _attributes.set_attribute,
    iter: _iteration.make_iterator,
    next: _iteration.advance,
    reversed: _iteration.backwards,
    eval: _makers.evaluating(eval),
    exec: _makers.evaluating(exec),
    sum: _makers.folding(sum, _substitutes.total, 0),
    math.prod: _makers.folding(math.prod, _substitutes.product, 1),
    **{f: _makers.listing(f) for f in (math.fsum, math.dist)},
    **{f: substituted(f, _substitutes.sum_of_products) for f in _each(math, "sumprod")},
    np.fromiter: substituted(np.fromiter, _substitutes.from_iterable),
    **{f: substituted(f, draw) for f, draw in DRAWS.items()},
}

PYTHON_FUNCTIONS: dict[Any, Function] = {
    np.lib.stride_tricks.as_strided: _makers.strided,
    np.vectorize.__call__: _makers.vectorized,
    ThreadPoolExecutor.submit: _makers.submit,
    **{
        f: substituted(f, getattr(_substitutes, f.__name__))
        for f in _each(statistics, "mean harmonic_mean variance pvariance stdev pstdev")
    },
}


def stand_in_for(f: Any) -> Function | None:
    """What to call in place of a compiled function, class or unbound method, if anything."""
    if f in STAND_INS:
        return STAND_INS[f]
    if isinstance(f, type):
        return f if issubclass(f, BaseException) else None
    return stand_in_for_method(f) if hasattr(f, "__objclass__") else None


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
        maker, given = f.__reduce__()[:2]  # With keywords, the maker is a partial.
        positional = [*getattr(maker, "args", []), *given]
        return functools.partial(
            _calls.callee(_substitutes.call_method), positional, getattr(maker, "keywords", {})
        )
    if cls is Memoised:
        return functools.partial(call_memoised, f)
    if cls.__module__.startswith("numba.") and hasattr(f, "py_func"):
        return substituted(f, f.py_func)
    if cls is _CYTHON_METHOD:
        return STAND_INS.get(f)
    if cls is weakref.CallableProxyType and (referent := behind_proxy(f)) is not None:
        return _calls.callee(referent)  # type: ignore[no-any-return]
    if cls is staticmethod:
        return _calls.callee(f.__func__)  # type: ignore[no-any-return]
    if cls is types.GenericAlias:
        return _calls.callee(f.__origin__)  # type: ignore[no-any-return]
    return f if isinstance(f, weakref.ref) else None


def arity(f: Any) -> int:
    """How many arguments a function that may be elementwise takes, or 0."""
    if type(f) is np.ufunc:
        return f.nin if f.nout == 1 and f.signature is None else 0
    return len(getattr(rule_for(f), "partials", ())) if getattr(f, "__self__", None) is math else 0
