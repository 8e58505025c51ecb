"""The engine, as `plait.ad` sees it."""

from collections.abc import Callable, Sequence
from typing import Any

from plait.ad import Backend
from plait.ad.engine import check_argnums, settled_vjp

from ._cache import tiers_for
from ._signature import signature_of
from ._tiers import Native, can_run_natively, check_native

Function = Callable[..., Any]


class Cached(Backend):
    """The engine that derives a rule from a function's source, and reuses it.

    Values stay real floats and arrays, so it differentiates code that was never written for it.

    Args:
        native: Whether to compile rules to machine code. ``"auto"`` compiles a function that
            proves hot, if it can. True compiles at once, or says which line prevents it.

    >>> import math
    >>> import numpy as np
    >>> from plait import ad
    >>> def f(x):
    ...     out = np.zeros(2)
    ...     out[0] = math.exp(x[0]) * float(x[1])
    ...     return out.sum()
    >>> ad.grad(f, backend=Cached())(np.array([0.0, 3.0]))
    array([3., 1.])
    """

    def __init__(self, native: Native = "auto") -> None:
        self.native = check_native(native)

    def __repr__(self) -> str:
        return f"Cached(native={self.native!r})"

    def vjp(self, f: Function, *args: Any) -> tuple[Any, Function]:
        """Give ``f(*args)`` and its pullback. Each argument may be a tree."""
        return settled_vjp(lambda args: self.partial_vjp(f, args, {}, range(len(args))), args)

    def partial_vjp(
        self,
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Sequence[int],
        *,
        once: bool = False,
    ) -> tuple[Any, Function]:
        """Like `vjp`, in only some of the arguments."""
        tiers = tiers_for(f, signature_of(args, kwargs), tuple(argnums), False)
        return tiers.vjp(self, self.native, f, args, kwargs, once=once)

    def value_and_grad(self, f: Function, argnums: int | Sequence[int], has_aux: bool) -> Function:
        """Give the function that `plait.ad.value_and_grad` calls."""
        is_single = isinstance(argnums, int)
        compiled: Any = None  # The last native rule checks its arguments quicker than a lookup can.

        def evaluate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
            nonlocal compiled
            found = compiled and can_run_natively() and compiled.value_and_grad(f, args, kwargs)
            if type(found) is not tuple:
                tiers = tiers_for(
                    f, signature_of(args, kwargs), check_argnums(argnums, args), has_aux
                )
                found = tiers.value_and_grad(self, self.native, f, args, kwargs)
                compiled = self.native and tiers.compiled
            return (found[0], found[1][0]) if is_single else found

        return evaluate

    def jvp(self, f: Function, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
        """Give ``f(*args)`` and its derivative along the tangents, on the general tier."""
        return Backend.jvp(Cached(native=False), f, args, tangents)

    def steady(self) -> "Cached":
        """Give an engine that never changes tier."""
        return Cached(native=False) if self.native == "auto" else self
