"""What is true of the gradient calls that enclose the running code, in this thread or task."""

import sys
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from plait.devices.extend import deferred_checks
from plait.functors.origins import is_plaits, module_of

from ._refusals import settle

Claim = Callable[[Any], bool]

_calls: ContextVar[tuple["differentiating", ...]] = ContextVar("calls", default=())
mapping = ContextVar("mapping", default=False)
"""Whether the running code is inside `plait.ad.vmap`, and so sees one example at a time."""


def within_gradient() -> bool:
    """Tell whether any engine is differentiating in this thread or task.

    >>> within_gradient()
    False
    """
    return bool(_calls.get())


def in_machine_code() -> bool:
    """Give False, where the compiler takes it to be True. Code may have a simpler form there.

    >>> in_machine_code()
    False
    """
    return False


def nesting() -> int:
    """How many gradient calls enclose the running code."""
    return len(_calls.get())


class differentiating(deferred_checks):
    """A block inside which `within_gradient` is true, and a device's checks are deferred.

    An engine whose active values are plain arrays passes ``claim``, which tells them from others.
    A `GradientError` is raised again when the block ends, unless the handler that caught it names
    that class or a subclass.
    """

    __slots__ = ("_claim", "_refusals", "_token")

    def __init__(self, claim: Claim | None = None) -> None:
        self._claim = claim

    def __enter__(self) -> None:
        self._refusals: list[Exception] = []
        self._token = _calls.set((*_calls.get(), self))
        deferred_checks.__enter__(self)

    def __exit__(self, kind: object = None, error: Any = None, *_: object) -> None:
        _calls.reset(self._token)
        deferred_checks.__exit__(self, kind)
        if self._refusals:
            self._settle(error)

    def _settle(self, error: BaseException | None) -> None:
        refusals, self._refusals = self._refusals, []
        if error is None or isinstance(error, Exception):
            for refusal in settle(refusals, error):
                note_refusal(refusal)  # The enclosing call's code may yet catch the error.


class tentatively:
    """A block whose work is given up if it fails, so no `GradientError` in it is raised again.

    >>> from plait.rules import GradientError
    >>> with differentiating(), tentatively():
    ...     error = GradientError("This is made, and never raised.")
    """

    __slots__ = ("_count", "_refusals")

    def __enter__(self) -> None:
        calls = _calls.get()
        self._refusals = calls[-1]._refusals if calls else []
        self._count = len(self._refusals)

    def __exit__(self, *_: object) -> None:
        del self._refusals[self._count :]


def note_refusal(error: Exception) -> None:
    """Let the innermost gradient call see, when it ends, what became of an error."""
    calls = _calls.get()
    call = calls[-1] if calls else _call_of_operands()
    if call is not None:
        call._refusals.append(error)


def _call_of_operands() -> differentiating | None:
    """Find the call that a pool thread works for, by a wrapper that plait is now working on."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if is_plaits(module_of(frame)):
            for value in list(frame.f_locals.values()):
                if hasattr(type(value), "__plait_call__"):
                    call: differentiating | None = value.__plait_call__
                    if call is not None:
                        return call
    return None


def level_of(x: Any) -> int:
    """The depth of the gradient call that a wrapper records for: 0 for a plain or idle value."""
    level = getattr(x, "__plait_level__", 0)
    return level if type(level) is int else 0  # A wrapper's class has the attribute too.


def is_active(x: Any) -> bool:
    """Tell whether any enclosing gradient call needs a derivative through this leaf."""
    return level_of(x) > 0 or any(call._claim(x) for call in _calls.get() if call._claim)
