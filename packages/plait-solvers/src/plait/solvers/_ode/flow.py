"""An ODE at one value of its leaves, with its solution and its linearisation."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

from .._call import Call
from .._engine import Array, Constant, Function, joined, pull
from .._jumps import jumps


class Flow(Constant):
    """``y' = rates(t, y, *leaves)`` for a real vector ``y``, from ``start`` over ``span``.

    It solves the ODE again, when a gradient needs it: with dense output, and more tightly than the
    user did, since the derivative inherits the errors of the solution. Every attribute is constant.

    Args:
        values: The leaves.
        options: The keywords for `solve_ivp`, with the user's ``rtol`` and ``atol``.
        seen: The times and states that the user's solver gave.
    """

    def __init__(
        self,
        call: Call,
        rates: Function,
        span: tuple[float, float],
        start: Array,
        values: Sequence[Any],
        options: dict[str, Any],
        seen: tuple[Array, Array] | None = None,
    ) -> None:
        self.call, self.rates, self.span, self.start, self.values = call, rates, span, start, values
        self.options, self._seen = options, seen
        self.direction = 1.0 if span[1] >= span[0] else -1.0
        self.tolerance = float(np.clip(np.min(options["rtol"]), 1e-12, 1e-4))

    def pulled(self, t: float, y: Array, leaves: Sequence[Any], dy: Array) -> tuple[Any, ...]:
        """The cotangents of ``y`` and of each leaf, from that of the rates."""
        return pull(lambda y, *leaves: self.rates(t, y, *leaves), (y, *leaves), dy)

    def inside(self, t: Array) -> Array:
        """Keep a time off the ends of the span, where the rates may switch to the next piece's."""
        low, high = sorted(self.span)
        margin = min(8 * np.spacing(max(abs(low), abs(high))), (high - low) / 2)
        return np.minimum(np.maximum(t, low + margin), high - margin)

    @functools.cached_property
    def path(self) -> Any:
        """The result of `solve_ivp`."""
        path = self._solve()
        if self._seen is not None and len(self._seen[0]):
            times, states = self._seen
            slack = 0.02 * np.max(np.abs(states), axis=1) + 100 * self.options["atol"]
            if np.any(np.abs(path.sol(times) - states) > slack[:, None]):
                # Other steps may have passed over a brief event that the user's steps met.
                path = self._solve(max_step=abs(self.span[1] - self.span[0]) / 2000)
        return path

    def _solve(self, **limits: float) -> Any:
        rtol = self.tolerance / 10
        atol = self.options["atol"] * min(1, rtol / max(np.min(self.options["rtol"]), 1e-300))
        options = self.options | {"rtol": rtol, "atol": atol, "dense_output": True} | limits
        path = solve_ivp(
            lambda t, y: self.rates(self.inside(t), y, *self.values),
            self.span,
            self.start,
            **options,
        )
        if not path.success:
            raise self.call.error(
                f"could not be solved to the accuracy that its derivative needs: {path.message} "
                "Try a stiff method, or a larger atol"
            )
        return path

    def at(self, times: Array) -> Array:
        """The states at some times, one to a column."""
        if self.span[0] == self.span[1] or not len(times):
            return np.repeat(self.start[:, None], len(times), axis=1)
        return self.path.sol(times)

    @functools.cached_property
    def fixed_jumps(self) -> list[float]:
        """The times at which the rates jump. It is an error if one depends on the leaves or state."""
        found = []
        for jump in jumps(self.rates, self.inside(self.path.t), self._inputs):
            if jump.moves:
                raise self.call.error(
                    f"has a right side that jumps near t = {jump.before:.6g}, at a time or state "
                    "that depends on what is differentiated. (For a second derivative, a kink is "
                    "enough.) Stop there, at the end of t_span or with a terminal event, and solve "
                    "again from that point with the other right side. Or smooth the jump"
                )
            found += [jump.before, jump.after]
        return found

    def _inputs(self, t: float) -> list[Any]:
        return [self.path.sol(t), *self.values]


class Tangent(Flow):
    """A flow beside its derivative in one direction. The leaves are followed by their tangents."""

    def __init__(self, base: Flow, start: Array, tangents: Sequence[Any]) -> None:
        self._base = base
        shared = {name: base.options[name] for name in ("method", "rtol", "max_step")}
        atol = np.broadcast_to(base.options["atol"], base.start.shape)
        super().__init__(
            base.call,
            self._rates,
            base.span,
            np.concatenate([base.start, start]),
            [*base.values, *tangents],
            shared | {"atol": np.concatenate([atol, atol])},
        )
        # From a state at rest, the first steps would be too long to see what moves it.
        self.options["max_step"] = min(shared["max_step"], abs(base.span[1] - base.span[0]) / 16)

    def _rates(self, t: float, y: Array, *leaves: Any) -> Array:
        base, size = self._base, len(self._base.start)
        (change,) = pull(lambda dy: self._change(t, y, leaves, dy), [np.ones(size)])
        return np.concatenate([base.rates(t, y[:size], *leaves[: len(base.values)]), change])

    def _change(self, t: float, y: Array, leaves: Sequence[Any], dy: Array) -> Array:
        """The product of ``dy`` with the tangent of the rates, from one pullback."""
        size, count = len(self._base.start), len(self._base.values)
        cotangents = self._base.pulled(t, y[:size], leaves[:count], dy)
        return joined(cotangents) @ joined([y[size:], *leaves[count:]])

    def pulled(self, t: float, y: Array, leaves: Sequence[Any], dy: Array) -> tuple[Any, ...]:
        """As for any flow, but nested one level less deeply than a pullback of the rates is."""
        base, size = self._base, len(self._base.start)

        def product(y: Array, *leaves: Any) -> Array:
            rates = base.rates(t, y[:size], *leaves[: len(base.values)])
            return dy[:size] @ rates + self._change(t, y, leaves, dy[size:])

        return pull(product, (y, *leaves))
