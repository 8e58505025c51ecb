"""Which engine a call uses."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from plait.rules.engine import differentiating

if TYPE_CHECKING:
    from ._backend import Backend

current: ContextVar[Any] = ContextVar("backend", default=None)
_installed: list["Backend"] = []


@contextmanager
def using(backend: Any) -> Iterator[None]:
    """Make an engine the default inside the block, in this thread or task.

    >>> from plait import ad
    >>> with using(ad.FiniteDiff()):
    ...     round(ad.grad(lambda x: x**3)(2.0), 6)
    12.0
    """
    token = current.set(resolve_backend(backend))
    try:
        yield
    finally:
        current.reset(token)


class running(differentiating):
    """A block in which an engine differentiates, and is the default for nested calls."""

    __slots__ = ("_backend", "_previous")

    def __init__(self, backend: "Backend", claim: Any = None) -> None:
        self._backend, self._claim = backend, claim

    def __enter__(self) -> None:
        self._previous = current.set(self._backend)
        differentiating.__enter__(self)

    def __exit__(self, kind: object = None, *_: object) -> None:
        current.reset(self._previous)
        differentiating.__exit__(self, kind)


def resolve_backend(backend: Any) -> "Backend":
    """Give the engine that a ``backend=`` argument stands for."""
    from ._backend import Adapted, Backend  # That module needs this one's `running`.

    if backend is None:
        backend = current.get() or _default()
    elif isinstance(backend, str):
        backend = _load(backend)
    if isinstance(backend, Backend):
        return backend
    if isinstance(backend, type) or not callable(getattr(backend, "vjp", None)):
        raise TypeError(
            f"A backend is an object with a vjp method, such as Tracker(), or the name of an "
            f"installed one, and got {backend!r}."
        )
    return Adapted(backend)


def _default() -> "Backend":
    if not _installed:
        names = [name for name in ("tracker", "cached") if name in _entry_points()]
        if not names:
            raise ImportError(
                "No AD engine is installed. Install the package plait-tracker or plait-cached, or "
                "pass backend=ad.FiniteDiff()."
            )
        _installed.append(_load(names[0]))
    return _installed[0]


def _entry_points() -> dict[str, Any]:
    from importlib.metadata import entry_points  # Slow to import, and often not needed.

    return {point.name: point for point in entry_points(group="plait.backends")}


@functools.cache  # Reading every package's entry points takes longer than a small gradient.
def _load(name: str) -> Any:
    points = _entry_points()
    if name not in points:
        raise ValueError(
            f"No backend named {name!r} is installed. Choose from {sorted(points)}, or install "
            "the package that provides it."
        )
    try:
        return points[name].load()()
    except Exception as error:
        raise ImportError(
            f"The backend plug-in {name!r} ({points[name].value}) failed to load: "
            f"{type(error).__name__}: {error}. Repair or uninstall its package."
        ) from error
