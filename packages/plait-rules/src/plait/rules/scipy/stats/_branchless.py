"""The methods of a distribution of one variable, in the form that a compiler traces.

A standard form is evaluated at every point, and what it gives outside the support is thrown away.
"""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rv_continuous

from ..._stop_gradient import stop_gradient
from ..._types import Array
from ._forms import DENSITIES, OUTSIDE, formula_for, is_generic, is_inside, outside_value


def evaluate(original: Any, name: str, x: Array, *parameters: Array) -> tuple[Array, Array]:
    """Give a method's value, and where it is in doubt. The parameters end with loc and scale."""
    family = _with_formulas(original)
    if isinstance(family, rv_continuous):
        *shapes, loc, scale = parameters
        z = _standardised(x, loc, scale) if name in OUTSIDE else x
        point = z
    else:
        (*shapes, loc), scale = parameters, np.float64(1)
        z = x - loc
        point = np.floor(z)
    is_valid = _are_valid(family, shapes) & (scale > 0) & ~np.isnan(z)
    inside = is_inside(family, name, z, shapes) & is_valid
    y = _standard_form(family, name, point, *shapes)

    # At an end of the support, only SciPy knows the limit. It also clips a rounded probability.
    is_sure = y < np.inf
    if not (isinstance(family, rv_continuous) or name.startswith("log")):
        is_sure = (y >= 0) & (y <= 1)
    is_in_doubt = inside & ~is_sure
    if name not in OUTSIDE:
        y, is_in_doubt = y * scale + loc, is_in_doubt | (z == 0) | (z == 1)
    elif name in DENSITIES:
        y = y - np.log(scale) if name.startswith("log") else y / scale
    elsewhere = np.where(is_valid, outside_value(family, name, z, shapes), np.nan)
    return np.where(inside, y, elsewhere), is_in_doubt


def _standardised(x: Array, loc: Array, scale: Array) -> Array:
    """A point at ``loc`` stays put as the scale changes, however steep the density is there."""
    offset = x - loc
    if isinstance(scale, float):
        return offset / scale
    return offset / np.where(offset == 0, stop_gradient(scale), scale)


def _are_valid(family: Any, shapes: Sequence[Array]) -> Array:
    if is_generic(family, "argcheck"):  # It converts its arguments, which tracing forbids.
        return functools.reduce(np.logical_and, [shape > 0 for shape in shapes], np.True_)
    return np.logical_and(family._argcheck(*shapes), True)


def _standard_form(family: Any, name: str, *args: Array) -> Array:
    if (formula := formula_for(family, name)) is not None:
        return formula(*args)
    if name not in ("logcdf", "logsf") or not is_generic(family, name):
        return getattr(type(family), f"_{name}")(family, *args)
    near, far = ("cdf", "sf") if name == "logcdf" else ("sf", "cdf")
    p = _standard_form(family, near, *args)
    if not isinstance(family, rv_continuous):
        return np.log(p)
    return np.where(p > 0.5, np.log1p(-_standard_form(family, far, *args)), np.log(p))


@functools.cache
def _with_formulas(original: Any) -> Any:
    """Copy a distribution, so that its own code calls the forms that have been defined for it."""
    family = copy.copy(original)
    for name in (*OUTSIDE, "ppf", "isf"):
        setattr(family, f"_{name}", functools.partial(_standard_form, family, name))
    family._get_support = formula_for(original, "get_support") or original._get_support
    return family
