"""Primitives: functions that hand their call to the engine of any active argument."""

import functools
from collections.abc import Iterable
from typing import Any, TypeVar, cast

import numpy as np

from plait import functors

from ._context import level_of
from ._errors import GradientError, name_of, user_line
from ._types import Function

F = TypeVar("F", bound=Function)

_PLAIN = frozenset({np.ndarray, float, int, bool, str, type(None), np.float64, np.float32})


def primitive(f: F) -> F:
    """Make engines stop at a function and use its rule, so that its body sees plain arrays.

    Values that need a gradient must reach it as arguments that can be positional. See `rrule`.
    """

    @functools.wraps(f)
    def call(*args: Any, **kwargs: Any) -> Any:
        wrapper = _find_wrapper((*args, *kwargs.values()) if kwargs else args)
        if wrapper is not None:
            return wrapper.__plait_primitive__(call, args, kwargs)
        result = f(*args, **kwargs)
        if type(result) not in _PLAIN and any(map(level_of, functors.fleaves(result))):
            raise captured_value_error(call)
        return result

    call.__plait_body__ = f  # type: ignore[attr-defined]
    return cast(F, call)


def check_not_bfloat16(name: str, result: Any) -> None:
    """Refuse a rule's result in bfloat16, which an engine would take for a constant.

    >>> check_not_bfloat16("numpy.sum", 1.0)
    """
    if functors.is_bfloat16(getattr(result, "dtype", None)):
        raise GradientError(
            f"{name} at {user_line()} gives a result in bfloat16, which cannot carry a gradient. "
            "Compute in float32, and round the result with astype."
        )


def captured_value_error(f: Function) -> GradientError:
    """The error for an active value that reached a primitive other than as an argument."""
    return GradientError(
        f"{name_of(f)}, called at {user_line()}, uses a value that needs a gradient and is not one "
        "of its positional arguments, so its rule cannot account for it. Pass the value as such "
        "an argument, or wrap it in stop_gradient."
    )


def _find_wrapper(values: Iterable[Any]) -> Any:
    for value in values:
        cls = type(value)
        if cls in _PLAIN:
            continue
        if hasattr(cls, "__plait_primitive__"):
            return value
        if cls is tuple or cls is list:
            if (found := _find_wrapper(value)) is not None:
                return found
        else:
            for leaf in functors.fleaves(value):
                if hasattr(type(leaf), "__plait_primitive__"):
                    return leaf
    return None
