"""Refusing an active value to code that cannot be followed."""

from collections.abc import Iterable
from types import FunctionType
from typing import Any

from plait.rules import GradientError, NoRuleError
from plait.rules.engine import name_of, user_line

from .._record._reach import involves_active
from ._modules import advice_for


def check_constant(f: Any, values: Iterable[Any]) -> None:
    """Raise if compiled code with no rule is about to get an active value."""
    if involves_active(values):
        raise refusal(f)


def refusal(f: Any) -> GradientError:
    """The error for a call that has been given one."""
    if type(f) is FunctionType and (advice := advice_for(f)):
        return NoRuleError(
            f"{name_of(f)} is given a value that needs a gradient, at {user_line()}. {advice}"
        )
    return NoRuleError.for_function(f)
