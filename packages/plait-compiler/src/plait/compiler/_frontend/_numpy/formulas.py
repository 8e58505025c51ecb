"""Elementwise functions that are not ufuncs, written with those that are.

`clip`, `select` and `nan_to_num` have composites too, but a composite stores each array that it
names. That makes from 1.4 to 2 times as many loops as these, which share the loop of their caller.
"""

import math
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir.declined import Declined
from . import memory
from .elementwise import (
    apply,
    builtin_rule,
    common_dtype,
    converted,
    mapped,
    where,
    with_links,
    with_slopes,
)
from .primitives import trigamma
from .reductions import floating
from .values import Numeric, constant, lowers, number


@lowers(np.clip, np.ndarray.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = memory.strong(memory.numeric(a))
    result = apply(np.positive, a) if low is None else apply(np.maximum, a, low)
    return result if high is None else apply(np.minimum, result, high)


@lowers(np.real)
def real(val: Any) -> Numeric:
    return memory.numeric(val)


@lowers(np.round, np.around, np.ndarray.round)
def rounded(a: Any, decimals: Any = 0) -> Numeric:
    value, places = memory.strong(memory.numeric(a)), constant(decimals)
    if value.dtype.kind != "f" or not 0 <= places < 20:
        raise Declined("only floats are rounded, and only to places after the point")
    return apply(np.divide, apply(np.rint, value * 10.0**places), 10.0**places)


@lowers("scipy.special.polygamma")
def polygamma(n: Any, x: Any) -> Numeric:
    """Only the first, which is the derivative of the digamma function."""
    value = memory.stored(memory.numeric(x))
    if constant(n) != 1 or value.dtype.kind != "f":
        raise Declined("scipy.special.polygamma is compiled for order 1 only")
    refusal = code.refusal("the derivative of scipy.special.polygamma is not compiled")
    return with_slopes(mapped(trigamma, [converted(value, code.F64)], code.F64), [value], [refusal])


@lowers(np.sinc)
def sinc(x: Any) -> Numeric:
    given, line = memory.stored(memory.strong(floating(x))), code.builder().line
    with code.untracked():
        angle = memory.stored(math.pi * given)
        value = memory.stored(memory.strong(where(angle == 0, 1, np.sin(angle) / angle)))
    return mapped(
        lambda x, y: with_links(y, np.sinc, builtin_rule(np.sinc), [x], line),
        [given, value],
        value.dtype,
    )


@lowers(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Numeric:
    given = result = memory.stored(memory.strong(memory.numeric(x)))
    limits = np.finfo(given.dtype)
    for is_hit, value in (
        (np.isnan(given), nan),
        (given == math.inf, limits.max if posinf is None else posinf),
        (given == -math.inf, limits.min if neginf is None else neginf),
    ):
        result = where(is_hit, converted(number(value), given.dtype), result)
    return memory.strong(result)


@lowers(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Numeric:
    if not (isinstance(condlist, list | tuple) and isinstance(choicelist, list | tuple)):
        raise Declined("np.select is compiled for lists of known length")
    conditions = [memory.numeric(condition) for condition in condlist]
    if {condition.dtype for condition in conditions} != {code.BOOL}:
        raise Declined("np.select needs conditions that are boolean")
    result, *choices = map(memory.numeric, (default, *choicelist))
    dtype = common_dtype(result, *choices)
    if dtype.kind != "f":
        raise Declined("np.select is compiled for floats only")
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        result = where(condition, converted(choice, dtype), converted(result, dtype))
    return result


@lowers("scipy.special.softplus")
def softplus(x: Any) -> Numeric:
    return apply(np.logaddexp, 0, x)


@lowers("scipy.special.factorial")
def factorial(n: Any) -> Numeric:
    from scipy import special  # Slow to import, and by now the user's program has done so.

    count = memory.stored(_in_float64(n))
    return memory.strong(where(count < 0, 0.0, apply(special.gamma, count + 1)))


@lowers("scipy.special.comb")
def comb(N: Any, k: Any) -> Numeric:
    from scipy import special

    whole, part = (memory.stored(_in_float64(x)) for x in (N, k))
    is_possible = (part <= whole) & (part >= 0)
    return memory.strong(where(is_possible, apply(special.binom, whole, part), 0.0))


def _in_float64(counts: Any) -> Numeric:
    value = memory.numeric(counts)
    if value.dtype not in (code.INT, code.F64):
        raise Declined("SciPy's counting functions are compiled for int64 and float64")
    return converted(value, code.F64)
