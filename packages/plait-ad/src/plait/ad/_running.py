"""The engine that is at work in this thread or task."""

from contextvars import ContextVar
from typing import Any

from plait.rules.context import differentiating

from ._host_arrays import explain_host_array

current: ContextVar[Any] = ContextVar("backend", default=None)


class running(differentiating):
    """A block in which an engine differentiates, and is the default for nested calls.

    ``claim`` is passed to `plait.rules.context.differentiating`. Open the block in a function that
    is `plait.rules.engine.isolated`, so that Ctrl-C cannot leave it open.

    >>> from plait import ad, rules
    >>> with running(ad.FiniteDiff()):
    ...     rules.within_gradient()
    True
    """

    __slots__ = ("_backend", "_previous")

    def __init__(self, backend: Any, claim: Any = None) -> None:
        self._backend, self._claim = backend, claim

    def __enter__(self) -> None:
        self._previous = current.set(self._backend)
        differentiating.__enter__(self)

    def __exit__(self, kind: object = None, error: Any = None, *_: object) -> None:
        current.reset(self._previous)
        differentiating.__exit__(self, kind, error)
        if error is not None:
            explain_host_array(error)
