"""Room to recurse, for the stages that walk a syntax tree.

A sum of n terms is a tree n levels deep, and so is a chain of n calls or ``elif`` clauses. Python
compiles thousands of levels, which is more than its recursion limit lets Python code walk.
"""

import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_MOST_FRAMES = 200_000
_STACK_BYTES = 255 << 20  # Pages that are never touched cost nothing.

_lock = threading.Lock()  # The limit, and the size of a new stack, belong to the whole process.
_is_walking = contextvars.ContextVar("is_walking", default=False)


def with_room(walk: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a function that has no side effects start again, on a large stack, if it runs out.

    Only the outermost such function starts again. It does so in another thread, so its caller must
    hold no lock that it takes.
    """

    @functools.wraps(walk)
    def attempt(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if _is_walking.get():
            return walk(*args, **kwargs)
        context = contextvars.copy_context()
        context.run(_is_walking.set, True)
        with contextlib.suppress(RecursionError):
            return context.run(walk, *args, **kwargs)
        return _on_large_stack(lambda: context.run(walk, *args, **kwargs))

    return attempt


def _on_large_stack(thunk: Callable[[], Result]) -> Result:
    with ThreadPoolExecutor(1) as pool:
        with _lock:
            usual = threading.stack_size(_STACK_BYTES)
            try:
                outcome = pool.submit(lambda: _with_high_limit(thunk))
            finally:
                threading.stack_size(usual)
        return outcome.result()


def _with_high_limit(thunk: Callable[[], Result]) -> Result:
    """The deep thread lowers the limit itself. To lower it under that thread can abort Python."""
    with _lock:
        usual = sys.getrecursionlimit()
        sys.setrecursionlimit(max(usual, _MOST_FRAMES))
        try:
            return thunk()
        finally:
            sys.setrecursionlimit(usual)


def _replace_lock() -> None:
    """The thread that held it is not in the child of a fork."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_lock)
