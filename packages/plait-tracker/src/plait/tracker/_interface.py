"""The protocols, methods and attributes of arrays and numbers, given to tracked values."""

import math
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterator, ValuesView
from typing import Any

import numpy as np
from numpy import matmul

from plait import rules
from plait.rules.engine import user_line

from ._apply import apply, as_buffer, innermost_tape
from ._conversions import conversion_error, is_formatting
from ._elementwise import apply_binary, apply_unary
from ._indexing import Flat, get_item, set_item, set_shape
from ._record import Function
from ._sparse import defers_to_operand
from ._values import Parameter, Tracked, TrackedArray, TrackedNumber, plain, resolve, stale

_RAW_MEMORY = ("base", "ctypes", "data")
_Dispatcher = type(np.sum)  # Of the functions that look among their arguments for wrappers.
_USUAL = frozenset({TrackedArray, TrackedNumber, np.ndarray, list, tuple})


def _extends(cls: type) -> Callable[[type], None]:
    """Move the decorated class's body onto ``cls``, which the modules used here need first."""

    def extend(body: type) -> None:
        for name, member in vars(body).items():
            if name not in ("__dict__", "__weakref__", "__doc__", "__module__"):
                setattr(cls, name, member)

    return extend


def _as_array(value: Any) -> Any:
    return np.asarray(value) if np.isscalar(value) else value


def _converted(self: Tracked, into: str) -> Any:
    value = resolve(self)
    if isinstance(value, Tracked):
        raise conversion_error(into)
    return value


