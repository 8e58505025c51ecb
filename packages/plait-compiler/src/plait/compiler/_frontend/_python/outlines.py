"""The types of a callback's arguments and results, in trees of tuples, lists and dicts."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import Atom, DType
from .._complex.values import COMPLEX_DTYPES
from .._numpy import memory
from .._numpy.values import DTYPES, Array, ScalarType, describe
from .plain_data import is_collection

_PYTHON_NUMBERS = (bool, int, float, complex)


@dataclass(frozen=True)
class NumericType:
    """That of a number or an array."""

    dtype: DType
    rank: int
    scalar_type: ScalarType

    def allocate(self, shape: Sequence[Atom]) -> Array:
        if self.dtype.kind != "c":
            return memory.allocate(shape, self.dtype)
        return memory.allocate([*shape, code.const(2)], np.finfo(self.dtype).dtype)


@dataclass(frozen=True)
class Setting:
    """Any other argument or result. It is taken to be the same in every call."""

    cls: type
    value: Any


def type_of(value: Any) -> NumericType | Setting:
    cls: Any = type(value)
    if cls is np.ndarray or isinstance(value, np.generic):
        return _numeric_type(cls, value.dtype, value.ndim)
    if cls in _PYTHON_NUMBERS:
        return _numeric_type(cls, np.asarray(value).dtype, 0)
    is_fixed = value is None or isinstance(value, type | np.dtype)
    return Setting(type(value), value if is_fixed else describe(value))


@functools.lru_cache(maxsize=256)
def _numeric_type(cls: type, dtype: DType, rank: int) -> NumericType | Setting:
    if dtype not in DTYPES and dtype not in COMPLEX_DTYPES:
        return Setting(cls, f"numbers of type {dtype}")
    if cls is np.ndarray:
        return NumericType(dtype, rank, ScalarType.BOXED)
    return NumericType(dtype, 0, ScalarType.PYTHON if cls in _PYTHON_NUMBERS else ScalarType.NUMPY)


def mapped(f: Callable[[Any], Any], tree: Any) -> Any:
    """Rebuild tuples, lists and dicts around a new value for each of their leaves."""
    if not is_collection(tree):
        return f(tree)
    if isinstance(tree, dict):
        return {key: mapped(f, part) for key, part in tree.items()}
    parts = [mapped(f, part) for part in tree]
    return parts if isinstance(tree, list) else tuple.__new__(type(tree), parts)


def fits(tree: Any, outline: Any) -> bool:
    """Tell a tree that has these types in this order, since its numbers are known by place."""
    if not is_collection(outline):
        return bool(type_of(tree) == outline)
    if type(tree) is not type(outline) or len(tree) != len(outline):
        return False
    if type(tree) is dict:
        return [*tree] == [*outline] and all(map(fits, tree.values(), outline.values()))
    return all(map(fits, tree, outline))


def beside(tree: Any, other: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each leaf, with what another tree has in its place. That tree may be None."""
    if not is_collection(tree):
        yield tree, other
        return
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield from beside(tree[key], None if other is None else other[key])


def leaves_of(tree: Any) -> list[Any]:
    if not is_collection(tree):
        return [tree]
    parts = tree.values() if isinstance(tree, dict) else tree
    return [leaf for part in parts for leaf in leaves_of(part)]


def types_in(outline: Any) -> list[NumericType]:
    return [leaf for leaf in leaves_of(outline) if isinstance(leaf, NumericType)]


def numbers_in(result: Any) -> list[Any]:
    return [leaf for leaf in leaves_of(result) if isinstance(type_of(leaf), NumericType)]
