"""Code that was loaded from a ``.pyc`` file.

Those files outlive an update of Python within one minor version, and the newer compiler may give
other bytecode for the same source.
"""

import os
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from plait.functors.parts import nested_code

from ._bytecode import behaviour_of


def recompiled(code: CodeType, module: dict[str, Any]) -> CodeType | None:
    """What this Python makes of the source of some code, if a ``.pyc`` file vouches for it."""
    spec: Any = module.get("__spec__")
    loader = getattr(spec, "loader", None)
    if type(loader) is not SourceFileLoader or not _is_newer(spec.cached, loader.path):
        return None
    try:
        stored = loader.get_code(loader.name)
        fresh = loader.source_to_code(loader.get_data(loader.path), loader.path)
    except (OSError, SyntaxError):
        return None
    olds, news = _namesakes(code, stored), _namesakes(code, fresh)
    if len(olds) != len(news):
        return None
    pairs = zip(olds, news, strict=True)
    return next((new for old, new in pairs if behaviour_of(old) == behaviour_of(code)), None)


def _is_newer(pyc: str | None, source: str) -> bool:
    """Python's own check misses an edit in the same second that keeps the size of the file."""
    try:
        written, edited = os.stat(pyc or ""), os.stat(source)
    except OSError:
        return False
    return written.st_mtime_ns > max(edited.st_mtime_ns, edited.st_ctime_ns)


def _namesakes(code: CodeType, whole: Any) -> list[CodeType]:
    place = code.co_qualname, code.co_firstlineno
    return [part for part in nested_code(whole) if (part.co_qualname, part.co_firstlineno) == place]
