"""What is true of the gradient calls that enclose the running code, in this thread or task."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from plait.devices.extend import deferred_checks

from ._errors import GradientError

T = TypeVar("T")
Claim = Callable[[Any], bool]

_claims: ContextVar[tuple[Claim | None, ...]] = ContextVar("claims", default=())
_effects: ContextVar[Callable[[Callable[[], Any]], Any] | None] = ContextVar("once", default=None)


def within_gradient() -> bool:
    """Tell whether any engine is differentiating in this thread or task.

    >>> within_gradient()
    False
    """
    return bool(_claims.get())


class differentiating(deferred_checks):
    """A block inside which `within_gradient` is true, and a device's checks are deferred.

    An engine whose active values are plain arrays passes ``claim``, which tells them from others.
    """

    __slots__ = ("_claim", "_token")

    def __init__(self, claim: Claim | None = None) -> None:
        self._claim = claim

    def __enter__(self) -> None:
        self._token = _claims.set((*_claims.get(), self._claim))
        deferred_checks.__enter__(self)

    def __exit__(self, kind: object = None, *_: object) -> None:
        _claims.reset(self._token)
        deferred_checks.__exit__(self, kind)


def level_of(x: Any) -> int:
    """The depth of the gradient call that a wrapper records for: 0 for a plain or idle value."""
    level = getattr(x, "__plait_level__", 0)
    return level if type(level) is int else 0  # A wrapper's class has the attribute too.


def is_active(x: Any) -> bool:
    """Tell whether any enclosing gradient call needs a derivative through this leaf."""
    return level_of(x) > 0 or any(claim(x) for claim in _claims.get() if claim is not None)


def once(thunk: Callable[[], T]) -> T:
    """Run a side effect, such as a random draw. ``ad.checkpoint`` replays its result.

    >>> once(lambda: 3)
    3
    """
    handler = _effects.get()
    result: T = thunk() if handler is None else handler(thunk)
    return result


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

    @contextmanager
    def replaying(self) -> Iterator[None]:
        """Give the noted results in turn, without running their thunks."""
        remaining = self._results[::-1]

        def replay(thunk: Callable[[], Any]) -> Any:
            if not remaining:
                raise GradientError(
                    "A checkpointed function called once() more often when it was run again. "
                    "Make its control flow depend on its arguments alone."
                )
            return remaining.pop()

        with _handling(replay):
            yield


@contextmanager
def _handling(handler: Callable[[Callable[[], Any]], Any] | None) -> Iterator[None]:
    token = _effects.set(handler)
    try:
        yield
    finally:
        _effects.reset(token)
