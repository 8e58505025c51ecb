"""The methods and properties of arrays, as calls of the functions that do the same.

Engines use these for NumPy's scalars, and for arrays of other devices, too.
"""

from typing import Any

import numpy as np

from plait import devices

from ..._define import composite
from ..._errors import GradientError, user_line
from ..._types import Array, Function
from .._arguments import conj, shape_of

# Each takes the array and then the same arguments as the function of that name.
_LIKE_THEIR_FUNCTIONS = """
    all any argmax argmin argpartition argsort nonzero searchsorted
    sum prod mean var std max min cumsum cumprod trace dot round
    diagonal ravel repeat squeeze swapaxes take put
"""


def _define_method(name: str, function: Function) -> None:
    @composite(getattr(np.ndarray, name))
    def method(a: Any, *args: Any, **kwargs: Any) -> Any:
        return function(a, *args, **kwargs)


for _name in _LIKE_THEIR_FUNCTIONS.split():
    _define_method(_name, getattr(np, _name))
_define_method("T", np.transpose)
_define_method("mT", np.matrix_transpose)
_define_method("real", np.real)
_define_method("imag", np.imag)


@composite(np.ndarray.reshape)
def reshape(a: Any, *shape: Any, **keywords: Any) -> Array:
    if not shape:
        raise TypeError("reshape() takes exactly 1 argument (0 given)")
    return np.reshape(a, shape[0] if len(shape) == 1 else shape, **keywords)


@composite(np.ndarray.transpose)
def transpose(a: Any, *axes: Any) -> Array:
    return np.transpose(a, axes[0] if len(axes) == 1 else axes or None)


@composite(np.ndarray.copy)
def copy(a: Any, order: Any = "C") -> Array:
    duplicate = np.copy(a, order=order)
    return duplicate[()] if isinstance(devices.unwrap(a), np.generic) else duplicate


@composite(np.ndarray.flatten)
def flatten(a: Any, order: Any = "C") -> Array:
    return np.copy(np.ravel(a, order))


@composite(np.ndarray.conj)
@composite(np.ndarray.conjugate)
def conjugate(a: Any) -> Array:
    return conj(a)


@composite(np.ndarray.clip)
def clip(a: Any, min: Any = None, max: Any = None, *out: Any, **keywords: Any) -> Array:
    return np.clip(a, min, max, *out, **keywords)


@composite(np.ndarray.choose)
def choose(a: Any, *choices: Any, out: Any = None, mode: Any = "raise") -> Array:
    return np.choose(a, choices[0] if len(choices) == 1 else choices, mode=mode)


@composite(np.ndarray.compress)
def compress(a: Any, condition: Any, axis: int | None = None, out: Any = None) -> Array:
    return np.compress(condition, a, axis)


@composite(np.ndarray.fill)
def fill(a: Any, value: Any) -> None:
    if shape_of(value):
        raise ValueError("setting an array element with a sequence.")
    a[...] = value


@composite(np.ndarray.sort)
def sort(a: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
    a[...] = np.sort(a, axis, *args, **kwargs)


@composite(np.ndarray.partition)
def partition(a: Any, *args: Any, **kwargs: Any) -> None:
    a[...] = np.partition(a, *args, **kwargs)


@composite(np.ndarray.resize)
def resize(a: Any, *shape: Any, refcheck: bool = True) -> None:
    raise GradientError(
        f"ndarray.resize at {user_line()} would move the memory of an array that needs a gradient. "
        "Make a new array with reshape, np.resize or np.pad."
    )
