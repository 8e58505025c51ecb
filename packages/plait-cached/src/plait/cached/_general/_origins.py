"""Whose code a module is: a known library's, plait's, or else the user's."""

import functools
import sys
import sysconfig
from types import FunctionType

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_ARRAY_LIBRARIES = frozenset({"numpy", "scipy", "cupy", "cupyx", "numba", "opt_einsum", "pandas"})


@functools.lru_cache(maxsize=4096)
def is_library(module: str) -> bool:
    """Tell whether a module, by name, is one whose functions work on their arguments alone.

    Anyone else's may read a value that needs a gradient from a global.
    """
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        path = getattr(sys.modules.get(package), "__file__", _STANDARD_LIBRARY)
        return str(path).startswith(_STANDARD_LIBRARY)  # The user may have a file of that name.
    return package in _ARRAY_LIBRARIES


def home_of(f: FunctionType) -> str:
    """The name of a function's module. A doctest only borrows that name, and so has none."""
    name = f.__globals__.get("__name__", "")
    return name if getattr(sys.modules.get(name), "__dict__", None) is f.__globals__ else ""


@functools.lru_cache(maxsize=4096)
def is_users(module: str) -> bool:
    """Tell whether a module is neither plait's nor such a library's."""
    return not (module.startswith(("plait.", "_pytest.")) or is_library(module))
