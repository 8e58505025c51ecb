"""Sorting, and sets. A gradient follows the element chosen: among equals, the earliest."""

from typing import Any

import numpy as np

from ..._define import composite, rrule
from ..._stop_gradient import stop_gradient
from ..._types import Array, Cotangents, Function, Pullback
from .._arguments import UNSET, ensure_array, given
from .._arrays._conversion import converted
from .._arrays._gathering import index_along_axis
from .._arrays._scattering import written
from .._borrowed_slopes import evaluate


def _unsort(dy: Array, a: Array, axis: int | None) -> Array:
    """Send the cotangent of each sorted element back to where the element was."""
    order = np.argsort(a, axis, kind="stable")
    index = index_along_axis(order, order.shape, axis or 0)
    return np.reshape(written(np.zeros_like(dy), index, dy), np.shape(a))


@rrule(np.sort)
def sort_rule(
    a: Array, axis: int | None = -1, kind: Any = None, order: Any = None, *, stable: Any = UNSET
) -> tuple[Array, Pullback]:
    y = np.sort(a, axis, kind, **given(order=order or UNSET, stable=stable))
    return y, lambda dy: (_unsort(dy, a, axis), None, None, None)


@rrule(np.partition)
def partition_rule(
    a: Array, kth: Any, axis: int | None = -1, kind: Any = UNSET, order: Any = UNSET
) -> tuple[Array, Pullback]:
    y = np.partition(a, kth, axis, **given(kind=kind, order=order))

    def pullback(dy: Array) -> Cotangents:
        # np.argpartition may arrange the two sides otherwise, so match elements by their rank.
        by_rank = np.take_along_axis(dy, np.argsort(y, axis, kind="stable"), axis)
        return _unsort(by_rank, a, axis), None, None, None, None

    return y, pullback


if "top_k" in vars(np):  # New in NumPy 2.6.

    @composite(vars(np)["top_k"])
    def top_k(a: Array, k: int, /, *, axis: int | None = -1, **keywords: Any) -> Any:
        _, indices = evaluate(vars(np)["top_k"], a, k, axis=axis, **keywords)
        return np.take_along_axis(a, indices, axis), indices


@composite(np.sort_complex)
def sort_complex(a: Array) -> Array:
    return converted(np.sort(a), np.sort_complex(np.zeros(0, a.dtype)).dtype)


@composite(np.unique)
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **keywords: Any,
) -> Any:
    _, first, *rest = evaluate(np.unique, ar, True, return_inverse, return_counts, axis, **keywords)
    values, extras = np.take(ar, first, axis), [first, *rest] if return_index else rest
    return (values, *extras) if extras else values


@composite(np.unique_values)
def unique_values(x: Array) -> Array:
    return unique(x, equal_nan=False)


def _define_unique_with_extras(f: Function) -> None:
    @composite(f)
    def unique_with_extras(x: Array) -> Any:
        result = evaluate(f, x)
        return type(result)(unique_values(x), *result[1:])


for _unique in (np.unique_all, np.unique_counts, np.unique_inverse):
    _define_unique_with_extras(_unique)


@composite(np.union1d)
def union1d(ar1: Array, ar2: Array) -> Array:
    return unique(np.concatenate([ensure_array(ar1), ensure_array(ar2)], axis=None))


@composite(np.intersect1d)
def intersect1d(
    ar1: Array, ar2: Array, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    found, in_first, in_second = evaluate(np.intersect1d, ar1, ar2, assume_unique, True)
    values = converted(np.take(ar1, in_first), found.dtype)
    return (values, in_first, in_second) if return_indices else values


@composite(np.setdiff1d)
def setdiff1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    values = np.ravel(ar1) if assume_unique else unique(ar1)
    return values[np.isin(values, stop_gradient(ar2), invert=True)]


@composite(np.setxor1d)
def setxor1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    parts = [setdiff1d(ar1, ar2, assume_unique), setdiff1d(ar2, ar1, assume_unique)]
    return np.sort(np.concatenate(parts))
