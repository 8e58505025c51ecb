"""The engine, as `plait.ad` sees it."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from plait.ad import Backend
from plait.ad.engine import Transformed, check_argnums, resolve_backend, settled_vjp
from plait.rules import GradientError, within_gradient

from ._cache import tiers_for
from ._general import Pushforward, explain_fallback
from ._signature import signature_of
from ._steady import Schedule
from ._survey import reason_to_hand_over
from ._tiers import Native, can_run_natively, check_memory, check_native

Function = Callable[..., Any]
T = TypeVar("T")


class Cached(Backend):
    """The engine that derives a rule from a function's source, and reuses it.

    Values stay real floats and arrays, so it differentiates code that was never written for it.

    Args:
        native: Whether to compile rules to machine code. ``"auto"`` compiles a function that
            proves hot, if it can. True compiles at once, or says which line prevents it.
        memory: How many bytes compiled code may keep for its backward pass. Past that, long loops
            keep checkpoints and compute their steps again. The default is a quarter of the memory
            that the process may use.

    Attributes:
        fallback: The name of the engine that is handed what this one cannot follow, or None.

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

    can_nest = True
    fallback: str | None = None
    memory: float | None = None
    _schedule: Schedule | None = None

    def __init__(self, native: Native = "auto", memory: float | None = None) -> None:
        self.native, self.memory = check_native(native), check_memory(memory)

    def __repr__(self) -> str:
        limit = "" if self.memory is None else f", memory={self.memory!r}"
        return f"Cached(native={self.native!r}{limit})"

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
        if reason := self._reason_to_hand_over(f, args):
            engine = resolve_backend(self.fallback)
            return _explained(
                reason, lambda: engine.partial_vjp(f, args, kwargs, argnums, once=once)
            )
        tiers = tiers_for(f, signature_of(args, kwargs), tuple(argnums), False, self.memory)
        return tiers.vjp(self, self.native, f, args, kwargs, once=once)

    def value_and_grad(self, f: Function, argnums: int | Sequence[int], has_aux: bool) -> Function:
        """Give the function that `plait.ad.value_and_grad` calls."""
        is_single = isinstance(argnums, int)
        compiled: Any = None  # The last native rule checks its arguments quicker than a lookup can.

        def evaluate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
            nonlocal compiled
            rule = compiled  # Another thread may replace it.
            found = rule and can_run_natively() and rule.value_and_grad(f, args, kwargs)
            if type(found) is not tuple:
                if reason := self._reason_to_hand_over(f, args):
                    other = resolve_backend(self.fallback).value_and_grad(f, argnums, has_aux)
                    pair: tuple[Any, Any] = _explained(reason, lambda: other(*args, **kwargs))
                    return pair
                options = check_argnums(argnums, args), has_aux, self.memory
                tiers = tiers_for(f, signature_of(args, kwargs), *options)
                run = functools.partial(tiers.value_and_grad, self, self.native, f, args, kwargs)
                schedule = self._schedule
                found = (
                    schedule.value_and_grad(run, f, args, kwargs, options) if schedule else run()
                )
                compiled = self.native and tiers.compiled
            return (found[0], found[1][0]) if is_single else found

        return evaluate

    def compiled(self, plain: Function, meaning: Transformed) -> Function:
        """Give a function that moves to machine code as a gradient does."""
        last: Any = None

        def evaluate(*args: Any, **kwargs: Any) -> Any:
            nonlocal last
            rule = last  # Another thread may replace it.
            found = rule and can_run_natively() and rule.value_and_grad(meaning, args, kwargs)
            if type(found) is tuple:
                return found[0]
            tiers = tiers_for(meaning, signature_of(args, kwargs), (), False, self.memory)
            result = tiers.value(self.native, meaning, args, kwargs, plain)
            last = tiers.compiled
            return result

        return evaluate if self.native else plain

    def pushforward(
        self,
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Sequence[int],
        directions: Sequence[list[Any]],
        *,
        has_aux: bool = False,
    ) -> tuple[Any, list[list[Any]]]:
        """Run ``f`` in forward mode on the general tier, which keeps no tape."""
        call = f, args, kwargs, argnums, directions
        if reason := self._reason_to_hand_over(f, args):
            other = resolve_backend(self.fallback)
            return _explained(reason, lambda: other.pushforward(*call, has_aux=has_aux))
        run = Pushforward(self, *call)
        return run.value, run.derivatives(has_aux)

    def backed_by(self, name: str) -> "Cached":
        """Give an engine that hands what it cannot follow to the installed engine of that name."""
        return self._with(fallback=name)

    def steady(self) -> "Cached":
        """Give an engine that never changes tier."""
        return self._with(native=False) if self.native == "auto" else self

    def steady_for_run(self, steps: Callable[[], int], notes: dict[str, Any]) -> "Cached":
        """Give an engine that moves to machine code at a fixed step of a run."""
        if self.native != "auto":
            return self
        return self._with(native=False, _schedule=Schedule(steps, notes))

    def _with(self, **settings: Any) -> "Cached":
        twin = copy.copy(self)
        vars(twin).update(settings)
        return twin

    def _reason_to_hand_over(self, f: Function, args: Sequence[Any]) -> str | None:
        if self.fallback is None:
            return None
        if not within_gradient():
            return reason_to_hand_over(f, args)
        is_inside = isinstance(resolve_backend(None), type(resolve_backend(self.fallback)))
        return "the enclosing call did" if is_inside else None


def _explained(reason: str, call: Callable[[], T]) -> T:
    """Make a call on the other engine, whose refusals are to say why it was used."""
    try:
        return call()
    except GradientError as error:
        if not within_gradient():
            error.add_note(explain_fallback(reason))
        raise
