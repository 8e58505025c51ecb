"""Refusing an active value to code that cannot be followed."""

import contextlib
import pkgutil
import sys
import traceback
from collections.abc import Iterable
from typing import Any

from plait.functors.origins import is_library, is_users, module_of
from plait.rules import GradientError, NoRuleError
from plait.rules.engine import name_of, user_line

from .._record._reach import involves_active
from ._modules import advice_for


def check_constant(f: Any, values: Iterable[Any]) -> None:
    """Raise if compiled code with no rule is about to get an active value."""
    if involves_active(values):
        raise refusal(f)


def refusal(f: Any) -> GradientError:
    """The error for a call that has been given one. It names the function that the user called."""
    called = _entry_to_library() or f
    for culprit in (called, f):
        if advice := advice_for(str(getattr(culprit, "__module__", ""))):
            return NoRuleError(
                f"{name_of(culprit)} is given a value that needs a gradient, at {user_line()}. "
                + advice
            )
    error = NoRuleError.for_function(called)
    (message,) = error.args
    if called is not f:
        message += f" Cached followed its Python code as far as {name_of(f)}."
    error.args = (message,)  # A second error would make the first look like a hidden one.
    return error


def _entry_to_library() -> Any:
    """The outermost function of a library that is running for the user's line, if there is one."""
    entry = None
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = module_of(frame)
        if is_users(module):
            break
        if is_library(module):
            with contextlib.suppress(ValueError, AttributeError):  # A wrapper has no name to find.
                entry = pkgutil.resolve_name(f"{module}:{frame.f_code.co_qualname}")
    return entry if callable(entry) else None
