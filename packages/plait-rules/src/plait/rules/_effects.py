"""Side effects that happen once, however often the function around them is run."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from . import native
from ._errors import GradientError

T = TypeVar("T")

_effects: ContextVar[Callable[[Callable[[], Any]], Any] | None] = ContextVar("once", default=None)


def once(thunk: Callable[[], T]) -> T:
    """Run a side effect, such as a random draw. ``ad.checkpoint`` replays its result.

    >>> once(lambda: 3)
    3
    """
    handler = _effects.get()
    result: T = thunk() if handler is None else handler(thunk)
    return result


@native.native_form(once)
def _once_in_machine_code(thunk: Callable[[], T]) -> T:
    if native.assumed(_is_journalled):
        native.decline("a checkpoint must replay a side effect")
    return thunk()


def _is_journalled() -> bool:
    return _effects.get() is not None


class Journal:
    """The results of `once` in one run of a function, to be given again in later runs."""

    def __init__(self) -> None:
        self._results: list[Any] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Note each result. An enclosing journal still sees, or supplies, every one."""
        enclosing = _effects.get()

        def record(thunk: Callable[[], Any]) -> Any:
            with _handling(None):  # An effect inside an effect is part of it.
                self._results.append(thunk() if enclosing is None else enclosing(thunk))
            return self._results[-1]

        with _handling(record):
            yield

    def replaying(self) -> AbstractContextManager[None]:
        """Give the noted results in turn, without running their thunks."""
        remaining = self._results[::-1]

        def replay(thunk: Callable[[], Any]) -> Any:
            if not remaining:
                raise GradientError(
                    "A checkpointed function called once() more often when it was run again. "
                    "Make its control flow depend on its arguments alone."
                )
            return remaining.pop()

        return _handling(replay)


@contextmanager
def _handling(handler: Callable[[Callable[[], Any]], Any] | None) -> Iterator[None]:
    token = _effects.set(handler)
    try:
        yield
    finally:
        _effects.reset(token)
