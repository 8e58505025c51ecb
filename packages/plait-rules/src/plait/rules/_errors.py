"""Errors that name the operation, the user's line and the way out."""

import sys
from types import FrameType
from typing import Any, Self

import numpy as np

from plait.functors.origins import is_users, module_of

from ._context import note_refusal
from ._refusals import place


class GradientError(TypeError):
    """The code does something that would lose a gradient or make it wrong."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        note_refusal(self)


class NoRuleError(GradientError):
    """A value that needs a gradient reached a function whose derivative is not known."""

    @classmethod
    def for_function(cls, f: Any) -> Self:
        """The error for the call of ``f`` that the user's code is now making."""
        return cls(
            f"{name_of(f)} has no derivative rule, and {user_line()} passes it a value that needs "
            "a gradient. Give it one with @plait.rules.rrule, or wrap the value in stop_gradient."
        )


def unserved(f: Any, reason: str, fix: str) -> NoRuleError:
    """The error for a call that the rule of ``f`` does not cover."""
    return NoRuleError(
        f"The rule for {name_of(f)} cannot serve the call at {user_line()}: {reason}. {fix}."
    )


def user_line() -> str:
    """Name the innermost running line outside plait and the libraries, as ``file.py:12``."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_users(module_of(frame)):
            return place(frame, frame.f_lineno)
        frame = frame.f_back
    return "your code"


def name_of(f: Any) -> str:
    """Name a function as its users write it."""
    if isinstance(owner := getattr(f, "__self__", None), np.ufunc):
        return f"{name_of(owner)}.{f.__name__}"
    name = str(getattr(f, "__qualname__", None) or getattr(f, "__name__", None) or repr(f))
    if isinstance(f, np.ufunc):
        homes = (m for m in ("numpy", "scipy.special") if getattr(sys.modules.get(m), name, 0) is f)
        module = next(homes, "")
    else:
        module = getattr(f, "__module__", None) or ""
    public = module.removeprefix("_").partition("._")[0]
    return name if public in ("", "_main__", "builtins") else f"{public}.{name}"
