"""Showing a compiler plain NumPy, where engines run a kernel or a check that it cannot read."""

from collections.abc import Callable
from typing import Any, TypeVar

from ._context import in_machine_code
from ._registry import register
from ._rule import Bound, Composite, Rule
from ._types import Function

F = TypeVar("F", bound=Function)


class _Fused(Composite):
    """A composite to a compiler. Each call that an engine binds goes to a rule instead."""

    def __init__(self, rule: Rule, simpler: Function) -> None:
        direct = rule.body

        def body(*args: Any, **kwargs: Any) -> Any:
            return simpler(*args, **kwargs) if in_machine_code() else direct(*args, **kwargs)

        super().__init__(rule.function, body)
        self._rule, self._signature, self.is_builtin = rule, rule._signature, rule.is_builtin
        self.direct_counts = rule.direct_counts  # With these an engine skips `bind`.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._rule(*args, **kwargs)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound:
        return self._rule.bind(args, kwargs)


def fused_rrule(f: Function, simpler: Function) -> Callable[[F], F]:
    """Like `rrule`, for a shortcut of ``simpler``, which a compiler takes in place of ``f``.

    >>> from plait import rules
    >>> double = rules.primitive(lambda x: x + x)
    >>> @fused_rrule(double, lambda x: 2 * x)
    ... def double_rule(x):
    ...     return double(x), lambda dy: (double(dy),)
    """

    def define(body: F) -> F:
        register(_Fused(Rule(f, body), simpler))
        return body

    return define
