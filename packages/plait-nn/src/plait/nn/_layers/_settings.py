"""Checking the arguments of a layer's constructor."""

import math
import numbers
from typing import Any

from .._module import Module
from .._types import Sizes


def check_sizes(layer: object, **sizes: Any) -> None:
    """Raise unless each of a constructor's named arguments is a positive integer."""
    for name, size in sizes.items():
        if not is_integer(size) or size < 1:
            error = ValueError if is_integer(size) else TypeError
            raise error(
                f"{type(layer).__name__} needs a positive integer {name}, and got {size!r}."
            )


def read_shape(layer: object, size: Any) -> Sizes:
    """Read a constructor's size, which is one positive integer or several."""
    shape = tuple(size) if isinstance(size, tuple | list) and size else (size,)
    for each in shape:
        check_sizes(layer, size=each)
    return tuple(map(int, shape))


def check_layer(layer: object, name: str, value: Any) -> None:
    """Raise unless a constructor's activation, connection or sublayer can be called on arrays."""
    if isinstance(value, type) and issubclass(value, Module):
        fix = f"Call it to make one: {value.__name__}(...)."
    elif isinstance(value, list | tuple):
        fix = "Unpack a list of layers with *."
    elif not callable(value):
        fix = "Pass the thing itself, such as nn.relu or np.add."
    else:
        return
    raise TypeError(
        f"The {name} of {type(layer).__name__} must be a function or a layer, and got {value!r}. "
        f"{fix}"
    )


def read_number(layer: object, name: str, value: Any, most: float = math.inf) -> float:
    """Give a setting from 0 to ``most`` as a Python float, since a NumPy scalar would train."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= most:
        limits = "of at least 0" if most == math.inf else f"from 0 to {most}"
        raise ValueError(
            f"The {name} of {type(layer).__name__} must be a number {limits}, and got {value!r}."
        )
    return float(value)


def is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
