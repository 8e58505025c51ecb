"""Writing to several arrays in place, without being stopped half way."""

import _signal  # type: ignore[import-not-found]  # The wrappers in `signal` cost more than a step.
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")

# Ctrl-C, timers, and the warnings with which a cluster asks a job to save itself.
_NAMES = ("SIGINT", "SIGALRM", "SIGTERM", "SIGUSR1", "SIGUSR2")
_SIGNALS = [int(getattr(signal, name)) for name in _NAMES if hasattr(signal, name)]


def uninterrupted(f: Callable[..., T], /, *args: Any) -> T:
    """Call ``f(*args)``, and make Ctrl-C wait until it has returned.

    So do the program's handlers of SIGALRM, SIGTERM, SIGUSR1 and SIGUSR2. A change in place is then
    whole or not begun, and needs no copy to go back to.

    >>> uninterrupted(max, 1, 2)
    2
    """
    if threading.get_ident() != threading.main_thread().ident:  # Only that one runs handlers.
        return f(*args)
    handlers: dict[int, Callable[..., Any]] = {}
    waiting: dict[int, FrameType | None] = {}
    is_running = True

    def hold(number: int, frame: FrameType | None) -> None:
        if is_running:
            waiting[number] = frame
        else:  # Another signal's handler raised before this one was put back.
            _signal.signal(number, handlers[number])
            handlers[number](number, frame)

    try:
        for number in _SIGNALS:
            if callable(handler := _signal.getsignal(number)):
                handlers[number] = handler
                _signal.signal(number, hold)
        return f(*args)
    finally:
        try:
            for number, handler in handlers.items():
                _signal.signal(number, handler)
        finally:
            is_running = False
            if waiting:
                _deliver([(handlers[number], number, waiting[number]) for number in waiting])


def _deliver(signals: list[tuple[Callable[..., Any], int, FrameType | None]]) -> None:
    """Run each handler, even if an earlier one raises."""
    if signals:
        (handler, number, frame), *later = signals
        try:
            handler(number, frame)
        finally:
            _deliver(later)