@_extends(Tracked)
class _Value:
    __array_priority__ = 1000
    __pandas_priority__ = 5000  # So that Tracker, and not pandas, explains the refusal.
    __getitem__ = get_item

    def __array_namespace__(self: Any, *, api_version: str | None = None) -> Any:
        return np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]

    def __array_ufunc__(self: Any, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            return apply(getattr(ufunc, method), inputs, kwargs)
        if not kwargs:
            if len(inputs) == 1:
                return apply_unary(ufunc, ufunc, self)
            if len(inputs) == 2 and ufunc is not matmul:
                return apply_binary(ufunc, ufunc, inputs[0], inputs[1])
        return apply(ufunc, inputs, kwargs)

    def __array_function__(self: Any, f: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if args and type(args[0]) not in _USUAL and isinstance(args[0], deque | ValuesView):
            args = (list(args[0]), *args[1:])  # As in np.stack(frames).
        if type(f) is _Dispatcher or innermost_tape((args, kwargs)) is not None:
            return apply(f, args, kwargs)
        like = resolve(self)  # As in np.zeros(3, like=self), which NumPy calls without the like.
        result = apply(f, args, {**kwargs, "like": _as_array(stale(like))})
        return as_buffer(np.copy(result), like._tape) if isinstance(like, Tracked) else result

    def __cupy_override_elementwise_kernel__(self: Any, kernel: Any, *args: Any, **kw: Any) -> Any:
        return getattr(np, kernel.name.removeprefix("cupy_"))(*args, **kw)

    def __plait_primitive__(self: Any, f: Function, args: Any, kwargs: Any) -> Any:
        return apply(f, args, kwargs)

    @property
    def __plait_level__(self: Any) -> int:
        value = self if self._tape.level else resolve(self)
        return int(value._tape.level) if isinstance(value, Tracked) else 0

    @property
    def __plait_call__(self: Any) -> Any:
        value = self if self._tape.level else resolve(self)
        return value._tape.call if isinstance(value, Tracked) else None

    def __plait_unwrap__(self: Any) -> Any:
        return plain(self)

    def __plait_rewrap__(self: Any, x: Any) -> Any:
        if isinstance(resolve(self), Tracked):
            raise rules.GradientError(
                f"{user_line()} replaces a value that needs a gradient with one computed outside "
                "the gradient call. Do it before the call, or use NumPy's operations."
            )
        return Parameter(np.copy(x) if np.isscalar(x) else x) if isinstance(self, Parameter) else x

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        if defers_to_operand(sys._getframe().f_back) and isinstance(resolve(self), Tracked):
            return np.array(None)
        return np.array(_converted(self, "a plain array"), dtype, copy=copy)

    def __float__(self: Any) -> float:
        if is_formatting(sys._getframe().f_back):
            return float(plain(self))
        return float(_converted(self, "a plain float"))

    def __complex__(self: Any) -> complex:
        return complex(_converted(self, "a plain number"))

    def __reduce__(self: Any) -> Any:
        value = _converted(self, "a pickle")
        return (
            (Parameter, (value,))
            if isinstance(self, Parameter)
            else (operator.getitem, ([value], 0))
        )

    def __copy__(self: Any, memo: Any = None) -> Any:
        value = resolve(self)
        if isinstance(self, TrackedNumber):
            return value
        is_idle_parameter = isinstance(self, Parameter) and not isinstance(value, Tracked)
        return Parameter(np.copy(value)) if is_idle_parameter else np.copy(value)

    __deepcopy__ = __copy__

    def __hash__(self: Any) -> int:
        if isinstance(resolve(self), Tracked):
            raise rules.GradientError(
                f"{user_line()} uses a value that needs a gradient as a key, where it could be "
                "confused with an equal constant. Use tracker.data(x) as the key."
            )
        return hash(plain(self))

    def __repr__(self: Any) -> str:
        return f"{'param' if isinstance(self, Parameter) else 'tracked'}({plain(self)!r})"

    def __round__(self: Any, digits: int | None = None) -> Any:
        return round(plain(self), digits)

    @property
    def ndim(self: Any) -> int:
        return len(self.shape)

    @property
    def size(self: Any) -> int:
        return math.prod(self.shape)

    @property
    def flat(self: Any) -> Flat:
        return Flat(self)

    def item(self: Any, *index: Any) -> Any:
        if not isinstance(resolve(self), Tracked):
            return _as_array(plain(self)).item(*index)
        if not index and self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        at = index[0] if len(index) == 1 else index or 0
        return self[at] if isinstance(at, tuple) else self.flat[at]

    def tolist(self: Any) -> Any:
        if not isinstance(resolve(self), Tracked):
            return _as_array(plain(self)).tolist()
        return [row.tolist() for row in self] if self.shape else self.item()


@_extends(TrackedNumber)
class _Number:
    __iter__ = None

    def is_integer(self: Any) -> bool:
        return bool(plain(self).is_integer())


@_extends(TrackedArray)
class _Array:
    __setitem__ = set_item
    shape = vars(Tracked)["shape"].setter(set_shape)

    def __len__(self: Any) -> int:
        return len(stale(self))

    def __iter__(self: Any) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, value: Any) -> bool:
        return plain(value) in plain(self)

    @property
    def real(self: Any) -> Any:
        return np.real(self)

    @real.setter
    def real(self: Any, value: Any) -> None:
        np.real(self)[...] = value

    @property
    def imag(self: Any) -> Any:
        return np.imag(self)

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        np.imag(self)[...] = value

    @property
    def flat(self: Any) -> Flat:
        return Flat(self)

    @flat.setter
    def flat(self: Any, value: Any) -> None:
        Flat(self)[:] = value


@_extends(Parameter)
class _Parameter:
    __hash__ = object.__hash__


def _method(name: str) -> Function:
    def method(self: Tracked, *args: Any, **kwargs: Any) -> Any:
        value = resolve(self)
        if isinstance(value, Tracked):
            return apply(getattr(np.ndarray, name), (value, *args), kwargs)
        return getattr(value, name)(*args, **kwargs)

    method.__name__ = name
    return method


def _property(name: str) -> property:
    def get(self: Tracked) -> Any:
        value = resolve(self)
        if isinstance(value, Tracked):
            return apply(getattr(np.ndarray, name), (value,), {})
        return getattr(value, name)

    return property(get)


def _layout_property(name: str) -> property:
    return property(lambda self: getattr(_as_array(stale(self)), name))


def _add_array_attributes() -> None:
    for name in ("itemsize", "nbytes", "strides", "flags", "device"):
        setattr(Tracked, name, _layout_property(name))
    for name, member in vars(np.ndarray).items():
        if not (name.startswith("_") or name in _RAW_MEMORY or hasattr(Tracked, name)):
            setattr(Tracked, name, _method(name) if callable(member) else _property(name))


_add_array_attributes()
