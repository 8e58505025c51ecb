"""The several ways in which SciPy takes the same argument."""

from typing import Any

import numpy as np
from scipy.optimize import Bounds


def extra(args: Any) -> tuple[Any, ...]:
    """A callback's further arguments. Anything but a tuple is a single one."""
    return args if isinstance(args, tuple) else (args,)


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
