"""A derived function that is built by hand, and held."""

import copy
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, Literal

from plait.ad.engine import Arguments, check_argnums, settled_vjp
from plait.rules.engine import name_of

from ._backend import Cached
from ._cache import code_of, function_in, tiers_for
from ._general import check_derivable, source_of
from ._signature import describe_arguments, describe_change, signature_of
from ._tiers import Native, Tiers

Function = Callable[..., Any]


class CachedRule:
    """A derived function: the derivative of one function, for arguments of fixed types.

    `build_rrule` makes one. It serves any sizes. It keeps its function, and none of the arguments
    it was built with. It can be copied, and pickled if its function can.
    """

    def __init__(
        self,
        f: Function,
        args: Sequence[Any],
        argnums: int | Sequence[int],
        has_aux: bool,
        native: Native,
    ) -> None:
        if not callable(f):
            raise TypeError(f"A derivative is built for a function, and got a {type(f).__name__}.")
        self._f, self._backend, self._is_single = f, Cached(native), isinstance(argnums, int)
        wanted = check_argnums(argnums, args)
        Arguments(args, wanted)  # It raises for an argument that cannot be differentiated.
        self._signature, self._types = signature_of(args, {}), describe_arguments(args, {})
        check_derivable(function_in(f))
        self._options = wanted, has_aux
        self._held: tuple[Any, Tiers] | None = None
        if native is True and self._tiers.compiled is None:
            self._tiers.compile(f, args, {})
        elif native == "auto" and self._tiers.compiled is None:
            self._tiers.examine(f, args)

    def __repr__(self) -> str:
        return f"<derived function of {name_of(self._f)}, on the {self.tier} tier>"

    def __copy__(self) -> "CachedRule":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Machine code stays behind. The copy finds it in a cache, or compiles it again."""
        signature = _replaced(self._signature, FunctionType, _Function)
        return vars(self) | {"_held": None, "_signature": signature}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _signature=_replaced(state["_signature"], _Function, FunctionType))

    @property
    def _tiers(self) -> Tiers:
        """Those of the code that the function has now, which a reload may have replaced."""
        code = code_of(self._f)
        if self._held is None or self._held[0] is not code:
            self._held = code, tiers_for(self._f, self._signature, *self._options, None)
        return self._held[1]

    @property
    def tier(self) -> Literal["general", "native"]:
        """The tier that served the last call, or that will serve the first."""
        native = self._backend.native
        is_native = native is True or (native and self._tiers.compiled is not None)
        return "native" if is_native and not self._tiers.stopped_at else "general"

    def value_and_grad(self, *args: Any) -> tuple[Any, Any]:
        """Give the value of the function, a real scalar, and its gradient."""
        self._check(args)
        backend = self._backend
        result, gradients = self._tiers.value_and_grad(backend, backend.native, self._f, args, {})
        return result, gradients[0] if self._is_single else gradients

    def vjp(self, *args: Any) -> tuple[Any, Function]:
        """Give the value, and a pullback to a tuple with a gradient for each of ``argnums``."""
        self._check(args)
        backend, f = self._backend, self._f
        return settled_vjp(lambda args: self._tiers.vjp(backend, backend.native, f, args, {}), args)

    def bind(self, g: Function) -> "CachedRule":
        """Give this derived function for another closure of the same code. Nothing is built."""
        if code_of(g) is not code_of(self._f):
            raise TypeError(
                f"This was derived from {name_of(self._f)}, and {name_of(g)} is other code. Bind "
                "a closure of the same definition, or call build_rrule again."
            )
        bound = copy.copy(self)
        bound._f = g
        return bound

    def source(self) -> str:
        """The code that it runs."""
        compiled = self._tiers.compiled if self.tier == "native" else None
        return source_of(function_in(self._f)) if compiled is None else str(compiled.source())

    def explain(self) -> str:
        """Say which tier it is on and why, its arguments' types, and which parts are compiled."""
        if self.tier == "native" and self._tiers.compiled is None:
            reason = "It will be compiled at its next call."
        elif self.tier == "native":
            reason = "It is compiled to machine code."
        elif self._backend.native is False:
            reason = "It was built with native=False, so it is never compiled."
        elif place := self._tiers.stopped_at:
            reason = (
                f"It is compiled, but machine code could not finish the last call: see {place}."
            )
        elif self._tiers.declined is not None:
            reason = f"It cannot be compiled: {self._tiers.declined}"
        else:
            reason = "It will be compiled if it proves hot, and can be."
        types = [f"  {place} is {what}" for place, what in self._types.items()]
        lines = [f"{name_of(self._f)} is on the {self.tier} tier. {reason}", *types]
        parts = self._tiers.parts if self.tier == "general" and self._backend.native else None
        if rows := parts and parts.report():
            lines += ["Its parts, each with its share of the time:", *rows]
        return "\n".join(lines)

    def _check(self, args: Sequence[Any]) -> None:
        if signature_of(args, {}) == self._signature:
            return
        if change := describe_change(self._types, describe_arguments(args, {})):
            raise TypeError(
                f"The derivative of {name_of(self._f)} was built for other types: {change}. Call "
                "build_rrule again, or use ad.value_and_grad, which takes any types."
            )


class _Function:
    """Stands for the class of functions in a signature, since pickle cannot name that class."""


def _replaced(signature: Any, old: type, new: type) -> Any:
    if type(signature) in (tuple, frozenset):
        return type(signature)(_replaced(part, old, new) for part in signature)
    return new if signature is old else signature


def build_rrule(
    f: Function,
    *args: Any,
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    native: Native = "auto",
) -> CachedRule:
    """Give the derived function of ``f`` for arguments of these types, without running it.

    The types are the structure of each tree, and each array's dtype, rank and device. Sizes,
    values and the contents of closures may all change from call to call. ``argnums`` and
    ``has_aux`` are those of `plait.ad.value_and_grad`, and ``native`` is that of `Cached`.

    >>> import numpy as np
    >>> def loss(w, data):
    ...     return np.sum((data - w) ** 2)
    >>> derived = build_rrule(loss, 0.0, np.ones(3))
    >>> derived.value_and_grad(1.0, np.array([2.0, 4.0]))
    (np.float64(10.0), -8.0)
    """
    return CachedRule(f, args, argnums, has_aux, native)
