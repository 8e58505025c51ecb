"""Hot operations, each with one portable implementation and faster ones for each device."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from plait import functors

from ._mixing import mixed_devices_error
from ._placement import array_device
from ._plugins import load_plugins
from ._wrappers import is_wrapper

P = ParamSpec("P")
R = TypeVar("R")
Function = TypeVar("Function", bound=Callable[..., Any])

Offers = dict[str, list[Callable[..., Any]]]  # By device, in the order in which they are tried.

_implementations: dict[str, Offers] = {}
_portable_only = ContextVar("portable_only", default=False)
_SETTINGS = frozenset({type(None), bool, int, float, str})
_ARRAYS = frozenset({np.ndarray})
_ON_THE_HOST = _SETTINGS | {np.ndarray, np.float32, np.float64}


class Kernel(Generic[P, R]):
    """A hot operation, which runs the fastest implementation that accepts its arguments.

    Attributes:
        name: What `implements` knows it by.
        portable: The implementation that serves every device, and defines the right result.
    """

    def __init__(self, name: str, portable: Callable[P, R]) -> None:
        self.name = name
        self.portable = portable
        self._offers: Offers | None = None
        functools.update_wrapper(self, portable)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        device: str | None = "cpu"
        if kwargs or not _ON_THE_HOST.issuperset(map(type, args)):
            device = self._device_of(args, kwargs)
        if device is not None and not _portable_only.get():
            for implementation in (self._offers or self._find_offers()).get(device, ()):
                result: R = implementation(*args, **kwargs) if kwargs else implementation(*args)
                if result is not NotImplemented:
                    return result
        return self.portable(*args, **kwargs)

    def _find_offers(self) -> Offers:
        load_plugins("plait.kernels")
        self._offers = _implementations.setdefault(self.name, {"cpu": []})
        return self._offers

    def _device_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        """Give None if there is a wrapper: its engine must see every operation."""
        devices: set[str | None] = set()
        _find_devices((*args, *kwargs.values()), devices)
        if None in devices:
            return None
        if len(devices) > 1:
            bound = inspect.signature(self.portable).bind(*args, **kwargs)
            raise mixed_devices_error(self.name, bound.arguments)
        return devices.pop() if devices else "cpu"


def _find_devices(values: Iterable[Any], found: set[str | None]) -> None:
    """Collect the devices of the arrays among the values, with None for a wrapper."""
    for value in values:
        cls = type(value)
        if cls in _SETTINGS:
            continue
        if cls is np.ndarray:
            found.add("cpu")
        elif cls is tuple or cls is list:
            classes = {*map(type, value)}
            if classes == _ARRAYS:
                found.add("cpu")
            elif not classes <= _SETTINGS:
                _find_devices(value, found)
        elif is_wrapper(value):
            found.add(None)
        elif functors.is_array(value):
            found.add(array_device(value))


def kernel(name: str) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """Mark the portable implementation of a hot operation, written once for NumPy and CuPy.

    >>> @kernel("double")
    ... def double(x):
    ...     return x + x
    >>> double(np.ones(2))
    array([2., 2.])
    """
    return functools.partial(Kernel, name)


def implements(name: str, *, device: str = "cpu") -> Callable[[Function], Function]:
    """Register a faster implementation of a kernel for one device.

    It takes the kernel's arguments, sees plain arrays only, and returns ``NotImplemented`` to
    decline them. The implementation registered last is tried first.

    >>> @implements("double", device="cpu")
    ... def double_vectors(x):
    ...     return 2 * x if x.ndim == 1 else NotImplemented
    """

    def register(implementation: Function) -> Function:
        load_plugins("plait.kernels")  # So that a program's own kernels go ahead of installed ones.
        offers = _implementations.setdefault(name, {"cpu": []})
        offers[device] = [implementation, *offers.get(device, ())]
        return implementation

    return register


@contextmanager
def portable() -> Iterator[None]:
    """Use only the portable kernels inside the block, in this thread or task.

    >>> with portable():
    ...     kernel("double")(lambda x: x + x)(np.ones(2))
    array([2., 2.])
    """
    token = _portable_only.set(True)
    try:
        yield
    finally:
        _portable_only.reset(token)
