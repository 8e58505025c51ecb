"""Finding a private name, which differs from one version of a library to the next."""

import importlib
import inspect
import operator
import sys
from collections.abc import Iterable
from typing import Any


def find(owner: Any, *paths: str, library: str = "scipy") -> Any:
    """Give what is at the first of some paths that this version of the library has."""
    for path in paths:
        try:
            return operator.attrgetter(path)(owner)
        except AttributeError:
            continue
    raise ImportError(
        f"plait's rules for {library} need its {paths[0]}, which version "
        f"{sys.modules[library].__version__} lacks. Upgrade plait, or install an earlier {library}."
    )


def routine(module: str, name: str, parameters: Iterable[str]) -> Any:
    """Give a private routine if it exists and takes these parameters, and None if not.

    With no rule for it, an engine that reaches the routine refuses the call that the user made.

    >>> routine("math", "fabs", ["x"]), routine("math", "fabs", ["x", "y"])
    (<built-in function fabs>, None)
    """
    try:
        found = getattr(importlib.import_module(module), name)
        return found if [*inspect.signature(found).parameters] == [*parameters] else None
    except (ImportError, AttributeError, ValueError):
        return None
