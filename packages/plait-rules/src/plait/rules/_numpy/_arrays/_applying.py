"""The functions that call the user's function on parts of an array."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._define import composite
from ..._types import Array, Function
from ...native import decline, native_method
from .._arguments import ensure_array
from ._conversion import converted


@composite(np.apply_along_axis)
def apply_along_axis(func1d: Function, axis: int, arr: Array, *args: Any, **kwargs: Any) -> Array:
    axis = normalize_axis_index(axis, np.ndim(arr))
    vectors = np.moveaxis(arr, axis, -1)
    outer = vectors.shape[:-1]
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    # Each result is copied, since the function may return one buffer again and again.
    results = [
        np.copy(ensure_array(func1d(vectors[at], *args, **kwargs))) for at in np.ndindex(outer)
    ]
    first = results[0]
    parts = [np.broadcast_to(converted(part, first.dtype), first.shape) for part in results]
    table = np.reshape(np.stack(parts), outer + first.shape)
    return np.moveaxis(
        table, tuple(range(len(outer), table.ndim)), tuple(range(axis, axis + first.ndim))
    )


@composite(np.apply_over_axes)
def apply_over_axes(func: Function, a: Array, axes: Any) -> Array:
    ndim = a.ndim
    for axis in axes if np.ndim(axes) else [axes]:
        axis = normalize_axis_index(axis, ndim)
        a = func(a, axis)
        if a.ndim == ndim - 1:
            a = np.expand_dims(a, axis)
        if a.ndim != ndim:
            raise ValueError("function is not returning an array of the correct shape")
    return a


def _function_of(wrapper: Any) -> tuple[Function, Any] | None:
    has_options = wrapper.signature or wrapper.excluded or wrapper.cache
    otypes = wrapper.otypes and tuple(map(np.dtype, wrapper.otypes))
    return None if has_options else (wrapper.pyfunc, otypes)


@native_method([np.vectorize], "__call__", _function_of)
def _call_of_vectorize(held: tuple[Function, Any], *args: Array) -> Array:
    f, otypes = held
    arrays = [np.asarray(arg) for arg in args]
    shape = np.shape(sum([np.zeros(array.shape) for array in arrays]))
    columns = [np.ravel(np.broadcast_to(array, shape)) for array in arrays]
    if otypes:
        (dtype,) = otypes
    else:  # NumPy makes this call too.
        first = f(*[column[0] for column in columns])
        if isinstance(first, tuple):
            decline("np.vectorize is compiled for a function that gives one number")
        dtype = np.asarray(first).dtype
    result = np.empty(len(columns[0]), dtype)
    for at in range(len(result)):
        result[at] = f(*[column[at].item() for column in columns])
    return np.asarray(result.reshape(shape))
