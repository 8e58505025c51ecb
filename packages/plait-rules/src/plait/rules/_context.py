"""What is true of the gradient calls that enclose the running code, in this thread or task."""

from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from plait.devices.extend import deferred_checks

Claim = Callable[[Any], bool]

_calls: ContextVar[tuple["differentiating", ...]] = ContextVar("calls", default=())


def within_gradient() -> bool:
    """Tell whether any engine is differentiating in this thread or task.

    >>> within_gradient()
    False
    """
    return bool(_calls.get())


class differentiating(deferred_checks):
    """A block inside which `within_gradient` is true, and a device's checks are deferred.

    An engine whose active values are plain arrays passes ``claim``, which tells them from others.
    A `GradientError` that a handler for any exception catches is raised again when the block ends.
    """

    __slots__ = ("_claim", "_refusal", "_token")

    def __init__(self, claim: Claim | None = None) -> None:
        self._claim = claim

    def __enter__(self) -> None:
        self._refusal: Exception | None = None
        self._token = _calls.set((*_calls.get(), self))
        deferred_checks.__enter__(self)

    def __exit__(self, kind: object = None, *_: object) -> None:
        _calls.reset(self._token)
        deferred_checks.__exit__(self, kind)
        refusal, self._refusal = self._refusal, None
        if refusal is not None and kind is None and (catcher := _careless_catcher(refusal)):
            raise type(refusal)(
                f"{refusal} A handler for any exception hid this error, in {catcher}, and its "
                "fallback would have been differentiated."
            ) from refusal


def note_refusal(error: Exception) -> None:
    """Let the innermost gradient call see, when it ends, what became of an error."""
    for call in _calls.get()[-1:]:
        if call._refusal is None or not _careless_catcher(call._refusal):
            call._refusal = error


def _careless_catcher(error: Exception) -> str | None:
    """Name the function that caught an error, unless it is plait's, or names the error's class.

    ``except Exception: return np.inf`` is written for other faults. With ``except TypeError``
    around a look-up in a cache, the fallback gives the same value.
    """
    if error.__traceback__ is None:
        return None
    frame = error.__traceback__.tb_frame  # A traceback starts at the frame that caught the error.
    code = frame.f_code
    classes = [cls.__name__ for cls in type(error).__mro__ if cls not in Exception.__mro__]
    is_named = any(name in classes for name in (*code.co_names, *code.co_consts))
    if is_named or str(frame.f_globals.get("__name__")).startswith("plait."):
        return None
    return f"{code.co_name} ({Path(code.co_filename).name}:{error.__traceback__.tb_lineno})"


def level_of(x: Any) -> int:
    """The depth of the gradient call that a wrapper records for: 0 for a plain or idle value."""
    level = getattr(x, "__plait_level__", 0)
    return level if type(level) is int else 0  # A wrapper's class has the attribute too.


def is_active(x: Any) -> bool:
    """Tell whether any enclosing gradient call needs a derivative through this leaf."""
    return level_of(x) > 0 or any(call._claim(x) for call in _calls.get() if call._claim)
