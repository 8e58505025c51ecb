"""Floats that stand for integers.

A total that starts as ``0`` has one type here, and two in Python. Arithmetic cannot tell them
apart, but an array of integers truncates what is written to it. So such a value carries a flag,
which costs nothing unless it is checked, and a call where it matters goes to the general tier.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import FALSE, TRUE, Atom
from .values import Numeric


def is_int(value: Any) -> Atom:
    """Whether Python has only integers in a value, or in nested lists of them."""
    return functools.reduce(Atom.__and__, _flags(value), TRUE)


def _flags(value: Any) -> Iterator[Atom]:
    """One for each part that is held as floats."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _flags(item)
    elif isinstance(value, float | np.floating):
        yield FALSE
    elif hasattr(type(value), "is_int") and value.dtype.kind == "f":
        yield value.is_int


def require_floats(value: Numeric) -> None:
    """Before anything that depends on a dtype."""
    code.check(~value.is_int)


def pass_on(f: Any, args: Sequence[Any], result: Any) -> None:
    """Flag the result of a function that may give integers for integers."""
    flags = list(_flags(args))
    if not flags or FALSE in flags or _gives_floats(f, args):
        return
    for part in result if isinstance(result, list | tuple) else [result]:
        if isinstance(part, Numeric) and part.dtype.kind == "f" and part.is_int is FALSE:
            part.is_int = functools.reduce(Atom.__and__, flags)


def _gives_floats(f: Any, args: Sequence[Any]) -> bool:
    if isinstance(f, np.ufunc):
        return f"{'q' * f.nin}->q" not in f.types
    has_dtype = any(isinstance(arg, type | np.dtype) for arg in args)
    return has_dtype or isinstance(f, type) or getattr(f, "__module__", "") == "math"
