"""The arguments that the functions of scipy.ndimage share: ``mode``, ``output``, and sequences."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._errors import unserved
from ..._numpy._arguments import ensure_array
from ..._numpy._arrays._conversion import converted
from ..._numpy._detours import rrule_with_detour
from ..._rule import Bound, Composite, Rule
from ..._types import Array, Function

CONSTANT_MODES = ("constant", "grid-constant")


def extended(places: Array, size: int, mode: str) -> Array:
    """Give the element that lies at each place of an axis that goes on for ever.

    In a constant mode, that is ``size`` for the places beyond the ends.
    """
    if mode in CONSTANT_MODES:
        return np.where((places < 0) | (places >= size), size, places)
    if mode == "nearest" or size == 1:
        return np.clip(places, 0, size - 1)
    if mode in ("wrap", "grid-wrap"):
        return places % size
    turn = 2 * size - (2 if mode == "mirror" else 1)
    places = places % (turn if mode == "mirror" else turn + 1)
    return np.minimum(places, turn - places)


def framed(image: Array, margins: Any, cval: Any) -> Array:
    """Pad an image with a value. Unlike `np.pad`, this shows Tracker a value that it follows."""
    is_margin = np.pad(np.zeros(image.shape, bool), margins, constant_values=True)
    return np.where(is_margin, converted(ensure_array(cval), image.dtype), np.pad(image, margins))


def for_each_axis(setting: Any, count: int) -> list[Any]:
    """Give a list of a setting that may be one value, or one for each axis."""
    is_sequence = isinstance(setting, list | tuple) or np.ndim(setting)
    return [*setting] if is_sequence else [setting] * count


def is_buffer(output: Any) -> bool:
    """Tell an ``output`` that is an array to write into from one that is a dtype, or None."""
    return hasattr(output, "shape") and not isinstance(output, type | np.dtype)


def inexact(f: Function, result: Array) -> Array:
    """Give the result of a call, unless SciPy has rounded it, which would hide its gradient."""
    if result.dtype.kind not in "fc":
        reason = f"its result is rounded to {result.dtype}, as the image or output= asks"
        raise unserved(f, reason, "Convert the image with .astype(float)")
    return result


def delivered(result: Array, output: Any) -> Array:
    """Give what a call with this ``output`` gives."""
    if not is_buffer(output):
        return result
    if output.shape != result.shape:
        raise RuntimeError("output shape not correct")
    output[...] = result
    return output


def _call_into(rule: Rule, at: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
    return delivered(rule.function(*args[:at], args[at].dtype, *args[at + 1 :], **kwargs), args[at])


_CALL_INTO = Composite(_call_into, _call_into)


def rrule_with_output(f: Function) -> Callable[[Function], Function]:
    """Like `rrule`, for a rule whose ``output`` is never an array: the result is copied to that."""
    at = [*inspect.signature(f).parameters].index("output")

    def detour(rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound | None:
        is_needed = at < len(args) and is_buffer(args[at])
        return (_CALL_INTO, (rule, at, args, kwargs), {}) if is_needed else None

    return rrule_with_detour(f, detour)
