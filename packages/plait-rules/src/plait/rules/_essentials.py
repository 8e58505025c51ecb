"""The operations that the rule machinery is itself built on."""

import operator
from collections import deque
from types import ModuleType
from typing import Any

import numpy as np

from plait import devices, functors

from ._context import is_active
from ._cotangents import Scattered
from ._define import non_differentiable, primitive, rrule
from ._errors import GradientError, user_line
from ._types import Array, Cotangents, Pullback


@non_differentiable
def stop_gradient(tree: Any) -> Any:
    """Copy a tree as a constant: no gradient flows through the result, at any depth of nesting.

    >>> stop_gradient({"x": np.ones(2), "n": 3})
    {'x': array([1., 1.]), 'n': 3}
    """
    flat = functors.flatten(tree)
    leaves, trainable = flat.leaves.copy(), set(flat.trainable)
    for at, leaf in enumerate(leaves):
        if at in trainable or is_active(leaf):
            leaves[at] = _fresh(leaf)
        elif any(map(is_active, functors.fleaves(_contents(leaf)))):
            raise GradientError(
                f"stop_gradient, at {user_line()}, cannot rebuild the {type(leaf).__name__} at "
                f"{flat.paths()[at].describe()}, which holds a value that needs a gradient. Use a "
                "list, mark the class with @functor, or stop each value."
            )
    return flat.rebuild(leaves)


def _contents(leaf: Any) -> list[Any]:
    """What a leaf holds, if it is a container or object that is not a node."""
    if isinstance(leaf, deque):
        return list(leaf)
    return (
        [] if isinstance(leaf, type | ModuleType) else list(getattr(leaf, "__dict__", {}).values())
    )


def _fresh(leaf: Any) -> Any:
    """Numbers too are made anew, since an engine may know active values by their identity."""
    return leaf.copy(order="K") if functors.is_array(leaf) else leaf * 1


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


@primitive
def cast(x: Array, dtype: Any) -> Array:
    """Copy an array or number in another dtype."""
    return x.astype(dtype) if hasattr(x, "astype") else np.dtype(dtype).type(x)


@rrule(cast)
def cast_rule(x: Array, dtype: Any) -> tuple[Array, Pullback]:
    return cast(x, dtype), lambda dy: (dy, None)


@rrule(np.copy)
def copy_rule(a: Array, order: Any = "K", subok: bool = False) -> tuple[Array, Pullback]:
    return np.copy(a, order=order), lambda dy: (dy, None, None)


@rrule(operator.getitem, view=True)
def getitem_rule(a: Array, index: Any) -> tuple[Array, Pullback]:
    def pullback(dy: Array) -> Cotangents:
        return Scattered(index, dy), None

    return a[index], pullback
