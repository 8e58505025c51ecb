"""What SciPy's distributions of one variable share: location, scale, support and valid shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.stats

from .._essentials import cast
from .._nested import as_array
from .._stop_gradient import stop_gradient
from .._types import Array, Function
from ._distribution import Distribution, serve_frozen


def _all_positive(*shapes: Array) -> Array:
    valid: Array = True
    for shape in shapes:
        valid = valid & (shape > 0)
    return valid


def _bind(names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]) -> list[Array]:
    """Give the arguments in order, and in double precision, in which SciPy answers."""
    given = dict(zip(names, args, strict=False))
    found = {"loc": 0.0, "scale": 1.0, **given, **kwargs}
    unknown = [name for name in kwargs if name in given or name not in names]
    if len(args) > len(names) or unknown or not found.keys() >= set(names):
        raise TypeError(f"This distribution takes the arguments {', '.join(names)}.")
    return [_double(found[name]) for name in names]


def _double(x: Any) -> Array:
    x = as_array(x) if isinstance(x, list | tuple) else x
    return x if np.ndim(x) and x.dtype == np.float64 else cast(x, np.float64)


def _shape_names(original: Any) -> list[str]:
    return original.shapes.split(", ") if original.shapes else []


def _replaced(condition: Array, fill: float, x: Array) -> Array:
    return np.where(condition, fill, x)[()] if np.any(condition) else x


def continuous(
    original: Any,
    log_density: Function,
    *,
    is_outside: Function | None = None,
    is_valid: Function = _all_positive,
    **cumulative: Function,
) -> Distribution:
    """Make a distribution from functions of the standardised variable and the shape parameters."""
    names = ["x", *_shape_names(original), "loc", "scale"]

    def logpdf(*args: Any, **kwargs: Any) -> Array:
        x, *shapes, loc, scale = _bind(names, args, kwargs)
        z = (x - loc) / scale
        outside = False if is_outside is None else is_outside(z, *shapes)
        # The formula may be NaN outside the support, where it is discarded.
        with np.errstate(all="ignore"):
            y = _replaced(outside, -np.inf, log_density(z, *shapes) - np.log(scale))
        return _replaced(~((scale > 0) & is_valid(*shapes)), np.nan, y)

    def pdf(*args: Any, **kwargs: Any) -> Array:
        return np.exp(logpdf(*args, **kwargs))

    def located(standard: Function, is_inverse: bool) -> Function:
        def method(*args: Any, **kwargs: Any) -> Array:
            x, loc, scale = _bind(["q" if is_inverse else "x", "loc", "scale"], args, kwargs)
            y = standard(x) * scale + loc if is_inverse else standard((x - loc) / scale)
            return _replaced(scale <= 0, np.nan, y)

        return method

    others = {name: located(f, name in ("ppf", "isf")) for name, f in cumulative.items()}
    return Distribution(original, {"logpdf": logpdf, "pdf": pdf, **others})


def discrete(
    original: Any, log_mass: Function, *, is_outside: Function, is_valid: Function
) -> Distribution:
    """Make a distribution on the integers, from functions of the count and the shape parameters."""
    names = ["k", *_shape_names(original), "loc"]

    def logpmf(*args: Any, **kwargs: Any) -> Array:
        k, *shapes, loc = _bind(names, args, kwargs)
        k = stop_gradient(k - loc)
        outside = is_outside(k, *shapes) | (k > np.floor(k))
        with np.errstate(all="ignore"):
            y = _replaced(outside, -np.inf, log_mass(k, *shapes))
        return _replaced(np.logical_not(is_valid(*shapes)), np.nan, y)

    def pmf(*args: Any, **kwargs: Any) -> Array:
        return np.exp(logpmf(*args, **kwargs))

    return Distribution(original, {"logpmf": logpmf, "pmf": pmf})


for _example in (scipy.stats.norm(), scipy.stats.poisson(1)):
    serve_frozen(_example, lambda frozen: (frozen.dist, frozen.args, frozen.kwds))
