"""The result of a differentiated function: checking it, and the cotangents that it is given."""

import numbers
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from plait import functors
from plait.functors.origins import warn_user
from plait.rules.arrays import conform
from plait.rules.context import has_doubts
from plait.rules.engine import is_table, name_of

from ._values import describe, zeros_like

_constants_expected = ContextVar("constants_expected", default=False)


class Result:
    """What a differentiated function returned.

    Attributes:
        leaves: Every leaf of it, with a tied array once.

    >>> Result({"loss": 1.5, "count": 3}).seeds({"loss": 2.0, "count": None})
    [(0, np.float64(2.0))]
    """

    __slots__ = ("_tree", "leaves")

    def __init__(self, value: Any) -> None:
        self._tree = functors.flatten(value)
        self.leaves = self._tree.leaves

    def rebuild(self, leaves: Sequence[Any]) -> Any:
        """The result, around other leaves."""
        return self._tree.rebuild(leaves)

    def seeds(self, cotangent: Any) -> list[tuple[int, Any]]:
        """Check a cotangent given to a pullback, and list ``(leaf index, private copy)`` pairs."""
        seeds = []
        for index, parts in enumerate(self._tree.gather(cotangent, repeats=True)):
            leaf = self.leaves[index]
            if parts:
                check_plain([leaf])
            if not parts or not functors.trainables(leaf):
                continue
            shape = getattr(leaf, "shape", ())
            dtype = leaf.dtype if hasattr(leaf, "dtype") else np.dtype(type(leaf))
            for part in parts:
                check_labels(leaf, part)
                part = np.array(part) if isinstance(part, list | tuple) else part
                if getattr(part, "shape", ()) != shape:
                    raise ValueError(
                        f"The cotangent for {self._tree.paths()[index].describe()} of the result "
                        f"has shape {np.shape(part)}. Give it the result's shape, {shape}."
                    )
                part = conform(part, shape, dtype)
                if functors.is_array(leaf) and isinstance(part, np.generic):
                    part = zeros_like(leaf) + part  # Which puts a number on the result's device.
                seeds.append((index, np.copy(part) if functors.is_array(part) else part))
        return seeds


def check_plain(values: Sequence[Any]) -> None:
    """Raise for a sparse matrix or a DataFrame, in a place where only an array has a gradient."""
    if any(is_table(x) and (x.ndim == 2 or x.dtype == object) for x in values):
        raise TypeError(
            "A DataFrame, or a Series of objects, can be differentiated only as an argument of "
            "grad, value_and_grad or vjp. Pass or return its to_numpy(float)."
        )
    if others := [*filter(_is_other_pandas_array, values)]:
        raise TypeError(
            f"A {type(others[0]).__name__} of dtype {others[0].dtype} cannot be differentiated "
            "here. Pass or return its to_numpy(float)."
        )
    if any(map(_holds_floats_as_objects, values)):
        raise TypeError(
            "An array of objects cannot be differentiated here. Convert it with astype(float)."
        )
    if any(map(functors.is_sparse, values)):
        raise TypeError(
            "A sparse matrix can be differentiated only as an argument of grad, value_and_grad or "
            "vjp. Pass or return an array, such as its data or toarray()."
        )


def _holds_floats_as_objects(x: Any) -> bool:
    return type(x) is np.ndarray and x.dtype == object and bool(functors.trainables([*x.flat]))


def _is_other_pandas_array(x: Any) -> bool:
    """Tell floats that pandas holds other than in a plain Series: an Index, or a nullable array."""
    if not type(x).__module__.startswith("pandas") or not hasattr(x, "dtype"):
        return False
    return x.dtype.kind in "fc" and not (is_table(x) and isinstance(x.dtype, np.dtype))


def check_labels(value: Any, vector: Any) -> None:
    """Raise if a tangent or cotangent would be misread, since it is taken by position."""
    if is_table(value) and is_table(vector) and not value.index.equals(vector.index):
        raise ValueError(
            "A tangent or cotangent is a Series with other labels than its value, or with the same "
            "in another order. Give it that value's index, with reindex."
        )


def split_aux(f: Any, result: Any) -> tuple[Any, Any]:
    """Check that a function used with ``has_aux=True`` returned a pair.

    >>> split_aux(divmod, (3, 1))
    (3, 1)
    """
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(
            f"With has_aux=True, {name_of(f)} must return a pair (value, aux), and it returned "
            f"{describe(result)}."
        )
    return result[0], result[1]


def check_scalar(f: Any, value: Any) -> None:
    """Check that a function has a gradient: its result must be one real number.

    >>> check_scalar(np.sin, np.ones(2))
    Traceback (most recent call last):
    TypeError: A gradient needs a real scalar result, and numpy.sin returned an array...
    """
    if isinstance(value, float):
        return
    if hasattr(value, "dtype"):
        if value.shape == () and value.dtype.kind in "fiub":
            return
    elif isinstance(value, numbers.Real):
        return
    if isinstance(value, tuple | list):
        fix = "Pass has_aux=True to return more than the loss."
    elif value is None:
        fix = "Return the loss."
    elif getattr(value, "shape", ()) == ():
        fix = "Return a real loss, such as abs(z) ** 2 for a complex z."
    else:
        fix = "Reduce it with np.sum or np.mean, or use ad.jacobian."
    raise TypeError(
        f"A gradient needs a real scalar result, and {name_of(f)} returned {describe(value)}. "
        + fix
    )


def warn_unused(f: Any) -> None:
    """Tell the user that the result of ``f`` depends on no leaf."""
    if _constants_expected.get() or has_doubts():
        return
    warn_user(
        f"The result of {name_of(f)} does not depend on the differentiated arguments, so the "
        "gradient is zero. Check that it uses them, and not copies from outside."
    )


@contextmanager
def expecting_constants() -> Iterator[None]:
    """A block in which a result may well be constant, as the gradient of a linear function is.

    >>> with expecting_constants():
    ...     warn_unused(len)  # Silent.
    """
    token = _constants_expected.set(True)
    try:
        yield
    finally:
        _constants_expected.reset(token)
