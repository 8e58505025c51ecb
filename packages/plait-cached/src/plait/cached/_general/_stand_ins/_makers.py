"""The ways in which a built-in function is made safe to call with active values."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from plait.rules import GradientError
from plait.rules.engine import user_line

from .. import _substitutes
from .._derive._code import derived_function, derived_snippet
from .._record import _calls
from .._record._reach import involves_active
from .._record._results import cast_number
from .._record._values import INEXACT_SCALARS, NUMERIC, duplicate, is_array
from .._run import _items
from .._run._compiled import call_compiled
from .._run._iteration import iterate
from .._run._operators import OPERATORS, comparable
from .._run._read_back import check_not_read_back
from .._run._refusals import check_constant
from .._run._sourceless import without_source
from .._run._special import python_method, truth

Function = Callable[..., Any]

_EXACT = 2**52  # From here on every float is whole, so making it an integer rounds nothing.


def derived(f: Any) -> Function:
    """For a function whose substitute in Python serves every call."""
    return lambda *args, **kwargs: _calls.callee(f)(*args, **kwargs)


def moving(f: Any, where: slice, callback: int | None = None, each: Function = iterate) -> Function:
    """For a function that passes values on unchanged, from iterables and through a callback.

    ``each`` prepares the arguments at ``where``, and ``callback`` is the callback's position.
    """

    def stand_in(*given: Any, **kwargs: Any) -> Any:
        args = list(given)
        args[where] = map(each, args[where])
        if callback is not None and callback < len(args):
            args[callback] = _calls.callee(args[callback])
        if kwargs and each is iterate:
            for name in kwargs.keys() & {"iterable", "data", "key"}:
                kwargs[name] = (_calls.callee if name == "key" else iterate)(kwargs[name])
        return f(*args, **kwargs)

    return stand_in


def iterables(outer: Any) -> Iterator[Any]:
    """An iterable of iterables."""
    return map(iterate, iterate(outer))


def truths(values: Any) -> Iterator[Any]:
    """An iterable whose items are to be tested."""
    return map(truth, iterate(values))


def pairs(source: Any) -> Any:
    """What a dict is made from: a mapping, or an iterable of keys with their values."""
    if hasattr(source, "keys"):
        return _items.mapping(source)
    return [(_items.key(key), value) for key, value in iterate(source, (None, None))]


def filtering(f: Any) -> Function:
    """For ``filter``, which tests the items themselves if it is given None."""
    return lambda test, items, /: f(truth if test is None else _calls.callee(test), iterate(items))


def ordering(f: Any) -> Function:
    """For ``sorted``, ``min``, ``max`` and ``list.sort``, which give back the very same objects."""

    def stand_in(*args: Any, key: Any = None, **kwargs: Any) -> Any:
        if len(args) == 1 and f is not list.sort:
            args = (iterate(args[0]),)
        elif key is None and NUMERIC.issuperset(map(type, args)):
            return f(*args, **kwargs)
        measure = _calls.callee(key)
        return f(*args, key=(lambda x: comparable(measure(x))) if key else comparable, **kwargs)

    return stand_in


def substituted(f: Any, substitute: Any) -> Function:
    """For a function that has been written again in Python."""

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        is_needed = involves_active((*args, *kwargs.values()))
        return (_calls.callee(substitute) if is_needed else f)(*args, **kwargs)

    return stand_in


def folding(f: Any, substitute: Any, identity: int) -> Function:
    """For ``sum`` and ``math.prod``."""

    def stand_in(iterable: Any, /, start: Any = identity) -> Any:
        items = list(iterate(iterable))
        if involves_active((start, *items)):
            return _calls.callee(substitute)(items, start)
        return f(items, start=start)

    return stand_in


def listing(f: Any) -> Function:
    """For a function of iterables whose rule takes lists."""

    def stand_in(*iterables: Any) -> Any:
        lists = [list(iterate(iterable)) for iterable in iterables]
        return call_compiled(f, lists, {}) if involves_active(lists) else f(*lists)

    return stand_in


def converting(cls: type, name: str) -> Function:
    """For ``float`` and ``complex``."""

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and type(args[0]) not in NUMERIC and not is_array(args[0]):
            method = python_method(args[0], name) or python_method(args[0], "__float__")
            args = args if method is None or hasattr(args[0], "__plait_unwrap__") else (method(),)
        if args and type(args[0]) not in NUMERIC:
            check_not_read_back(args[0])
        value = cls(*args, **kwargs)
        if not involves_active((*args, *kwargs.values())):
            return value
        if len(args) == 1 and not kwargs:
            return cast_number(args[0], value)
        return stand_in(_calls.call(_substitutes.combined, *args, **kwargs))

    return stand_in


def rounding(f: Any) -> Function:
    """For a function that is constant between its steps."""

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        is_object = args and type(args[0]) not in NUMERIC
        if is_object and (method := python_method(args[0], f"__{f.__name__}__")) is not None:
            return method(*args[1:], *kwargs.values())
        result = f(*args, **kwargs)
        if f is int and abs(result) >= _EXACT and involves_active(args):
            raise GradientError(
                f"{user_line()} turns a value that needs a gradient into an integer that keeps "
                "every digit, as exact arithmetic does, and integers carry no gradient. Compute "
                "with floats, or wrap the value in stop_gradient."
            )
        return duplicate(result) if type(result) in INEXACT_SCALARS else result

    return stand_in


def power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return OPERATORS["pow"](base, exp)
    method = python_method(base, "__pow__")
    return pow(base, exp, mod) if method is None else method(exp, mod)


def evaluating(f: Any) -> Function:
    """For ``eval`` and ``exec``."""

    def stand_in(source: Any, globals: Any = None, locals: Any = None) -> Any:
        if globals is None:
            frame = sys._getframe(1)
            globals, locals = frame.f_globals, frame.f_locals if locals is None else locals
        if type(locals) not in (dict, type(None)) and python_method(locals, "__getitem__"):
            locals = _items.items(locals)
        if isinstance(source, str | bytes):
            check_not_read_back(source)
            source = derived_snippet(source, f.__name__)
        else:
            check_constant(f, (*globals.values(), *(locals or {}).values()))
        return f(source, globals, locals)

    return stand_in


def strided(x: Any, *args: Any, **kwargs: Any) -> Any:
    """For ``as_strided``. Its result is known to be a view by its base, like any other."""
    return np.lib.stride_tricks.as_strided(_calls.call(np.asarray, x), *args, **kwargs)


def vectorized(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For calls of an ``np.vectorize``."""
    if wrapper.signature is None and involves_active((wrapper, *args, *kwargs.values())):
        return _calls.call(_substitutes.vectorized, wrapper, *args, **kwargs)
    f: Any = np.vectorize.__call__
    return (derived_function(f) or without_source(f))(wrapper, *args, **kwargs)


def submit(pool: Any, f: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a thread pool. Work that needs a gradient is done at once, on the tape's own thread."""
    if not involves_active((f, *args, *kwargs.values())):
        return ThreadPoolExecutor.submit(pool, f, *args, **kwargs)
    future: Future[Any] = Future()
    try:
        future.set_result(_calls.call(f, *args, **kwargs))
    except Exception as error:
        future.set_exception(error)
    return future
