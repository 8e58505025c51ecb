"""What NumPy's functions have in common, written once so that no rule need handle it."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ._rule import Rule


def call_with_arrays(
    rule: "Rule", positions: list[int], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Call a function with the lists at some positions made into arrays."""
    from ._essentials import as_array  # That module is itself made of rules.

    arrays = tuple([as_array(arg) if at in positions else arg for at, arg in enumerate(args)])
    return rule.call_again(arrays, kwargs)


def call_into(rule: "Rule", out: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a function, and write its result to ``out``."""
    out = out[0] if isinstance(out, tuple) else out  # Ufunc methods pass a tuple.
    result = rule.call_again(args, {k: v for k, v in kwargs.items() if k != "out"})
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
    from ._essentials import as_array, cast

    inputs = tuple([as_array(x) if isinstance(x, list | tuple) else x for x in inputs])
    if where is not True:  # Elements that are left out must not warn of a division by zero.
        inputs = tuple([np.where(where, x, np.ones_like(x)) if np.ndim(x) else x for x in inputs])
    if dtype is not None and np.dtype(dtype).kind in "fc":
        inputs = tuple([cast(x, dtype) if _casts(x, dtype, casting) else x for x in inputs])
    results = ufunc(*inputs, **own)
    results = results if ufunc.nout > 1 else (results,)
    outs = out if isinstance(out, tuple) else (out,)
    finished = []
    for at, result in enumerate(results):
        target = outs[at] if at < len(outs) else None
        if dtype is not None and result.dtype != dtype:
            result = cast(result, dtype)
        if where is not True:
            result = np.where(where, result, np.zeros_like(result) if target is None else target)
        if target is not None:
            if not _casts(result, target.dtype, casting):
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


def _casts(x: Any, dtype: Any, casting: Any) -> bool:
    return bool(np.can_cast(np.result_type(x), dtype, casting))
