"""Standard forms, such as ``_logpdf``: those for location 0 and scale 1, inside the support.

A standard form is SciPy's own, unless `define` has given one with better derivatives.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rv_continuous, rv_discrete

from ..._define import composite
from ..._inspection import inspection
from ..._internals.stats import support_test
from ..._types import Array, Function

# The value of each method below the support, and above it.
OUTSIDE = {
    **dict.fromkeys(["pdf", "pmf"], (0.0, 0.0)),
    **dict.fromkeys(["logpdf", "logpmf"], (-np.inf, -np.inf)),
    "cdf": (0.0, 1.0),
    "logcdf": (-np.inf, 0.0),
    "sf": (1.0, 0.0),
    "logsf": (0.0, -np.inf),
}
DENSITIES = ("pdf", "pmf", "logpdf", "logpmf")

_formulas: dict[type, dict[str, Function]] = {}


def define(original: Any, **formulas: Function) -> None:
    """Replace standard forms with functions of the point and the shapes.

    They also serve SciPy's own calls of those forms, as in ``fit``.
    """
    cls = type(original)
    for name in ("pdf", "pmf"):
        if f"log{name}" in formulas:
            formulas.setdefault(name, exp_of(formulas[f"log{name}"]))
    _formulas.setdefault(cls, {}).update(formulas)
    for name, formula in formulas.items():
        if (method := vars(cls).get(f"_{name}")) is not None:
            composite(method)(_as_method(formula))


def exp_of(formula: Function) -> Function:
    return lambda *args: np.exp(formula(*args))


def _as_method(formula: Function) -> Function:
    return lambda _, /, *args: formula(*args)


@inspection
def formula_for(original: Any, name: str) -> Function | None:
    """Give what `define` was given for a form, if anything."""
    return _formulas.get(type(original), {}).get(name)


def base_of(original: Any) -> type:
    base: type = rv_continuous if isinstance(original, rv_continuous) else rv_discrete
    return base


@inspection
def is_generic(original: Any, name: str) -> bool:
    """Tell a form that a distribution leaves to its base class."""
    return getattr(type(original), f"_{name}") is getattr(base_of(original), f"_{name}")


def is_inside(original: Any, name: str, z: Array, shapes: Sequence[Array]) -> Array:
    """Tell the points at which a method uses its standard form, if the shapes are valid."""
    if name not in OUTSIDE:
        return (z > 0) & (z < 1)
    if isinstance(original, rv_continuous):
        return support_test(original, with_ends=name in DENSITIES)(z, *shapes)
    low, high = original._get_support(*shapes)
    if name in DENSITIES:
        return (z >= low) & (z <= high) & (z == np.floor(z))
    return (z >= low) & (z < high) & np.isfinite(z)


def outside_value(original: Any, name: str, z: Array, shapes: Sequence[Array]) -> Array:
    """Give a method's value at the other points."""
    below, above = OUTSIDE.get(name, (np.nan, np.nan))
    if name in DENSITIES or name not in OUTSIDE:
        return below
    return np.where(z >= original._get_support(*shapes)[1], above, below)
