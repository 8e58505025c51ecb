"""The private parts of `scipy.spatial`."""

import importlib
from typing import Any


def rotation_routines(name: str) -> tuple[Any, Any]:
    """Give a routine of `Rotation`'s compiled backend, and that of its portable one.

    Each is None if this version lacks it. Before SciPy 1.17, the whole class was compiled.
    """
    try:
        compiled = importlib.import_module("scipy.spatial.transform._rotation_cy")
        portable = importlib.import_module("scipy.spatial.transform._rotation_xp")
    except ImportError:
        return None, None
    return getattr(compiled, name, None), getattr(portable, name, None)
