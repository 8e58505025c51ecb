"""Whose code a frame is running."""

import sys
from pathlib import Path
from types import FrameType

_LIBRARIES = {"plait", "numpy", "scipy", "cupy", "opt_einsum", "pandas", *sys.stdlib_module_names}


def package_of(frame: FrameType) -> str:
    """The name of the top package of a frame's module."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_users(frame: FrameType) -> bool:
    """Tell whether a frame is outside plait, the array libraries and the standard library."""
    return package_of(frame) not in _LIBRARIES


def place(frame: FrameType, line: int | None) -> str:
    """Name a line of a frame's file, as ``file.py:12``."""
    return f"{Path(frame.f_code.co_filename).name}:{line}"
