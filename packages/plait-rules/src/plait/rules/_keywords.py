"""What NumPy's functions have in common, written once so that no rule need handle it."""

import array
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from plait import devices

if TYPE_CHECKING:
    from ._rule import Rule

# What NumPy would make into an array.
SEQUENCES = frozenset({list, tuple, range, deque, array.array})


def call_with_arrays(
    rule: "Rule", positions: list[int], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Call a function with the lists at some positions made into arrays."""
    from ._nested import array_among  # That module is itself made of rules.

    arrays = tuple([array_among(args, x) if at in positions else x for at, x in enumerate(args)])
    return rule._call_again(arrays, kwargs)


def call_into(rule: "Rule", out: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a function, and write its result to ``out``."""
    out = out[0] if isinstance(out, tuple) else out  # Ufunc methods pass a tuple.
    result = rule._call_again(args, {k: v for k, v in kwargs.items() if k != "out"})
    if np.shape(result) != out.shape:
        raise ValueError(f"{rule.name} gives shape {np.shape(result)}, and out has {out.shape}.")
    out[...] = result
    return out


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
    from ._essentials import cast
    from ._nested import as_array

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
