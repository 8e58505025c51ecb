"""All that plait knows of the private parts of SciPy. It uses none of NumPy's but in plait-jit.

What is looked up is checked as it is found. What is only recognised by its name is checked by the
tests. The standard forms of a distribution, such as ``_pdf`` and ``_get_support``, are not here:
SciPy documents them, for subclasses.
"""

import importlib
import operator
import re
import sys
from types import FunctionType, SimpleNamespace
from typing import Any

from ._types import Function

SOLVERS = re.compile(
    r"scipy\.(optimize|odr|_lib\._elementwise_iterative_method"
    r"|integrate\._(ivp|bvp|ode|odepack_py|quadpack_py|quad_vec|tanhsinh|cubature)"
    r"|sparse\.linalg\._(isolve|eigen))[.:]"
)
"""Matches ``module:name`` for the solvers and their parts."""
FORMULAS = re.compile(r"\._constraints:|\._numdiff:|:(rosen|approx_fprime|OdeSolution)|DenseOutput")
"""Matches what stands among the solvers, and only evaluates a formula or holds some settings."""

_IN_STATS = {
    "yeojohnson": ["_morestats._yeojohnson_transform"],
    "power_divergence": ["_stats_py._power_divergence", "power_divergence"],
    "levy_stable.pdf": ["levy_stable.__class__._pdf"],
    "levy_stable.cdf": ["levy_stable.__class__._cdf"],
}


def inside_of(name: str) -> Any:
    """Give the function that does the work of one of `scipy.stats`."""
    return _find(importlib.import_module("scipy.stats"), *_IN_STATS[name])


def support_test(distribution: Any, *, with_ends: bool) -> Any:
    """Give the function of a point and the shapes that tells whether it is in the support."""
    return _find(distribution, "_support_mask" if with_ends else "_open_support_mask")


def holds_coefficients(attribute: str) -> bool:
    """Tell whether SciPy's splines keep their coefficients in the attribute of some name.

    >>> holds_coefficients("c"), holds_coefficients("axis")
    (True, False)
    """
    return attribute in ("c", "_c", "_delegate_to")


def with_followed_calls(f: FunctionType, callee: Function) -> Function | None:
    """Give a stand-in for a method that SciPy wrote with ``exec``, or None for any other function.

    The method only passes its arguments on, to ``g``. The stand-in passes them to ``callee(g)``.

    >>> with_followed_calls(lambda: 0, lambda g: g) is None
    True
    """
    if f.__code__.co_name != "_parse_args_rvs":
        return None
    return lambda family, /, *args, **kwargs: f(
        SimpleNamespace(_argcheck_rvs=callee(_find(family, "_argcheck_rvs"))), *args, **kwargs
    )


def _find(owner: Any, *paths: str) -> Any:
    """Give what is at the first of some paths that this version of SciPy has."""
    for path in paths:
        try:
            return operator.attrgetter(path)(owner)
        except AttributeError:
            continue
    raise ImportError(
        f"plait's rules for scipy.stats need its {paths[0]}, which SciPy "
        f"{sys.modules['scipy'].__version__} lacks. Upgrade plait, or install an earlier SciPy."
    )
