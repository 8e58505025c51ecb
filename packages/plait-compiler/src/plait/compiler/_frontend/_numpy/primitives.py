"""The value of each elementwise function, in operations that the machine has.

Derivatives are not here: they come from the formulas in `plait.rules`.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from plait.jit import special_function
from plait.rules.engine import name_of

from ..._ir import BOOL, F64, Atom, const, op, select
from ..._ir.declined import Declined

_DIRECT = """
    add subtract multiply divide floor_divide remainder negative absolute minimum maximum less
    less_equal equal not_equal bitwise_and bitwise_or bitwise_xor invert sqrt cbrt copysign fmod
    exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh
    arccosh arctanh arctan2 hypot
"""


def _truth(x: Atom) -> Atom:
    return x if x.dtype == BOOL else op("not_equal", x, 0)


def is_nan(x: Atom) -> Atom:
    return op("not_equal", x, x) if x.is_float else const(False, BOOL)


def is_finite(x: Atom) -> Atom:
    return abs(x) < math.inf if x.is_float else const(True, BOOL)


def _rounding(name: str) -> Callable[[Atom], Atom]:
    return lambda x: op(name, x) if x.is_float else x


def _sign(x: Atom) -> Atom:
    return select(x > 0, 1, select(x < 0, -1, abs(x)))


def _whole_power(x: Atom, exponent: int) -> Atom:
    if exponent < 2:
        return x if exponent else const(1, x.dtype)
    half = _whole_power(x * x, exponent // 2)
    return half * x if exponent % 2 else half


def _power(x: Atom, y: Atom) -> Atom:
    exponent = y.value
    if not x.is_float:
        if exponent is None or exponent < 0:
            raise Declined("integers are raised to a power that may be negative")
        return _whole_power(x, exponent)
    if exponent is None or not abs(exponent) <= 16 or (2 * exponent) % 1:
        return op("power", x, y)
    result = _whole_power(x, int(abs(exponent)))
    if exponent % 1:
        result = result * op("sqrt", x)
    return 1 / result if exponent < 0 else result


def _logaddexp(a: Atom, b: Atom) -> Atom:
    gap = select(a.equals(b), 0, -abs(a - b))  # Equal infinities have no difference.
    return op("maximum", a, b) + op("log1p", op("exp", gap))


def _ignoring_nan(name: str) -> Callable[[Atom, Atom], Atom]:
    return lambda a, b: select(is_nan(a), b, select(is_nan(b), a, op(name, a, b)))


def _times_log(name: str) -> Callable[[Atom, Atom], Atom]:
    return lambda x, y: select(x.equals(0) & ~is_nan(y), 0, x * op(name, y))


def trigamma(x: Atom) -> Atom:
    """Reflect to the right of a half, step further right, and use the asymptotic series."""
    z, near = select(x < 0.5, 1 - x, x), const(0, F64)
    for _ in range(12):
        near, z = near + 1 / (z * z), z + 1
    series = const(0, F64)
    for bernoulli in (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6):
        series = (series + bernoulli) / (z * z)
    right = near + (1 + 0.5 / z + series) / z
    turn = math.pi / op("sin", math.pi * (x - op("rint", x)))
    return select(x < 0.5, turn * turn - right, right)


def _special(name: str) -> Callable[..., Atom]:
    """A call of SciPy's own compiled function."""

    def call(*args: Atom) -> Atom:
        if args[0].dtype == F64:
            return op(f"special_{name}", *args)
        return op("cast", call(*[op("cast", x, dtype=F64) for x in args]), dtype=args[0].dtype)

    return call


_PRIMITIVES: dict[Any, Callable[..., Atom]] = {
    **{getattr(np, name): functools.partial(op, name) for name in _DIRECT.split()},
    **{getattr(np, name): _rounding(name) for name in ("floor", "ceil", "trunc", "rint")},
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.fabs: abs,
    np.sign: _sign,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.power: _power,
    np.float_power: _power,
    np.logaddexp: _logaddexp,
    np.logaddexp2: lambda a, b: _logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    np.fmax: _ignoring_nan("maximum"),
    np.fmin: _ignoring_nan("minimum"),
    np.heaviside: lambda x, middle: select(x.equals(0), middle, select(x < 0, 0, _sign(x))),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.greater: lambda a, b: a > b,
    np.greater_equal: lambda a, b: a >= b,
    np.logical_and: lambda a, b: _truth(a) & _truth(b),
    np.logical_or: lambda a, b: _truth(a) | _truth(b),
    np.logical_xor: lambda a, b: op("bitwise_xor", _truth(a), _truth(b)),
    np.logical_not: lambda x: ~_truth(x),
    np.isnan: is_nan,
    np.isfinite: is_finite,
    np.isinf: lambda x: ~is_finite(x) & ~is_nan(x),
    "scipy.special.expit": lambda x: 1 / (1 + op("exp", -x)),
    "scipy.special.log_expit": lambda x: op("minimum", x, 0) - op("log1p", op("exp", -abs(x))),
    "scipy.special.log1p": functools.partial(op, "log1p"),
    "scipy.special.expm1": functools.partial(op, "expm1"),
    "scipy.special.xlogy": _times_log("log"),
    "scipy.special.xlog1py": _times_log("log1p"),
}


def primitive_for(ufunc: np.ufunc) -> Callable[..., Atom]:
    name = name_of(ufunc)
    if (found := _PRIMITIVES.get(ufunc) or _PRIMITIVES.get(name)) is not None:
        return found
    if name.startswith("scipy.special.") and special_function(ufunc.__name__, ufunc.nin):
        return _special(ufunc.__name__)
    raise Declined(f"{name} is outside the native subset")
