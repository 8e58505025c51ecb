"""Elementwise functions of complex values. Derivatives follow from those of the real parts."""

import functools
import operator
from typing import Any

import numpy as np

from ... import _ir as code
from .._numpy import memory
from .._numpy.elementwise import apply, converted, detached
from .._numpy.scalars import operate
from .._numpy.values import Number, Numeric, number
from .values import Complex, is_complex, lifted, paired

_HIGHEST_POWER = 16

plus, minus, times, over = (
    functools.partial(operate, f)
    for f in (operator.add, operator.sub, operator.mul, operator.truediv)
)


def add(a: Any, b: Any) -> Complex:
    a, b = lifted(a), lifted(b)
    return paired(plus(a.real, b.real), plus(a.imag, b.imag))


def subtract(a: Any, b: Any) -> Complex:
    a, b = lifted(a), lifted(b)
    return paired(minus(a.real, b.real), minus(a.imag, b.imag))


def negative(z: Any) -> Complex:
    return lifted(z).each(functools.partial(operate, operator.neg))


def positive(z: Any) -> Complex:
    return lifted(z).each(functools.partial(operate, operator.pos))


def conjugate(z: Any) -> Complex:
    z = lifted(z)
    return Complex(operate(operator.pos, z.real), operate(operator.neg, z.imag))


def bilinear(f: Any, a: Any, b: Any) -> Complex:
    """Apply a function of real values that is linear in each of its two arguments."""
    if not is_complex(a):
        return paired(*[f(a, part) for part in lifted(b).parts])
    if not is_complex(b):
        return paired(*[f(part, b) for part in lifted(a).parts])
    (p, q), (r, s) = lifted(a).parts, lifted(b).parts
    return paired(minus(f(p, r), f(q, s)), plus(f(p, s), f(q, r)))


def multiply(a: Any, b: Any) -> Complex:
    return bilinear(times, *[x if is_complex(x) else memory.numeric(x) for x in (a, b)])


def divide(a: Any, b: Any) -> Complex:
    if not is_complex(b):
        divisor = memory.stored(memory.numeric(b))
        return paired(*[over(part, divisor) for part in lifted(a).parts])
    # Any constant scale leaves the quotient as it is. This one keeps the squares in range.
    b = lifted(b).in_memory()
    scale = _like(detached(apply(np.maximum, abs(b.real), abs(b.imag))), b)
    unit = divide(b, scale).in_memory()
    size = plus(times(b.real, unit.real), times(b.imag, unit.imag))
    return divide(multiply(a, conjugate(unit)), size)


def power(z: Any, exponent: Any) -> Complex:
    if type(exponent) not in (int, float) or exponent not in range(1, _HIGHEST_POWER + 1):
        return _by_logarithm(z, exponent)
    z = lifted(z).in_memory()
    if exponent == 1:
        return positive(z)
    even = power(multiply(z, z), int(exponent) // 2)
    return multiply(even, z) if exponent % 2 else even


def _by_logarithm(z: Any, exponent: Any) -> Complex:
    """A base of zero, or a result that overflows, is left to Python."""
    like = add(z, exponent).in_memory()  # It has the dtype and the class of the power.
    base = lifted(z).each(lambda part: memory.strong(converted(part, like.real.dtype)))
    result = exp(multiply(log(base), exponent)).in_memory()
    code.check(number(np.all(np.isfinite(result.real) & np.isfinite(result.imag))).atom)
    return result.each(lambda part: _like(part, like))


def absolute(z: Any) -> Numeric:
    z = lifted(z)
    return _like(apply(np.hypot, *z.parts), z)


def angle(z: Any) -> Numeric:
    z = lifted(z)
    return apply(np.arctan2, z.imag, z.real)


def exp(z: Any) -> Complex:
    z = lifted(z).in_memory()
    size = apply(np.exp, z.real)
    return Complex(size * np.cos(z.imag), size * np.sin(z.imag))


def log(z: Any) -> Complex:
    z = lifted(z).in_memory()
    size = memory.stored(memory.strong(absolute(z)))
    code.check(number(np.all(size)).atom)  # NumPy's slope at zero is not the parts'.
    return Complex(apply(np.log, size), angle(z))


def sin(z: Any) -> Complex:
    x, y = lifted(z).in_memory().parts
    return Complex(np.sin(x) * np.cosh(y), np.cos(x) * np.sinh(y))  # type: ignore[arg-type]


def cos(z: Any) -> Complex:
    x, y = lifted(z).in_memory().parts
    return Complex(np.cos(x) * np.cosh(y), -np.sin(x) * np.sinh(y))  # type: ignore[arg-type]


def _like(value: Numeric, z: Complex) -> Numeric:
    """A Python number, if that is what it was computed from."""
    is_weak = isinstance(z.real, Number) and not z.real.scalar_type.may_be_boxed
    return memory.strong(value, z.real.scalar_type) if is_weak else value  # type: ignore[attr-defined]
