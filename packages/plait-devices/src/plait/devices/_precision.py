"""Changing the precision of a tree."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plait import functors

from ._checks import are_checks_deferred
from ._narrow import bfloat16
from ._wrappers import rewrap, unwrap


def astype(tree: Any, dtype: DTypeLike) -> Any:
    """Copy a tree with its float arrays and NumPy scalars in another precision, keeping ties.

    Complex leaves stay complex, in the matching precision. A sparse matrix gets at least single
    precision, since SciPy has no other. Integers, Python numbers and None are left alone. Inside a
    gradient call so are the arrays that a layer keeps beside its parameters: the copy shares them,
    so that it updates the running statistics of the model itself.

    >>> astype({"x": np.ones(2), "labels": np.arange(2)}, np.float32)
    {'x': array([1., 1.], dtype=float32), 'labels': array([0, 1])}
    """
    real = np.dtype(dtype)
    if real.kind != "f" and not functors.is_bfloat16(real):
        raise TypeError(f"astype sets a precision, and {real} is not one. Pass a float dtype.")
    targets = {"f": real, "c": np.promote_types(real, np.complex64)}

    shared = _state_of_layers(tree) if are_checks_deferred() else set()  # As in a gradient call.

    def convert(leaf: Any) -> Any:
        if id(leaf) in shared:
            return leaf
        array = unwrap(leaf)
        is_sparse = functors.is_sparse(array)
        if not (functors.is_array(array) or is_sparse or isinstance(array, np.generic)):
            return leaf
        if (target := targets.get(_kind_of(array.dtype))) is None:
            return leaf
        if is_sparse:
            return array.astype(np.promote_types(target, np.float32))
        if getattr(leaf, "__plait_level__", 0):  # An engine is recording, and must see the cast.
            return leaf.astype(target)
        return rewrap(leaf, array.astype(target))

    return functors.fmap(convert, tree)


def _kind_of(dtype: Any) -> str:
    """The floats of ml_dtypes, such as bfloat16, give their kind as that of a record."""
    kind: str = getattr(dtype, "kind", "")
    return "f" if kind == "V" and "float" in dtype.name else kind


def _state_of_layers(tree: Any) -> set[int]:
    """Identify the arrays that a layer holds, and that would train in no layer by itself."""
    flat = functors.flatten(tree)
    if sum(map(functors.is_array, flat.leaves)) == sum(map(functors.is_array, flat.parameters)):
        return set()
    layers = [functors.flatten(node) for node in functors.fcollect(tree) if callable(node)]
    arrays = {id(leaf) for layer in layers for leaf in layer.leaves if functors.is_array(leaf)}
    return arrays - {id(leaf) for layer in layers for leaf in layer.parameters}


def bf16(tree: Any) -> Any:
    """Copy a tree in bfloat16, which needs the package ml_dtypes: see `astype`.

    It is a type for storage: layers, gradient calls and optimisers compute with it in float32.

    >>> bf16(np.array([1.001])).tolist()
    [1.0]
    """
    return astype(tree, bfloat16())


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
