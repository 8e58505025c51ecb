"""Which tier serves a call."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Literal

from plait.ad import Backend
from plait.rules import within_gradient
from plait.rules.engine import detecting_nans

from ._general import Recording
from ._native import Declined, NativeRule, compile_rule

Function = Callable[..., Any]
Native = bool | Literal["auto"]

_HOT_CALLS = 3
_HOT_SECONDS = 1.0  # About what compiling costs, so waiting for it at most doubles the time spent.


class Tiers:
    """Both tiers of one rule: for one function's code, argument types and ``argnums``.

    It holds no function and no argument, so that the cache keeps no user data alive.

    Attributes:
        compiled: The native rule, once there is one.
        declined: Why there cannot be one, once that is known.
    """

    def __init__(self, argnums: tuple[int, ...], has_aux: bool) -> None:
        self.argnums, self.has_aux = argnums, has_aux
        self.compiled: NativeRule | None = None
        self.declined: str | None = None
        self._calls, self._seconds = 0, 0.0

    def value_and_grad(
        self,
        backend: Backend,
        native: Native,
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> tuple[Any, tuple[Any, ...]]:
        """Give the result of ``f``, and a gradient for each differentiated argument."""
        found = self._natively("value_and_grad", native, f, args, kwargs)
        if found is not NotImplemented:
            return found  # type: ignore[no-any-return]
        start = time.perf_counter()
        recording = Recording(backend, f, args, kwargs, self.argnums, once=True)
        gradients = recording.gradient(self.has_aux)
        self._calls += 1
        self._seconds += time.perf_counter() - start
        return recording.value, gradients

    def vjp(
        self,
        backend: Backend,
        native: Native,
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        *,
        once: bool = False,
    ) -> tuple[Any, Function]:
        """Give the result of ``f``, and its pullback."""
        found = self._natively("vjp", native, f, args, kwargs)
        if found is not NotImplemented:
            return found  # type: ignore[no-any-return]
        recording = Recording(backend, f, args, kwargs, self.argnums, once=once)
        return recording.value, recording.pullback

    def compile(self, f: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """Build the native rule, or raise `Declined`, or ImportError without numba."""
        self.compiled = compile_rule(f, args, kwargs, self.argnums, self.has_aux)

    def _natively(
        self, method: str, native: Native, f: Function, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        if native is False or within_gradient() or detecting_nans.get():
            return NotImplemented
        if self.compiled is not None:
            found = getattr(self.compiled, method)(f, args, kwargs)
            if found is not NotImplemented:
                return found
            self.compiled, self._calls, self._seconds = None, 0, 0.0
        if native is True:
            self.compile(f, args, kwargs)
        elif self.declined is None and self._calls >= _HOT_CALLS and self._seconds >= _HOT_SECONDS:
            try:
                self.compile(f, args, kwargs)
            except (Declined, ImportError) as reason:
                self.declined = str(reason)
        return (
            NotImplemented
            if self.compiled is None
            else getattr(self.compiled, method)(f, args, kwargs)
        )


def check_native(native: Any) -> Native:
    """Give back a valid setting."""
    if native is not True and native is not False and native != "auto":
        raise ValueError(f'native must be True, False or "auto", and is {native!r}.')
    return native  # type: ignore[no-any-return]
