"""The keywords that all ufuncs take, written once so that no rule need handle them."""

import array
from collections import deque
from typing import Any

import numpy as np

from plait import devices

from ._conversions import as_array, cast

# What NumPy would make into an array.
SEQUENCES = frozenset({list, tuple, range, deque, array.array})


def call_ufunc(
    ufunc: Any,
    inputs: tuple[Any, ...],
    *,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
    **own: Any,
) -> Any:
    """Call a ufunc with the keywords that all of them take."""
    inputs = tuple([as_array(x) if type(x) in SEQUENCES else x for x in inputs])
    if where is not True:  # Elements that are left out must not warn of a division by zero.
        inputs = tuple([np.where(where, x, np.ones_like(x)) if np.ndim(x) else x for x in inputs])
    if dtype is not None or casting != "same_kind":
        loop = ufunc.resolve_dtypes(
            (*[_operand_type(x) for x in inputs], *[None] * ufunc.nout),
            signature=(*[None] * ufunc.nin, *[dtype] * ufunc.nout),
            casting=casting,
        )
        inputs = tuple([cast(x, wanted) for x, wanted in zip(inputs, loop, strict=False)])
    results = ufunc(*inputs, **own)
    results = results if ufunc.nout > 1 else (results,)
    outs = out if isinstance(out, tuple) else (out,)
    finished = []
    for at, result in enumerate(results):
        target = outs[at] if at < len(outs) else None
        if where is not True:
            result = np.where(where, result, np.zeros_like(result) if target is None else target)
        if target is not None:
            if not np.can_cast(result.dtype, target.dtype, casting):
                raise TypeError(
                    f"Cannot cast ufunc {ufunc.__name__!r} output from {result.dtype} to "
                    f"{target.dtype} with casting rule {casting!r}"
                )
            if np.ndim(result) > target.ndim:
                raise ValueError(f"out has shape {target.shape}, and the result {result.shape}.")
            target[...] = result
            result = target
        elif order in ("C", "F") and np.ndim(result) > 1:
            result = np.copy(result, order=order)  # type: ignore[call-overload]
        finished.append(result)
    return tuple(finished) if ufunc.nout > 1 else finished[0]


def _operand_type(x: Any) -> Any:
    """Python's numbers are known by their class, since they adapt to the other operands."""
    number = devices.unwrap(x)
    return type(number) if type(number) in (int, float, complex) else np.result_type(number)
