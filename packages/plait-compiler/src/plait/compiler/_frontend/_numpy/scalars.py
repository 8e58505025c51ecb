"""Python's operators, `math` and the numeric builtins, which raise where NumPy would carry on."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from plait.devices.extend import loading_lock

from ... import _ir as code
from ..._ir import BOOL, F64, INT, Atom
from ..._ir.declined import Declined
from . import memory
from .elementwise import apply, builtin_rule, converted, detached
from .primitives import is_finite, is_nan
from .values import LOWERINGS, Number, Numeric, ScalarType, describe, integer, lowers, number

UFUNCS: dict[Callable[..., Any], Any] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.abs: np.absolute,
    operator.invert: np.invert,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
}
_LOGICAL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_NAMED_AS_IN_NUMPY = """
    sqrt cbrt exp exp2 expm1 log2 log10 log1p fabs copysign sin cos tan sinh cosh tanh fmod
    degrees radians isnan isinf isfinite
"""
_MATH = {
    **{name: name for name in _NAMED_AS_IN_NUMPY.split()},
    **{f"a{name}": f"arc{name}" for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]},
    "pow": "power",
}


def operate(f: Callable[..., Any], *args: Any) -> Any:
    """Apply one of Python's operators."""
    if all(type(arg) in (bool, int, float) for arg in args):
        try:
            return f(*args)
        except ArithmeticError:
            pass  # Raised if this line is ever reached, by the checks below.
    ufunc = UFUNCS[f]
    if any(isinstance(arg, Numeric) and arg.ndim for arg in args):
        return apply(ufunc, *args)
    numbers = [number(arg) for arg in args]
    scalar_types = {x.scalar_type for x in numbers}
    if scalar_types - {ScalarType.PYTHON, ScalarType.EITHER}:
        return apply(ufunc, *numbers)
    if ufunc not in _LOGICAL:
        if ScalarType.EITHER in scalar_types and all(x.dtype == BOOL for x in numbers):
            raise Declined("arithmetic on a boolean that may be Python's or NumPy's, which differ")
        numbers = [_as(x, INT, x.scalar_type) if _is_python_bool(x) else x for x in numbers]
    result = _python_power(*numbers) if ufunc is np.power else number(apply(ufunc, *numbers))
    first, last = numbers[0].atom, numbers[-1].atom
    # Python's integers never overflow, so ours are checked. Adding a small constant needs no check,
    # since it would take years to overflow.
    is_small_step = any(x.value is not None and abs(x.value) < 16 for x in (first, last))
    if ufunc in (np.divide, np.floor_divide, np.remainder):
        code.check(~last.equals(0))
    elif result.dtype == INT and ufunc is np.multiply:
        code.check(code.op("fits", code.cast(first, INT), code.cast(last, INT)))
    elif result.dtype == INT and ufunc in (np.add, np.subtract) and not is_small_step:
        code.check(code.op("fits", result.atom, 1))
    return memory.strong(
        result, ScalarType.EITHER if ScalarType.EITHER in scalar_types else ScalarType.PYTHON
    )


def _is_python_bool(x: Number) -> bool:
    return x.dtype == BOOL and x.scalar_type is ScalarType.PYTHON


def _as(x: Numeric, dtype: Any, scalar_type: ScalarType = ScalarType.PYTHON) -> Number:
    return Number(number(converted(x, dtype)).atom, scalar_type)


def _python_power(base: Number, exponent: Number) -> Number:
    is_int = not (base.atom.is_float or exponent.atom.is_float)
    if is_int:
        base = _as(base, F64)
    result = number(apply(np.power, base, exponent))
    if is_int and not _is_negative(exponent.atom):
        code.check((exponent.atom >= 0) & (abs(result.atom) < 2.0**53))
        return _as(result, INT)
    _check_domain(result.atom, base.atom, exponent.atom)
    return result


def _is_negative(exponent: Atom) -> bool:
    """In a loop, ``2 ** -k`` is a float for every k but 0, and a float can stand for that one."""
    found = code.assumed(exponent < 0)
    return exponent.most <= 0 if found is None else bool(found)


def _check_domain(result: Atom, *args: Atom) -> None:
    """Python raises in place of an infinity or a NaN that it was not given."""
    code.check(functools.reduce(Atom.__or__, map(is_nan, args), is_finite(result)))


def truth(value: Any) -> Atom:
    if isinstance(value, Numeric) and value.ndim:
        array = memory.in_memory(value)
        code.check(code.product(array.shape).equals(1))
        value = Number(code.read(array.element()))
    return code.cast(number(value).atom, BOOL)


def _math(ufunc: Any, *args: Any) -> Number:
    if isinstance(ufunc, str):
        with loading_lock:
            import scipy.special  # Slow to import, and only these few functions need it.

        ufunc = getattr(scipy.special, ufunc)
    if len(args) != ufunc.nin:
        raise Declined(f"this function of math is compiled for {ufunc.nin} arguments only")
    numbers = [_as(number(arg), F64) for arg in args]
    result = number(apply(ufunc, *numbers))
    _check_domain(result.atom, *[x.atom for x in numbers])
    return Number(result.atom, ScalarType.PYTHON)


@lowers(math.log)
def log(x: Any, base: Any = None, /) -> Any:
    result = _math(np.log, x)
    return result if base is None else operate(operator.truediv, result, _math(np.log, base))


