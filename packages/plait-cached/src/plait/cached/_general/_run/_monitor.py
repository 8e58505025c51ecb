"""Monitoring the Python code that compiled code calls for itself, and so runs underived.

A heap calls ``__lt__``, and a list's ``repr`` calls its items'. That is harmless, unless such a
method computes a number from an active value, and keeps it. So whatever it returns or stores is
marked as lost, and it is an error only if the gradient turns out to need it.
"""

import sys
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

from numpy import ndarray

from plait import functors
from plait.functors.origins import is_users, module_of
from plait.rules import GradientError
from plait.rules.engine import Totals, user_line

from .._derive._code import is_derived
from .._record._reach import reaches_active
from .._record._tape import IDLE, Tape, state
from .._record._values import INERT, NUMERIC, is_inexact, is_masked, is_on_device

Function = Callable[..., Any]

_SIMPLE = INERT | NUMERIC


def monitored(f: Function) -> Function:
    """Make the stand-in for a function that may call the special methods of what it is given."""

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if not kwargs and _SIMPLE.issuperset(map(type, args)):
            return f(*args)
        return call_monitored(f, *args, **kwargs)

    return stand_in


def has_finaliser(x: Any) -> bool:
    """Tell whether NumPy runs Python code for each view or result that it makes from a value."""
    has_one = isinstance(x, ndarray) and type(type(x).__array_finalize__) is FunctionType
    return has_one and not is_masked(x)  # Its finaliser only passes the mask on.


def can_monitor() -> bool:
    """Tell whether one of Python's hooks is free for a monitor, and none is running already."""
    if state.tape is IDLE:
        return False
    profile = sys.getprofile()
    return profile is None or (
        type(getattr(profile, "__self__", None)) is not _Monitor and sys.gettrace() is None
    )


def call_monitored(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function, watching for the user's code that it runs underived."""
    if not can_monitor():
        return f(*args, **kwargs)
    if any(map(is_on_device, args)) and all(type(x) in _SIMPLE or is_on_device(x) for x in args):
        return f(*args, **kwargs)  # Whatever Python code a device runs is not the user's.
    if sys.getprofile() is None:
        sys.setprofile(_Monitor(state.tape, sys._getframe(), sys.setprofile).notice)
    else:
        _install_as_tracer(sys._getframe())
    return f(*args, **kwargs)


def _install_as_tracer(installer: FrameType) -> None:
    """A profiler has the profile hook. The debugger's hook is slower, and gets the same events."""
    installer.f_trace = trace = _Monitor(state.tape, installer, sys.settrace).trace
    sys.settrace(trace)


class _Monitor:
    """A hook that takes itself off when the frame that installed it ends, in any way."""

    def __init__(self, tape: Tape, installer: FrameType, set_hook: Function) -> None:
        self._tape, self._installer, self._set_hook = tape, installer, set_hook
        self._running: dict[FrameType, tuple[list[Any], list[Any]]] = {}

    def notice(self, frame: FrameType, event: str, result: Any) -> None:
        if event == "call" and self._is_suspect(frame):
            self._enter(frame)
        elif event == "return" and frame in self._running:
            self._leave(frame, result)
        elif event == "return" and frame is self._installer:
            self._set_hook(None)
            del self._installer

    def trace(self, frame: FrameType, event: str, result: Any) -> Any:
        self.notice(frame, event, result)
        return self.trace if frame in self._running else None

    def _is_suspect(self, frame: FrameType) -> bool:
        code = frame.f_code
        if is_derived(code) or code.co_qualname.startswith("__create_fn__."):  # A dataclass's.
            return False
        # What runs under another tape is a rule's own code, but for what NumPy calls within it.
        is_watched = state.tape is self._tape or code.co_name == "__array_finalize__"
        return is_watched and is_users(module_of(frame))

    def _enter(self, frame: FrameType) -> None:
        code, given = frame.f_code, list(frame.f_locals.values())
        reader = FunctionType(code, frame.f_globals) if not code.co_freevars else None
        if reaches_active(self._tape, [reader, *given]):
            self._running[frame] = given, [*code.co_consts, *given, *_attributes_of(given)]

    def _leave(self, frame: FrameType, result: Any) -> None:
        given, before = self._running.pop(frame)
        known = set(map(id, before))
        results = functors.fleaves(result) if type(result) is tuple else [result]
        for value in (*results, *_attributes_of(given)):
            is_new = id(value) not in known and getattr(value, "base", None) is None
            if is_inexact(value) and is_new and not self._tape.is_active(value):
                _mark_lost(self._tape, value, frame.f_code.co_qualname)


def _attributes_of(objects: list[Any]) -> list[Any]:
    return [value for obj in objects for value in getattr(obj, "__dict__", {}).values()]


def _mark_lost(tape: Tape, value: Any, name: str) -> None:
    message = (
        f"Compiled code called {name} ({user_line()}), so Cached could not derive it, and the "
        "gradient needs a value that it computed. Compute that value beforehand, in your own "
        "code, or use backend=Tracker()."
    )
    while tape is not IDLE:
        tape.entries.append((_refuse_if_needed, tape.activate(value), message))
        tape = tape.outer


def _refuse_if_needed(totals: Totals, entry: tuple[Any, ...]) -> None:
    _, slot, message = entry
    if totals.pop(slot) is not None:
        raise GradientError(message)
