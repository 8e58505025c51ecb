"""The derivatives of numbers that pass between the host and a device, as in ``float(x)``.

A device's array takes a number from the host, but not the array that broadcasting makes of one. So
a derivative changes sides while it is still a number. This is differentiable, and so nests.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from plait import devices
from plait.rules.engine import inspection

from ._values import is_on_device

Pullback = Callable[[Any], Any]


def beside(array: Any, number: Any) -> Any:
    """Give a tangent or cotangent, or None, on the device of an array."""
    if not _is_left_behind(array, number):
        return number
    zero = np.sum(np.zeros_like(array, np.result_type(number), shape=1))
    return zero + np.sum(number)


def _passed_on(dy: Any) -> tuple[Any]:
    return (dy,)


def back_to_device(array: Any, pullback: Pullback = _passed_on) -> Pullback:
    """Adapt the pullback of a call that has made a number on the host from a device's array."""
    return lambda dy: pullback(beside(array, dy))


def back_to_host(dy: Any) -> tuple[Any]:
    """The pullback of a NumPy scalar's use on a device. It may have come from a host array."""
    return (dy.item() if devices.device_of(dy) != "cpu" else dy,)


@inspection
def _is_left_behind(array: Any, number: Any) -> bool:
    if number is None or not is_on_device(array):
        return False
    return not (is_on_device(number) or np.ndim(number))
