"""Arrays made from nested lists, whose items may need gradients."""

from typing import Any

import numpy as np

from plait import devices, functors

from ._define import primitive, rrule
from ._types import Array, Pullback


@primitive
def as_array(nested: Any) -> Array:
    """Make an array from nested lists, whose items may need gradients."""
    try:
        return np.array(nested)
    except TypeError:  # Which a device's array raises. Looking for one first would slow the host.
        device = device_among(functors.fleaves(nested))
        if device == "cpu":
            raise
    return _stacked(nested, device)


def _stacked(nested: Any, device: str) -> Array:
    if isinstance(nested, list | tuple):
        return np.stack([_stacked(item, device) for item in nested])
    return devices.to(nested if functors.is_array(nested) else np.array(nested), device)


def device_among(values: Any) -> str:
    """Name the device of the first of these that is not on the host, if there is one."""
    for value in values:
        if functors.is_array(value) and (device := devices.device_of(value)) != "cpu":
            return device
    return "cpu"


def array_among(arguments: Any, nested: Any) -> Array:
    """Make an array from the lists in one argument of a call, on the device of the others."""
    array, device = as_array(nested), device_among(arguments)
    return array if device == "cpu" else devices.to(array, device)


@rrule(as_array)
def as_array_rule(nested: Any) -> tuple[Array, Pullback]:
    layout = layout_of_nested(nested)
    return as_array(nested), lambda dy: (cotangent_of_nested(dy, layout),)


def layout_of_nested(nested: Any) -> Any:
    """Keep the lists and tuples, with None in place of each number or array."""
    if not isinstance(nested, list | tuple):
        return None
    return _shaped_like(nested, [layout_of_nested(item) for item in nested])


def cotangent_of_nested(dy: Array, layout: Any) -> Any:
    """Take the cotangent of an array apart, into the lists that the array was made from."""
    if layout is None:
        return dy
    return _shaped_like(
        layout, [cotangent_of_nested(dy[at], item) for at, item in enumerate(layout)]
    )


def _shaped_like(sequence: Any, items: list[Any]) -> Any:
    return type(sequence)._make(items) if hasattr(sequence, "_make") else items
