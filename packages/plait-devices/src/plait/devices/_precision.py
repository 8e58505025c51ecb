"""Changing the precision of a tree."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plait import functors

from ._wrappers import rewrap, unwrap


def astype(tree: Any, dtype: DTypeLike) -> Any:
    """Copy a tree with its float arrays and NumPy scalars in another precision, keeping ties.

    Complex leaves stay complex, in the matching precision. Integers, Python numbers and None are
    left alone.

    >>> astype({"x": np.ones(2), "labels": np.arange(2)}, np.float32)
    {'x': array([1., 1.], dtype=float32), 'labels': array([0, 1])}
    """
    real = np.dtype(dtype)
    if real.kind != "f":
        raise TypeError(f"astype sets a precision, and {real} is not one. Pass a float dtype.")
    targets = {"f": real, "c": np.promote_types(real, np.complex64)}

    def convert(leaf: Any) -> Any:
        array = unwrap(leaf)
        target = targets.get(getattr(getattr(array, "dtype", None), "kind", ""))
        if target is None or not (functors.is_array(array) or isinstance(array, np.generic)):
            return leaf
        if getattr(leaf, "__plait_level__", 0):  # An engine is recording, and must see the cast.
            return leaf.astype(target)
        return rewrap(leaf, array.astype(target))

    return functors.fmap(convert, tree)


def f16(tree: Any) -> Any:
    """Copy a tree in half precision: see `astype`.

    >>> f16(np.ones(1))
    array([1.], dtype=float16)
    """
    return astype(tree, np.float16)


def f32(tree: Any) -> Any:
    """Copy a tree in single precision: see `astype`.

    >>> f32(np.ones(1))
    array([1.], dtype=float32)
    """
    return astype(tree, np.float32)


def f64(tree: Any) -> Any:
    """Copy a tree in double precision: see `astype`.

    >>> f64(np.ones(1, np.float32)).dtype
    dtype('float64')
    """
    return astype(tree, np.float64)
