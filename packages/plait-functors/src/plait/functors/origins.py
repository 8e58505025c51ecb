"""Whose code a module is: plait's, a library's, or the user's.

A search for the user's values or lines passes over everyone else's code, and asks here which that
is. Each question takes the name of a module.
"""

import functools
import os
import sys
import warnings
from pathlib import PurePath
from types import FrameType, FunctionType

__all__ = [
    "home_of",
    "is_array_code",
    "is_installed",
    "is_large_library",
    "is_library",
    "is_plaits",
    "is_standard",
    "is_users",
    "module_of",
    "package_of",
    "warn_user",
]

# sysconfig may spell the first by another path, as with Homebrew. The second is for Windows.
_STANDARD_LIBRARY = os.path.dirname(functools.__file__), os.path.join(sys.base_prefix, "DLLs")
_ARRAY_LIBRARIES = frozenset({"numpy", "scipy", "cupy", "cupyx"})
_LARGE_LIBRARIES = frozenset(
    {"matplotlib", "mpl_toolkits", "plotly", "seaborn", "PIL"}  # They draw.
    | {"mlflow", "tensorboard", "wandb"}  # They log.
    | {"jax", "sklearn", "sympy", "torch"}  # They compute on values of their own.
)
_OTHER_LIBRARIES = frozenset({"numba", "opt_einsum", "pandas"}) | _LARGE_LIBRARIES


def module_of(frame: FrameType) -> str:
    """Name the module whose code a frame is running.

    >>> module_of(sys._getframe()) == __name__
    True
    """
    return str(frame.f_globals.get("__name__"))


def home_of(f: FunctionType) -> str:
    """Name the module whose globals a function reads. A doctest only borrows a name, and has none.

    >>> home_of(functools.wraps), home_of(lambda: None)
    ('functools', '')
    """
    name = f.__globals__.get("__name__", "")
    return name if getattr(sys.modules.get(name), "__dict__", None) is f.__globals__ else ""


def package_of(module: str | None) -> str:
    """Name the top package of a module.

    >>> package_of("numpy.linalg")
    'numpy'
    """
    return str(module).partition(".")[0]


@functools.lru_cache(maxsize=4096)
def is_plaits(module: str | None) -> bool:
    """Tell whether a module is part of plait.

    >>> is_plaits("plait.nn"), is_plaits("plaiting")
    (True, False)
    """
    return package_of(module) == "plait"


def is_standard(module: str | None) -> bool:
    """Tell whether a module is of Python's own library, and not a user's file of the same name.

    >>> is_standard("os.path"), is_standard("__main__")
    (True, False)
    """
    package = package_of(module)
    if package == "__main__" or package not in sys.stdlib_module_names:
        return False
    path = getattr(sys.modules.get(package), "__file__", _STANDARD_LIBRARY[0])
    return str(path).startswith(_STANDARD_LIBRARY)


@functools.lru_cache(maxsize=4096)
def is_library(module: str | None) -> bool:
    """Tell whether a module is of a library that is known to keep no user's values in globals.

    >>> is_library("scipy.stats"), is_library("json"), is_library("plait.nn")
    (True, True, False)
    """
    package = package_of(module)
    return package in _ARRAY_LIBRARIES or package in _OTHER_LIBRARIES or is_standard(module)


def is_large_library(module: str | None) -> bool:
    """Tell whether a module is of a library in which one call may run thousands of functions.

    >>> is_large_library("matplotlib.pyplot"), is_large_library("scipy.stats")
    (True, False)
    """
    return package_of(module) in _LARGE_LIBRARIES


@functools.lru_cache(maxsize=4096)
def is_users(module: str | None) -> bool:
    """Tell whether a module is not plait's, such a library's, or that of the test runner.

    A library that plait does not know counts as the user's, since its globals may hold anything.

    >>> is_users("__main__"), is_users("numpyro"), is_users("numpy")
    (True, True, False)
    """
    return not (is_plaits(module) or is_library(module) or package_of(module) == "_pytest")


@functools.lru_cache(maxsize=4096)
def is_array_code(module: str | None) -> bool:
    """Tell whether a module is plait's or an array library's, and so handles arrays as memory.

    >>> is_array_code("scipy.linalg"), is_array_code("plait.rules"), is_array_code("copy")
    (True, True, False)
    """
    return is_plaits(module) or package_of(module) in _ARRAY_LIBRARIES


def is_installed(module: str) -> bool:
    """Tell whether a module is one that the user does not edit, even if plait does not know it.

    >>> is_installed("json"), is_installed("__main__")
    (True, False)
    """
    if package_of(module) == "__main__":
        return False
    file = PurePath(getattr(sys.modules.get(module), "__file__", None) or "")
    is_in_site = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return is_in_site or is_plaits(module) or is_standard(module)


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Give a warning that points to the innermost running line outside plait.

    >>> with warnings.catch_warnings(record=True, action="always") as given:
    ...     warn_user("The gradient is zero.")
    >>> given[0].message
    UserWarning('The gradient is zero.')
    """
    frame, level = sys._getframe(), 1
    while frame.f_back and is_plaits(module_of(frame)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
