"""Rules that hand some calls to another rule.

A `composite` could make the same choice, but it would then take an engine to find any pullback.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from .._registry import register
from .._rule import Bound, Rule
from .._types import Function

F = TypeVar("F", bound=Function)
Detour = Callable[[Rule, tuple[Any, ...], dict[str, Any]], Bound | None]


class _DetouredRule(Rule):
    def __init__(self, function: Function, body: Function, detour: Detour) -> None:
        super().__init__(function, body)
        self._detour = detour

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        bound = super()._bind(args, kwargs)
        return (self._detour(*bound) if bound[0] is self else None) or bound


def rrule_with_detour(f: Function, detour: Detour) -> Callable[[F], F]:
    """Like `rrule`, but ``detour(rule, args, kwargs)`` may give another rule for a bound call."""

    def define(body: F) -> F:
        register(_DetouredRule(f, body, detour))
        return body

    return define
