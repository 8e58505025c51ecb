"""Choosing each element from one of several arrays."""

from typing import Any

import numpy as np

from ..._cotangents import conform
from ..._define import composite, rrule
from ..._types import Array, Cotangents, Pullback
from .._arguments import UNSET, arrays_in, ensure_array, is_complex, real_dtype, shape_of
from .._arrays._conversion import converted
from .._arrays._joining import Pieces
from .._arrays._scattering import written


@rrule(np.where)
def where_rule(condition: Array, x: Array = UNSET, y: Array = UNSET, /) -> tuple[Any, Pullback]:
    if x is UNSET and y is UNSET:
        return np.nonzero(condition), lambda dy: (None, None, None)
    if x is UNSET or y is UNSET:
        raise ValueError("either both or neither of x and y should be given")

    def pullback(dy: Array) -> Cotangents:
        return None, lambda: np.where(condition, dy, 0), lambda: np.where(condition, 0, dy)

    return np.where(condition, x, y), pullback


@composite(np.clip)
def clip(
    a: Array,
    a_min: Array = UNSET,
    a_max: Array = UNSET,
    *out: Any,
    min: Any = None,
    max: Any = None,
    **keywords: Any,
) -> Array:
    """The last ufunc deals with ``out``, since only it knows what ``where`` leaves alone."""
    if (a_min is UNSET) != (a_max is UNSET):
        raise TypeError("np.clip needs both a_min and a_max, or neither. Pass None for no bound.")
    if a_min is not UNSET and (min is not None or max is not None):
        raise ValueError("np.clip takes a_min and a_max, or min and max, but not both.")
    low, high = (min, max) if a_min is UNSET else (a_min, a_max)
    if out:
        keywords["out"] = out
    if high is None:
        return np.positive(a, **keywords) if low is None else np.maximum(a, low, **keywords)
    return np.minimum(a if low is None else np.maximum(a, low), high, **keywords)


class _Bound:
    """Answers with the ufunc behind ``plain.clip(low, high)``, which has no public name."""

    def __array_ufunc__(self, ufunc: np.ufunc, *args: Any, **kwargs: Any) -> np.ufunc:
        return ufunc


@composite(np.zeros(1).clip(_Bound(), _Bound()))  # type: ignore[call-overload]
def clip_between(a: Array, low: Array, high: Array) -> Array:
    """It is reached when only a bound is active."""
    return np.minimum(np.maximum(a, low), high)


@composite(np.select)
def select(condlist: Any, choicelist: Any, default: Array = 0) -> Array:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("np.select needs one choice for each condition, and at least one.")
    if any(ensure_array(condition).dtype != bool for condition in condlist):
        raise TypeError("np.select needs conditions that are boolean.")
    choices = arrays_in(choicelist)
    result = converted(default, np.result_type(*choices, default))
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = np.where(condition, choice, result)
    return result


@rrule(np.choose)
def choose_rule(
    a: Array, choices: Any, out: Any = None, mode: Any = "raise"
) -> tuple[Array, Pullback]:
    pieces, arrays = Pieces(choices), arrays_in(choices)
    count, shapes = len(arrays), [shape_of(choice) for choice in arrays]

    def pullback(dy: Array) -> Cotangents:
        which = a % count if mode == "wrap" else np.clip(a, 0, count - 1)
        parts = [conform(np.where(which == at, dy, 0), shapes[at], dy.dtype) for at in range(count)]
        return None, pieces.cotangent(parts), None, None

    return np.choose(a, arrays, mode=mode), pullback


@composite(np.piecewise)
def piecewise(x: Array, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Array:
    x = ensure_array(x)
    if not np.ndim(condlist) or (np.ndim(condlist) == 1 and x.ndim):
        condlist = [condlist]
    conditions = [ensure_array(condition) != 0 for condition in condlist]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(np.stack(conditions), axis=0))
    if len(funclist) != len(conditions):
        count = len(conditions)
        raise ValueError(f"with {count} condition(s), either {count} or {count + 1} functions")
    result = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        if not callable(piece):
            result = np.where(condition, converted(piece, x.dtype), result)
        elif np.any(condition):
            result = written(result, condition, piece(x[condition], *args, **kw))
    return result


@composite(np.nan_to_num)
def nan_to_num(
    x: Array, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    limits = np.finfo(real_dtype(x))

    def cleaned(part: Array) -> Array:
        for is_hit, value in (
            (np.isnan(part), nan),
            (part == np.inf, limits.max if posinf is None else posinf),
            (part == -np.inf, limits.min if neginf is None else neginf),
        ):
            part = np.where(is_hit, converted(value, limits.dtype), part)
        return part

    result = cleaned(np.real(x)) + 1j * cleaned(np.imag(x)) if is_complex(x) else cleaned(x)
    if not shape_of(x):
        return result[()]
    if copy:
        return result
    x[...] = result
    return x
