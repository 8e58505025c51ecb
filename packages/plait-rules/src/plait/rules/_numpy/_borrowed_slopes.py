"""Keeping NumPy's own result, for functions whose derivative is that of a simpler formula."""

from typing import Any

import numpy as np

from .._define import rrule
from .._primitive import primitive
from .._stop_gradient import stop_gradient
from .._types import Array, Function, Pullback


def evaluate(f: Function, *args: Any, **kwargs: Any) -> Any:
    """Call ``f`` on constants. It checks the arguments, and warns, as it does with no gradient."""
    args, kwargs = stop_gradient((args, kwargs))
    return f(*args, **kwargs)


@primitive
def with_derivatives_of(formula: Array, value: Array) -> Array:
    """Give ``value``, which varies as ``formula`` does: the two differ only by a constant."""
    return value.copy(order="K")


@rrule(with_derivatives_of)
def with_derivatives_of_rule(formula: Array, value: Array) -> tuple[Array, Pullback]:
    shape = np.shape(formula) if np.size(formula) == value.size else value.shape
    return with_derivatives_of(formula, value), lambda dy: (np.reshape(dy, shape), None)


@primitive
def with_derivatives_at(exact: Array, where: Array, formula: Array) -> Array:
    """Give ``exact``, with the derivatives of a formula for the elements ``exact[where]``."""
    return np.copy(exact)


@rrule(with_derivatives_at)
def with_derivatives_at_rule(exact: Array, where: Array, formula: Array) -> tuple[Array, Pullback]:
    return with_derivatives_at(exact, where, formula), lambda dy: (None, None, dy[where])
