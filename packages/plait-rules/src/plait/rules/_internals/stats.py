"""The private parts of `scipy.stats`.

The standard forms of a distribution, such as ``_pdf`` and ``_get_support``, are not here: SciPy
documents them, for subclasses.
"""

import importlib
from types import FunctionType, SimpleNamespace
from typing import Any

from .._types import Function
from .lookup import find

_IN_STATS = {
    "yeojohnson": ["_morestats._yeojohnson_transform"],
    "power_divergence": ["_stats_py._power_divergence", "power_divergence"],
    "levy_stable.pdf": ["levy_stable.__class__._pdf"],
    "levy_stable.cdf": ["levy_stable.__class__._cdf"],
}


def inside_of(name: str) -> Any:
    """Give the function that does the work of one of `scipy.stats`."""
    return find(importlib.import_module("scipy.stats"), *_IN_STATS[name])


def support_test(distribution: Any, *, with_ends: bool) -> Any:
    """Give the function of a point and the shapes that tells whether it is in the support."""
    return find(distribution, "_support_mask" if with_ends else "_open_support_mask")


def with_followed_calls(f: FunctionType, callee: Function) -> Function | None:
    """Give a stand-in for a method that SciPy wrote with ``exec``, or None for any other function.

    The method only passes its arguments on, to ``g``. The stand-in passes them to ``callee(g)``.

    >>> with_followed_calls(lambda: 0, lambda g: g) is None
    True
    """
    if f.__code__.co_name != "_parse_args_rvs":
        return None
    return lambda family, /, *args, **kwargs: f(
        SimpleNamespace(_argcheck_rvs=callee(find(family, "_argcheck_rvs"))), *args, **kwargs
    )