@lowers(math.hypot)
def hypot(*sides: Any) -> Number:
    return functools.reduce(functools.partial(_math, np.hypot), sides[1:], _math(np.fabs, sides[0]))


@lowers(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Number:
    x, y, share, gap = (_as(number(value), F64).atom for value in (a, b, rel_tol, abs_tol))
    code.check((share >= 0) & (gap >= 0))
    allowed = code.op("maximum", share * code.op("maximum", abs(x), abs(y)), gap)
    is_near = (abs(x - y) <= allowed) & is_finite(x) & is_finite(y)
    return Number(x.equals(y) | is_near, ScalarType.PYTHON)


def _to_integer(ufunc: Any, x: Any, /) -> Number:
    if not number(x).atom.is_float:
        return _as(number(x), INT)
    rounded = number(apply(ufunc, detached(number(x))))
    code.check(abs(rounded.atom) < 2.0**59)
    return _as(rounded, INT)


@lowers(float)
def to_float(x: Any = 0.0, /) -> Any:
    return float(x) if isinstance(x, str | int | float) else _as(number(x), F64)


@lowers(math.factorial)
def factorial(n: Any, /) -> Any:
    count = memory.size_from(n)
    code.check(code.op("within", count, 21))  # The next is too large for 64 bits.
    product = code.cell_holding(code.ONE)
    with code.repeat(count) as at:
        code.copy(code.copy(product) * (at + 1), product)
    result = code.copy(product)
    code.check(code.op("fits", result, 1))
    return integer(result)


@lowers(math.comb)
def comb(n: Any, k: Any, /) -> Any:
    whole, part = memory.size_from(n), memory.size_from(k)
    code.check((whole >= 0) & (part >= 0))
    ways = code.cell_holding(code.cast(part <= whole, INT))
    with code.repeat(code.op("minimum", part, whole - part)) as at:
        so_far = code.copy(ways)
        code.check(code.op("fits", so_far, whole))
        code.copy(so_far * (whole - at) // (at + 1), ways)
    return integer(code.copy(ways))


@lowers(math.dist)
def dist(p: Any, q: Any, /) -> Number:
    a, b = (converted(memory.numeric(point), F64) for point in (p, q))
    if (a.ndim, b.ndim) != (1, 1):
        raise Declined("math.dist needs two vectors")
    code.check_equal(a.shape[0], b.shape[0])
    result = number(LOWERINGS[np.linalg.norm](a - b))
    code.check(is_finite(result.atom))
    return Number(result.atom, ScalarType.PYTHON)


@lowers(bool)
def to_bool(x: Any, /) -> Number:
    return Number(truth(x), ScalarType.PYTHON)


@lowers(divmod)
def quotient_and_remainder(a: Any, b: Any, /) -> tuple[Any, Any]:
    a, b = memory.stored((a, b))
    return operate(operator.floordiv, a, b), operate(operator.mod, a, b)


def _shifted(scale: Callable[..., Any], a: Any, places: Any, /) -> Any:
    for x in map(number, (a, places)):
        if x.dtype != INT or x.scalar_type is not ScalarType.PYTHON:
            raise Declined("only Python's integers are shifted by the native tier")
    count = number(places).atom
    code.check(code.op("within", count, 62))
    return operate(scale, a, integer(code.op("left_shift", code.ONE, count)))


def _to_dtype(dtype: Any, x: Any, /) -> Numeric:
    value = memory.numeric(x)
    if value.ndim:
        raise Declined(f"{describe(value)} is converted by a scalar type: use astype")
    return _as(memory.fitted(number(value), (), dtype), dtype, ScalarType.NUMPY)


def _operator(f: Callable[..., Any], *args: Any) -> Any:
    builtin_rule(f)
    result, pin = operate(f, *args), getattr(args[0], "pin", None)
    if (
        f is operator.neg and pin is not None and result.dtype in (INT, F64)
    ):  # So -np.inf can be an order, and -k an axis.
        result.pin = lambda: -pin()
    return result


for _name, _ufunc in _MATH.items():
    LOWERINGS[getattr(math, _name)] = functools.partial(_math, getattr(np, _ufunc))
for _name, _special in (("erf",) * 2, ("erfc",) * 2, ("gamma",) * 2, ("lgamma", "gammaln")):
    LOWERINGS[getattr(math, _name)] = functools.partial(_math, _special)
for _f, _rounding in (
    (int, np.trunc),
    (round, np.rint),
    (math.trunc, np.trunc),
    (math.floor, np.floor),
    (math.ceil, np.ceil),
):
    LOWERINGS[_f] = functools.partial(_to_integer, _rounding)
for _type in (np.float64, np.float32, np.int64, np.int32):
    LOWERINGS[_type] = functools.partial(_to_dtype, np.dtype(_type))
for _f in UFUNCS:
    LOWERINGS[_f] = functools.partial(_operator, _f)
LOWERINGS[operator.lshift] = functools.partial(_shifted, operator.mul)
LOWERINGS[operator.rshift] = functools.partial(_shifted, operator.floordiv)
LOWERINGS[abs], LOWERINGS[pow] = LOWERINGS[operator.abs], LOWERINGS[operator.pow]
