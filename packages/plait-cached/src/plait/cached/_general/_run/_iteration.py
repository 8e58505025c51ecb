"""Iteration and unpacking."""

import itertools
import operator
from collections.abc import Iterator
from functools import partial
from types import GeneratorType
from typing import Any

import numpy as np

from plait.rules import GradientError
from plait.rules.engine import user_line

from .._derive._code import is_derived
from .._record import _calls
from .._record._arrays import read
from .._record._reach import reaches_active
from .._record._tape import IDLE, state
from .._record._values import is_array, is_masked, is_raw_memory
from ._monitor import call_monitored, has_finaliser
from ._refusals import check_constant
from ._special import MISSING, find, python_method

_PLAIN = frozenset(
    {list, tuple, range, dict, set, zip, enumerate, map, type({}.items()), type({}.values())}
)


def iterate(obj: Any, shape: Any = None) -> Any:
    """Something that compiled code can loop over in an object's place.

    With a ``shape``, each item is made ready to be unpacked.
    """
    if type(obj) not in _PLAIN and state.tape is not IDLE:
        obj = _marking(obj, _iterable(obj))
    return obj if shape is None else map(unpack, obj, itertools.repeat(shape))


def _marking(source: Any, items: Any) -> Any:
    """The lines or characters of marked text are marked."""
    exports = state.tape.exports
    return map(exports.mark, items) if exports and exports.yields_text(source) else items


def _iterable(obj: Any) -> Any:
    cls = type(obj)
    if cls is str:
        return obj
    if cls is GeneratorType:
        return checked_generator(obj)
    if (method := python_method(obj, "__iter__")) is not None:
        return _iterator(method())
    return compiled_iter(obj) if is_array(obj) else _iterator(obj)


def compiled_iter(obj: Any) -> Any:
    """Do what the ``__iter__`` of an array does."""
    if is_masked(obj) and obj.ndim:
        return map(python_method(obj, "__getitem__"), range(len(obj)))
    if obj.dtype.kind not in "fc" or not obj.ndim:
        return iter(obj.view(np.ndarray) if isinstance(obj, np.ndarray) else obj)
    row = partial(call_monitored, read, obj) if has_finaliser(obj) else partial(read, obj)
    return map(row, range(len(obj)))  # A constant may be written to in the loop.


def _iterator(obj: Any) -> Any:
    cls = type(obj)
    if cls is GeneratorType:
        return checked_generator(obj)
    if cls is np.flatiter:
        return map(
            lambda at, _: _calls.callee(operator.getitem)(obj, at), itertools.count(obj.index), obj
        )
    if is_raw_memory(obj):
        return _while_constant(obj, obj)
    if (step := python_method(obj, "__next__")) is not None:
        return _Stepper(step)
    if find(cls, "__iter__") is MISSING and (get := python_method(obj, "__getitem__")) is not None:
        return _by_index(get)
    return obj


class _Stepper:
    def __init__(self, step: Any) -> None:
        self._step = step

    def __iter__(self) -> "_Stepper":
        return self

    def __next__(self) -> Any:
        return self._step()


def _by_index(get: Any) -> Iterator[Any]:
    for at in itertools.count():
        try:
            item = get(at)
        except (IndexError, StopIteration):
            return
        yield item


def _while_constant(items: Any, memory: Any) -> Iterator[Any]:
    """Checked at each step, since the loop itself may write an active value into that memory."""
    for item in items:
        check_constant(type(memory), (memory,))
        yield item


def checked_generator(generator: Any) -> Any:
    """Give back a generator, unless it runs code that was not derived, near an active value."""
    code = generator.gi_code
    is_ours = (
        generator.gi_frame is None or generator.gi_frame.f_globals.get("__package__") == __package__
    )
    if not (is_derived(code) or is_ours) and reaches_active(state.tape, (generator,)):
        raise GradientError(
            f"{user_line()} resumes the generator {code.co_qualname}, which was started outside "
            "the gradient call, and can reach a value that needs a gradient. Start it inside."
        )
    return generator


def unpack(value: Any, shape: tuple[Any, ...]) -> Any:
    """Something that Python can unpack into targets of this shape, as it would the value."""
    parts = value if type(value) is tuple else iterate(value)
    if not any(shape):
        return parts
    if "*" in shape:
        parts = list(parts)
        at = shape.index("*")
        shape = (*shape[:at], *[None] * (len(parts) - len(shape) + 1), *shape[at + 1 :])
    shapes = itertools.chain(shape, itertools.repeat(None))
    return map(lambda part, inner: unpack(part, inner) if inner else part, parts, shapes)


def unpack_each(value: Any, shapes: tuple[Any, ...]) -> Iterator[Any]:
    """For ``a, b = c = value``: the value once for each target."""
    return map(lambda shape: value if shape is None else unpack(value, shape), shapes)  # noqa: C417


def make_iterator(obj: Any, *sentinel: Any) -> Any:
    """Stands in for ``iter``."""
    if sentinel:
        return iter(_calls.callee(obj), *sentinel)
    if hasattr(obj, "__next__") and is_raw_memory(obj):  # It is its own iterator.
        return obj
    method = python_method(obj, "__iter__")
    return iter(iterate(obj)) if method is None else method()


def advance(iterator: Any, *default: Any) -> Any:
    """Stands in for ``next``."""
    if hasattr(iterator, "__next__"):
        iterator = _marking(iterator, _iterator(iterator))
    return next(iterator, *default)


def backwards(obj: Any) -> Any:
    """Stands in for ``reversed``."""
    if (method := python_method(obj, "__reversed__")) is not None:
        return method()
    if is_array(obj) or (python_method(obj, "__getitem__") and not hasattr(obj, "__reversed__")):
        return map(partial(_calls.callee(operator.getitem), obj), reversed(range(len(obj))))
    return _while_constant(reversed(obj), obj) if is_raw_memory(obj) else reversed(obj)
