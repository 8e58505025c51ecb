"""The methods of a `np.random.Generator`. A location or a scale is applied to standard draws."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import F32, F64, INT
from ..._ir.declined import Declined
from .._numpy import indexing, maps, memory
from .._numpy.creation import shape_from
from .._numpy.elementwise import converted, with_slopes
from .._numpy.reductions import all_true, total
from .._numpy.values import (
    Array,
    Number,
    Numeric,
    ScalarType,
    dtype_from,
    integer,
    number,
)
from .bits import Bits
from .objects import plain

Shape = list[code.Atom]
_SAMPLERS = {
    "random": "uniform",
    "standard_normal": "normal",
    "standard_exponential": "exponential",
}


def _finished(value: Any, size: Any) -> Numeric:
    """NumPy gives one of Python's floats if it is asked for no array."""
    value = memory.loaded(value) if isinstance(value, Array) else value
    if value.ndim:
        return value  # type: ignore[no-any-return]
    if size is None:
        return memory.strong(converted(value, F64), ScalarType.PYTHON)
    return memory.strong(value, ScalarType.BOXED)


def _standard(method: str, bits: Bits, size: Any = None, dtype: Any = None) -> Numeric:
    if (dtype := dtype_from(dtype, F64)) not in (F64, F32):
        raise Declined(f"{method} is asked for numbers of type {dtype}")
    shape = [] if size is None else shape_from(plain(size))
    return _finished(_unit(bits, method, shape, dtype), size)


def _unit(bits: Bits, method: str, shape: Shape, dtype: Any = F64) -> Numeric:
    """Draw with a location of 0 and a scale of 1."""
    if method in _SAMPLERS:
        name = f"random_standard_{_SAMPLERS[method]}_fill{'' if dtype == F64 else '_f'}"
        if (found := bits.sampled(name, shape, dtype)) is not None:
            return memory.loaded(found)
    settings = {"dtype": dtype} if method in _SAMPLERS else {}
    return memory.strong(bits.drawn(method, size=tuple(map(integer, shape)), **settings))


def _parameter(value: Any) -> Any:
    return memory.stored(memory.strong(converted(memory.numeric(plain(value)), F64)))


def _shifted(draw: Callable[[Shape], Numeric], loc: Any, scale: Any, size: Any) -> Numeric:
    loc, scale = _parameter(loc), _parameter(scale)
    code.check(number(all_true(~(scale < 0))).atom)
    if size is None:
        shape = list(maps.broadcast_shape(loc.shape, scale.shape))
    else:
        shape = shape_from(plain(size))
        if max(loc.ndim, scale.ndim) > len(shape):
            raise Declined("the parameters of a draw have more axes than its size")
        loc, scale = (memory.fitted(x, tuple(shape), F64) for x in (loc, scale))
    return _finished(loc + scale * draw(shape), size)


def _with_location(
    method: str, bits: Bits, loc: Any = 0.0, scale: Any = 1.0, size: Any = None
) -> Any:
    return _shifted(functools.partial(_unit, bits, method), loc, scale, size)


def _with_scale(method: str, bits: Bits, scale: Any = 1.0, size: Any = None) -> Any:
    return _with_location(method, bits, 0.0, scale, size)


