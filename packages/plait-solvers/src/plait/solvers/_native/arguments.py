"""What the solvers' arguments have in common."""

from typing import Any

import numpy as np

from plait.rules.native import decline

from .._types import Array
from . import HandOver


def vector(given: Any) -> Array:
    """A copy in float64, of a vector that is finite and not empty."""
    found = np.array(given)
    if found.ndim != 1 or np.iscomplexobj(found):
        decline("a solver is compiled only for real numbers and vectors")
    if len(found) == 0 or not np.all(np.isfinite(found)):
        raise HandOver
    return found.astype(np.float64)


def with_args(f: Any, args: Any) -> Any:
    """A function of its first argument alone, or None. Anything but a tuple is one argument."""
    more = args if isinstance(args, tuple) else (args,)
    return None if f is None else lambda x: f(x, *more)


def probe(count: Any, offset: Any) -> Array:
    """Numbers between 0.3 and 1 that have no simple ratios."""
    return 0.3 + 0.7 * ((0.6180339887 * (np.arange(count) + 1 + offset)) % 1)
