"""Structural patterns, matched with derived properties and items."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._record import _calls
from ._attributes import get_or_default
from ._items import getitem
from ._iteration import iterate
from ._operators import OPERATORS

_MATCH_THEMSELVES = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)
_ABSENT = object()


class Matcher:
    """The subject of a ``match`` statement. `describe_pattern` makes the patterns that it takes."""

    def __init__(self, subject: Any) -> None:
        self._subject = subject
        self._captured: dict[str | None, Any] = {}

    def fits(self, pattern: tuple[Any, ...]) -> bool:
        return self._fits(self._subject, pattern)

    def captured(self, name: str) -> Any:
        return self._captured[name]

    def _fits(self, value: Any, pattern: tuple[Any, ...]) -> bool:
        return bool(getattr(self, f"_{pattern[0]}")(value, *pattern[1:]))

    def _value(self, value: Any, expected: Any) -> Any:
        return OPERATORS["eq"](value, expected)

    def _singleton(self, value: Any, expected: Any) -> bool:
        return value is expected

    def _either(self, value: Any, patterns: Any) -> bool:
        return any(self._fits(value, pattern) for pattern in patterns)

    def _capture(self, value: Any, name: str | None, patterns: Any = ()) -> bool:
        self._captured[name] = value
        return not patterns or self._either(value, patterns)

    _star = _capture

    def _sequence(self, value: Any, patterns: Any) -> bool:
        if not isinstance(value, Sequence) or isinstance(value, str | bytes | bytearray):
            return False
        star = next((at for at, pattern in enumerate(patterns) if pattern[0] == "star"), None)
        spare = len(value) - len(patterns)
        if spare < -1 or (star is None and spare):
            return False
        parts = list(iterate(value))
        if star is not None:
            parts[star : star + spare + 1] = [parts[star : star + spare + 1]]
        return all(map(self._fits, parts, patterns))

    def _mapping(self, value: Any, keys: Any, patterns: Any, rest: str | None) -> bool:
        if not isinstance(value, Mapping):
            return False
        parts = [_calls.call(value.get, key, _ABSENT) for key in keys]
        if any(part is _ABSENT for part in parts) or not all(map(self._fits, parts, patterns)):
            return False
        if rest is not None:
            others = [key for key in iterate(value) if key not in keys]
            self._captured[rest] = {key: getitem(value, key) for key in others}
        return True

    def _instance(self, value: Any, cls: Any, names: tuple[str, ...], patterns: Any) -> bool:
        if not isinstance(value, cls):
            return False
        count = len(patterns) - len(names)
        fields = getattr(cls, "__match_args__", None)
        if fields is None:
            fields = [None] if issubclass(cls, _MATCH_THEMSELVES) else []
        if count > len(fields):
            raise TypeError(
                f"{cls.__name__}() accepts {len(fields)} positional sub-patterns ({count} given)"
            )
        parts = [
            get_or_default(value, n, _ABSENT) if n else value for n in (*fields[:count], *names)
        ]
        return not any(part is _ABSENT for part in parts) and all(map(self._fits, parts, patterns))
