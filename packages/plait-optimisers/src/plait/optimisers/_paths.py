"""Choosing parameters by path."""

import difflib
from collections.abc import Hashable, Sequence
from typing import TypeAlias

Path: TypeAlias = str | int | tuple[Hashable, ...]


def components(path: Path) -> list[str]:
    dotted = ".".join(map(str, path)) if isinstance(path, tuple) else str(path)
    return dotted.split(".") if dotted else []


def select(path: Path | None, names: Sequence[Sequence[str]]) -> list[int]:
    """List the parameters at or below a path. ``names`` has every dotted path to each of them."""
    pattern = [] if path is None else components(path)
    found = [
        index
        for index, aliases in enumerate(names)
        if any(_matches(pattern, components(alias)) for alias in aliases)
    ]
    if pattern and not found:
        dotted, known = ".".join(pattern), [aliases[0] for aliases in names]
        raise ValueError(
            f"The path {dotted!r} matches no parameter. A path starts at the root and matches "
            f"whole components; * stands for any one, and ** for any number, as in '**.bias'. "
            f"The nearest parameters are {difflib.get_close_matches(dotted, known, cutoff=0)}."
        )
    return found


def _matches(pattern: list[str], parts: list[str]) -> bool:
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(pattern[1:], parts[start:]) for start in range(len(parts) + 1))
    return bool(parts) and pattern[0] in ("*", parts[0]) and _matches(pattern[1:], parts[1:])
