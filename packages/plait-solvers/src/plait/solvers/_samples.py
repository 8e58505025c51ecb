"""A few of a callback's results, by which to tell later that it is still the same function."""

import functools
from numbers import Number
from typing import Any

import numpy as np

from plait import functors
from plait.rules.engine import is_active

from ._engine import Constant, private
from ._types import Array, Function
from ._vectors import flat

_NOTED = (1, 4, 32, 256)  # The first call alone may be at a point where little shows.


class Samples(Constant):
    """Some calls that a solver made, with their results."""

    def __init__(self) -> None:
        self._calls: list[tuple[tuple[Any, ...], dict[str, Any], Array]] = []

    def noting(self, callback: Function) -> Function:
        """Make a function that is the callback, and that adds to these samples."""
        count = 0

        @functools.wraps(callback)
        def noted(*args: Any, **kwargs: Any) -> Any:
            nonlocal count
            count += 1
            if count not in _NOTED:
                return callback(*args, **kwargs)
            inputs = tuple(map(private, args))
            result = callback(*args, **kwargs)
            self._calls.append((inputs, kwargs, _numbers(result)))
            return result

        return noted

    def agree_with(self, make_callback: Function) -> bool:
        """Tell whether a callback, made afresh for each call, gives the same results."""
        for args, kwargs, expected in self._calls:
            found = _numbers(make_callback()(*map(private, args), **kwargs))
            slack = 1e-6 * np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
            if not np.allclose(found, expected, rtol=0, atol=slack, equal_nan=True):
                return False
        return True

    def need_gradient(self, make_callback: Function) -> bool:
        """Tell whether such a callback gives a value that needs a gradient, in the last call."""
        for args, kwargs, _ in self._calls[-1:]:
            result = make_callback()(*[private(x) for x in args], **kwargs)
            return any(map(is_active, functors.fleaves(result)))
        return False


def _numbers(result: Any) -> Array:
    """What a callback returned, as one vector. With ``jac=True`` it has parts of two shapes."""
    leaves = functors.fleaves(result)
    parts = [flat(x) for x in leaves if isinstance(x, Number) or hasattr(x, "__array__")]
    return np.concatenate([np.zeros(0), *parts])
