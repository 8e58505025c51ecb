"""numpy.emath, whose functions turn complex outside their real domain."""

import numpy as np

from ..._define import composite
from ..._types import Array, Function
from .._arguments import is_complex
from .._arrays._conversion import converted
from .._borrowed_slopes import evaluate, with_derivatives_of


def _in_domain(x: Array, value: Array) -> Array:
    """Make ``x`` complex if the result is."""
    return converted(x, value.dtype) if is_complex(value) else x


def _define_unary(f: Function, ufunc: Function) -> None:
    @composite(f)
    def in_any_domain(x: Array) -> Array:
        value = evaluate(f, x)
        return with_derivatives_of(ufunc(_in_domain(x, value)), value)


for _name in ("sqrt", "log", "log2", "log10", "arccos", "arcsin", "arctanh"):
    _define_unary(getattr(np.emath, _name), getattr(np, _name))


@composite(np.emath.logn)
def logn(n: Array, x: Array) -> Array:
    return np.emath.log(x) / np.emath.log(n)


@composite(np.emath.power)
def power(x: Array, p: Array) -> Array:
    value = evaluate(np.emath.power, x, p)
    return with_derivatives_of(np.power(_in_domain(x, value), p), value)
