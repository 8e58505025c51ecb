"""Patterns that match the first components of a dotted name, with ``*`` for any one."""

import re
from collections.abc import Iterable


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Make a regular expression, with a group for each ``*``. An empty pattern matches all."""
    if not pattern:
        return re.compile("")
    parts = ["([^.]+)" if part == "*" else re.escape(part) for part in pattern.split(".")]
    return re.compile(r"\.".join(parts) + r"(?:\.|$)")


def select(
    option: str, patterns: Iterable[str], names: Iterable[str], faults: list[str]
) -> dict[str, str]:
    """Map each name that a pattern matches to the most specific such pattern."""
    chosen = {}
    patterns = [patterns] if isinstance(patterns, str) else patterns
    for pattern in sorted(
        patterns, key=lambda each: (bool(each), each.count("."), -each.count("*"))
    ):
        matched = list(filter(compile_pattern(pattern).match, names))
        if not matched:
            faults.append(f"unused: the pattern {pattern!r} in {option} matches nothing")
        chosen.update(dict.fromkeys(matched, pattern))
    return chosen


def rename(key: str, pattern: str, replacement: str) -> str:
    """Replace the start of a key, filling each ``*`` with what the pattern's own matched."""
    match = compile_pattern(pattern).match(key)
    assert match is not None
    stars = iter(match.groups())
    parts = [next(stars, "*") if part == "*" else part for part in replacement.split(".")]
    return ".".join(filter(None, [*parts, key[match.end() :]]))
