"""Keeping the plans that kernels make for the shapes that they meet.

A plan has tables with a word for each pixel or row. A program whose shapes never repeat would fill
its memory with them, so all plans are forgotten whenever the tables outgrow a budget.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

_MOST_SHAPES = 512
_MOST_BYTES = 1 << 27

_caches: list[Any] = []
_bytes = 0


def planned(function: Function) -> Function:
    """Keep a function's results until `forget_plans` is called."""
    _caches.append(functools.lru_cache(_MOST_SHAPES)(function))
    return cast(Function, _caches[-1])


def counted(table: NDArray[np.int64]) -> NDArray[np.int64]:
    """Charge a new table to the budget, and give it back."""
    global _bytes
    if _bytes > _MOST_BYTES:
        forget_plans()
    _bytes += table.nbytes
    return table


def forget_plans() -> None:
    global _bytes
    _bytes = 0
    for cache in _caches:
        cache.cache_clear()