def _uniform(bits: Bits, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = memory.stored(_parameter(high) - (low := _parameter(low)))
    code.check(number(all_true(np.isfinite(width))).atom)
    return _with_location("random", bits, low, width, size)


def _lognormal(bits: Bits, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return _finished(np.exp(_with_location("standard_normal", bits, mean, sigma, size)), size)


def _gamma(bits: Bits, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    def draw(sizes: Shape) -> Numeric:
        return _without_rule("standard_gamma", bits, shape, size=tuple(map(integer, sizes)))

    shape = _parameter(shape)
    return _shifted(draw, memory.loaded(memory.filled(shape.shape, F64)), scale, size)


def _without_rule(method: str, bits: Bits, /, *args: Any, **kwargs: Any) -> Numeric:
    """Draw from a distribution, and decline if one of its parameters needs a gradient."""
    result, refusal = (
        bits.drawn(method, *args, **kwargs),
        code.refusal(f"a parameter of {method} needs a gradient, and it has no rule"),
    )
    if result.dtype.kind != "f":
        raise Declined(f"{method} is outside the native subset")
    for name, given in [*enumerate(args), *kwargs.items()]:
        if name != "size" and not (given is None or isinstance(given, str | type | np.dtype)):
            source = memory.numeric(plain(given))
            if source.dtype.kind == "f":
                result = with_slopes(result, [total(source)], [refusal])
    return result


def _choice(
    bits: Bits, a: Any, size: Any = None, replace: Any = True, p: Any = None, *, shuffle: Any = True
) -> Any:
    pool = memory.stored(memory.numeric(plain(a)))
    count = integer(pool.shape[0]) if pool.ndim else pool
    like = 0 if size is None else np.zeros([0 for _ in shape_from(plain(size))], INT)
    chosen = bits.drawn("choice", count, size, replace, p, shuffle=shuffle, like=like)
    return indexing.get(pool, _as_index(chosen)) if pool.ndim else chosen


def _as_index(chosen: Numeric) -> Any:
    """NumPy copies the row that it chooses."""
    return chosen if chosen.ndim else memory.strong(chosen, ScalarType.BOXED)


def _permutation(bits: Bits, x: Any) -> Any:
    pool = memory.stored(memory.numeric(plain(x)))
    order = bits.drawn("permutation", integer(pool.shape[0]) if pool.ndim else pool)
    return indexing.get(pool, order) if pool.ndim else order


def _shuffle(bits: Bits, x: Any) -> None:
    if not isinstance(x := memory.stored(x), Array) or not x.ndim:
        raise Declined("shuffle is compiled for arrays only")
    memory.assign(x, _permutation(bits, x))


def _discrete(method: str, bits: Bits, /, *args: Any, **kwargs: Any) -> Numeric:
    return bits.drawn(method, *args, **kwargs)


def _integers(bits: Bits, low: Any, high: Any = None, size: Any = None, **settings: Any) -> Any:
    bounds = [0, low] if high is None else [low, high]
    if not settings and all(isinstance(bound, Number | int) for bound in bounds):
        start, stop = map(memory.size_from, bounds)
        code.check(start < stop)
        shape = [] if size is None else shape_from(plain(size))
        found = bits.sampled("random_bounded_uint64_fill", shape, INT, (start, stop - start - 1))
        if found is not None:
            return memory.loaded(found) if size is None else _finished(found, size)
    return bits.drawn("integers", low, high, size, **settings)


_COUNTS = ("binomial", "negative_binomial", "multinomial", "poisson", "geometric")
_OTHERS = ["beta", "chisquare", "dirichlet", "multivariate_normal", "pareto", "standard_cauchy"]
_OTHERS += ["standard_gamma", "standard_t", "triangular", "vonmises", "wald", "weibull"]

METHODS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_standard, name) for name in _SAMPLERS},
    **{name: functools.partial(_with_location, name) for name in ("laplace", "logistic", "gumbel")},
    **{name: functools.partial(_discrete, name) for name in _COUNTS},
    **{name: functools.partial(_without_rule, name) for name in _OTHERS},
    "normal": functools.partial(_with_location, "standard_normal"),
    "exponential": functools.partial(_with_scale, "standard_exponential"),
    "rayleigh": functools.partial(_with_scale, "rayleigh"),
    "uniform": _uniform,
    "lognormal": _lognormal,
    "gamma": _gamma,
    "integers": _integers,
    "choice": _choice,
    "permutation": _permutation,
    "shuffle": _shuffle,
}


def default_rng(seed: Any = None) -> Bits:
    if seed is None:
        raise Declined("a generator is made with no seed")
    return seed if isinstance(seed, Bits) else Bits.seeded(seed)
