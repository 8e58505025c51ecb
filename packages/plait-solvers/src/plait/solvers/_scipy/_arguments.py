"""The several ways in which SciPy takes the same argument."""

from typing import Any

import numpy as np
from scipy.optimize import Bounds

from .._call import Given
from .._types import Array

FAILED_ELEMENT = "The status of an element that is used is not zero."


def extra(args: Any) -> tuple[Any, ...]:
    """A callback's further arguments. Anything but a tuple is a single one."""
    return args if isinstance(args, tuple) else (args,)


def args_of(given: Given) -> Any:
    """A callback's further arguments, for a solver that takes None for none."""
    return () if given.args is None else given.args


def broadcast_args(given: Given, shape: tuple[int, ...]) -> list[Array]:
    """A callback's further arguments, for a solver that has a problem for each element."""
    args = given.args if np.iterable(given.args) else (given.args,)
    return [np.broadcast_to(arg, shape) for arg in args]


def within_pairs(x: Any, bounds: Any) -> list[tuple[Any, Any, Any]]:
    """The limits on ``x`` from None, a `Bounds`, or a pair for each element, where None is open."""
    if bounds is None or isinstance(bounds, Bounds):
        return within_arrays(x, bounds)
    lower = [-np.inf if low is None else low for low, _ in bounds]
    return [(lower, x, [np.inf if high is None else high for _, high in bounds])]


def within_arrays(x: Any, bounds: Any) -> list[tuple[Any, Any, Any]]:
    """The limits on ``x`` from None, a `Bounds`, or a pair of arrays."""
    if bounds is None:
        return []
    return [(bounds.lb, x, bounds.ub) if isinstance(bounds, Bounds) else (bounds[0], x, bounds[1])]
