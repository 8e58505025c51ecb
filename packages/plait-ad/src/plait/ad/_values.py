"""Treating arrays, numbers and an engine's wrappers alike."""

import copy
from typing import Any

import numpy as np

from plait import devices, functors


def zeros_like(leaf: Any) -> Any:
    """A constant zero with the type, shape and dtype of a leaf."""
    leaf = devices.unwrap(leaf)
    if isinstance(leaf, np.ndarray):
        return np.zeros_like(leaf, subok=False)  # CuPy refuses that keyword.
    return np.zeros_like(leaf) if functors.is_array(leaf) else type(leaf)(0)


def ones_like(leaf: Any) -> Any:
    zero = zeros_like(leaf)
    return np.ones_like(zero) if functors.is_array(zero) else zero + 1


def on_one_device(parts: list[Any]) -> list[Any]:
    """Make arrays of the numbers that are to be stacked with a device's arrays, as CuPy needs."""
    if len({type(x) for x in parts}) == 1:
        return parts
    arrays = [x for x in parts if functors.is_array(x)]
    if not arrays or devices.device_of(arrays[0]) == "cpu":
        return parts
    false = np.zeros_like(devices.unwrap(arrays[0]), bool)  # It adds nothing, not even precision.
    return [x if functors.is_array(x) else false + x for x in parts]


def describe(value: Any) -> str:
    if hasattr(value, "dtype"):
        return f"an array of shape {value.shape} and dtype {value.dtype}"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def copied(tree: Any) -> Any:
    """Copy arrays and random generators, the leaves that a function may change."""

    def copy_leaf(leaf: Any) -> Any:
        if functors.is_array(leaf):
            return np.copy(leaf)
        is_random = type(leaf).__module__.startswith(("numpy.random", "random"))
        return copy.deepcopy(leaf) if is_random else leaf

    return functors.fmap(copy_leaf, tree)
