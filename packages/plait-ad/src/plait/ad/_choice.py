"""Which engine a call uses."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from plait.devices.extend import loading_lock
from plait.rules import within_gradient
from plait.rules.engine import inspection

from ._backend import Adapted, Backend, Function
from ._running import current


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


def resolve_backend(backend: Any) -> Backend:
    """Give the engine that a ``backend=`` argument stands for: an object, a name or None.

    >>> resolve_backend("tracker")
    Tracker()
    """
    if backend is None:
        backend = chosen_engine()
    elif isinstance(backend, str):
        backend = _load(backend)
    if isinstance(backend, Backend):
        return backend
    if isinstance(backend, type) or not callable(getattr(backend, "vjp", None)):
        raise TypeError(
            "A backend is an object with a vjp method, such as Tracker(), or the name of an "
            f"installed one, and got {backend!r}."
        )
    return Adapted(backend)


def for_each_engine(make: Callable[[Backend], Function], backend: Any) -> Function:
    """Give a function that calls what ``make`` gives for the engine in charge of that call."""
    last: tuple[Any, Any] = None, None  # An engine's function may remember what it has compiled.

    def evaluate(*args: Any, **kwargs: Any) -> Any:
        nonlocal last
        engine, (earlier, function) = chosen_engine() if backend is None else backend, last
        if engine is not earlier:
            function = make(resolve_backend(engine))
            last = engine, function
        return function(*args, **kwargs)

    return evaluate


def sped_up(engine: Backend, plain: Function, meaning: Any) -> Function:
    """Give what `Backend.compiled` gives, but ``plain`` wherever an engine must follow it."""
    compiled = engine.compiled(plain, meaning)

    def evaluate(*args: Any, **kwargs: Any) -> Any:
        return (plain if within_gradient() else compiled)(*args, **kwargs)

    return evaluate


@inspection
def chosen_engine() -> Any:
    """The engine of the enclosing gradient call or `using` block, or else the default."""
    return current.get() or _default()


@functools.cache
def has_an_engine() -> bool:
    return bool({"cached", "tracker"} & _entry_points().keys())


@functools.cache
def _default() -> Any:
    installed = _entry_points()
    if "cached" in installed:
        return _load("cached").backed_by("tracker") if "tracker" in installed else _load("cached")
    if "tracker" in installed:
        return _load("tracker")
    raise ImportError(
        "No AD engine is installed. Install the package plait-cached or plait-tracker, or pass "
        "backend=ad.FiniteDiff()."
    )


def _entry_points() -> dict[str, Any]:
    with loading_lock:
        from importlib.metadata import entry_points  # Slow to import, and often not needed.

    return {point.name: point for point in entry_points(group="plait.backends")}


@functools.cache  # Reading every package's entry points takes longer than a small gradient.
def _load(name: str) -> Any:
    """Import one engine only, so that another that is slow to import, or broken, costs nothing."""
    points = _entry_points()
    if name not in points:
        raise ValueError(
            f"No backend named {name!r} is installed. Choose from {sorted(points)}, or install "
            "the package that provides it."
        )
    try:
        with loading_lock:
            return points[name].load()()
    except Exception as error:
        raise ImportError(
            f"The backend plug-in {name!r} ({points[name].value}) failed to load: "
            f"{type(error).__name__}: {error}. Repair or uninstall its package."
        ) from error
