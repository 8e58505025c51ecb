"""Giving a solver's result a derivative, or an error in place of one. Both wait to be needed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from plait import rules
from plait.rules.engine import is_active

from ._engine import Constant, is_needed, needed, private, pull
from ._types import Array, Function, Pullback
from ._vectors import flat


class Result(Constant):
    """A value, with a formula that has its derivative, and what must be done before that runs."""

    def __init__(self, value: Any, formula: Function, prepare: Callable[[], None]) -> None:
        self.value, self.formula, self.prepare = value, formula, prepare


@rules.primitive
def attached(result: Result, *args: Any) -> Any:
    """The value of a result, with the derivative of ``result.formula(*args)``."""
    return private(result.value)


@rules.rrule(attached)
def _attached_rule(result: Result, *args: Any) -> tuple[Any, Pullback]:
    def pullback(dy: Array) -> tuple[Any, ...]:
        if not is_needed(dy):
            return (None,) * (1 + len(args))
        result.prepare()
        return None, *needed(pull(result.formula, args, flat(dy)))

    return attached(result, *args), pullback


class Refusal(Constant):
    """The error for a gradient that needs some elements of a value.

    Args:
        may_be_scratch: A cotangent of zero means that the value was overwritten. Otherwise a zero
            with a derivative of its own, as in the Hessian at a perfect fit, needs the value too.
    """

    def __init__(self, error: Callable[[], Exception], where: Any, may_be_scratch: bool) -> None:
        self.error, self.where, self.may_be_scratch = error, where, may_be_scratch


@rules.primitive
def refused(refusal: Refusal, value: Any, *leaves: Any) -> Any:
    """A value that depends on the leaves in some way that is not known."""
    return private(value)


@rules.rrule(refused)
def _refused_rule(refusal: Refusal, value: Any, *leaves: Any) -> tuple[Any, Pullback]:
    def pullback(dy: Array) -> tuple[Any, ...]:
        if np.any(refusal.where & (dy != 0)) or (is_active(dy) and not refusal.may_be_scratch):
            raise refusal.error()
        return None, None if np.all(refusal.where) else dy, *[None for _ in leaves]

    return refused(refusal, value, *leaves), pullback
