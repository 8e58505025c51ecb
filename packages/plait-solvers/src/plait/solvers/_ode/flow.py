"""An ODE at one value of its leaves, with its solution and its linearisation."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

from .._call import Call
from .._engine import Array, Constant, Function, joined, linearise, pull
from .._jumps import jumps
from .table import Table

# A Jacobian is tabulated if it has no more states and elements than these.
_MOST_STATES, _MOST_ELEMENTS = 12, 50_000
_STEPS_PER_PIECE = 24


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
        low, high = sorted(span)
        margin = min(8 * np.spacing(max(abs(low), abs(high))), (high - low) / 2)
        self._interior = low + margin, high - margin
        self.tolerance = float(np.clip(np.min(options["rtol"]), 1e-12, 1e-4))

    def pulled(self, t: float, y: Array, leaves: Sequence[Any], dy: Array) -> tuple[Any, ...]:
        """The cotangents of ``y`` and of each leaf, from that of the rates."""
        return pull(lambda y, *leaves: self.rates(t, y, *leaves), (y, *leaves), dy)

    def jacobian(self, t: float) -> Array:
        """What `pulled` gives for each unit vector, as the rows of a matrix, on the solution."""
        inputs = [
            x.copy() if isinstance(x, np.ndarray) else x for x in self._inputs(t)
        ]  # Never tied.
        _, transposed = linearise(lambda inputs: self.rates(t, *inputs), inputs)
        return np.array([joined(transposed(unit)) for unit in np.eye(len(self.start))])

    def inside(self, t: float) -> float:
        """Keep a time off the ends of the span, where the rates may switch to the next piece's."""
        return min(max(t, self._interior[0]), self._interior[1])

    @functools.cached_property
    def table(self) -> Table | None:
        """The Jacobian along the solution, unless it is large."""
        size = len(self.start)
        if size > _MOST_STATES or size * len(joined([self.start, *self.values])) > _MOST_ELEMENTS:
            return None
        steps, times = np.sort(self.path.t), [self._interior[0]]
        for stop in np.union1d(self.fixed_jumps, np.linspace(*self._interior, 7)[1:]):
            within = steps[(times[-1] < steps) & (steps < stop)]
            pieces = np.array_split(within, 1 + len(within) // _STEPS_PER_PIECE)
            times += [*[piece[0] for piece in pieces[1:]], stop]
        return Table(self.jacobian, np.unique(times), self.tolerance)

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
        path = solve_ivp(self._slope, self.span, self.start, **options)
        if not path.success:
            raise self.call.error(
                f"could not be solved to the accuracy that its derivative needs: {path.message} "
                "Try a stiff method, or a larger atol"
            )
        return path

    def _slope(self, t: float, y: Array) -> Array:
        return self.rates(self.inside(t), y, *self.values)

    def at(self, times: Array) -> Array:
        """The states at some times, one to a column."""
        if self.span[0] == self.span[1] or not len(times):
            return np.repeat(self.start[:, None], len(times), axis=1)
        return self.path.sol(times)

    @functools.cached_property
    def fixed_jumps(self) -> list[float]:
        """The times at which the rates jump. It is an error if one of them moves."""
        found = []
        searches = [jumps(self.rates, mesh, self._inputs) for mesh in self._meshes_to_search()]
        for jump in itertools.chain(*searches):
            if jump.moves:
                raise self.call.error(
                    f"has a right side that jumps near t = {jump.before:.6g}, at a time or state "
                    "that depends on what is differentiated. (For a second derivative, a kink is "
                    "enough.) Stop there, at the end of t_span or with a terminal event, and solve "
                    "again from that point with the other right side. Or smooth the jump"
                )
            found += [jump.before, jump.after]
        return found

    def _meshes_to_search(self) -> list[Array]:
        return [np.clip(self.path.t, *self._interior)]

    def _inputs(self, t: float) -> list[Any]:
        return [self.path.sol(t), *self.values]


class Tangent(Flow):
    """A flow beside its derivative in one direction. The leaves are followed by their tangents."""

    def __init__(self, base: Flow, start: Array, tangents: Sequence[Any]) -> None:
        self._base, self._tangents = base, joined([np.zeros(0), *tangents])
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

    def _slope(self, t: float, y: Array) -> Array:
        base, size = self._base, len(self._base.start)
        if base.table is None or (jacobian := base.table.at(t)) is None:
            return super()._slope(t, y)
        change = jacobian @ np.concatenate([y[size:], self._tangents])
        return np.concatenate([base._slope(t, y[:size]), change])

    def _meshes_to_search(self) -> list[Array]:
        """Where the flow's Jacobian is smooth, so are these rates."""
        (mesh,) = super()._meshes_to_search()
        if self._base.table is None:
            return [mesh]
        return [np.clip(mesh, *stretch) for stretch in self._base.table.rough]

    def jacobian(self, t: float) -> Array:
        """The rows of the flow's own rates take one level of nesting less than the others."""
        y, size = self.path.sol(t), len(self._base.start)
        own = self._base.jacobian(t)
        own = np.hstack([own[:, :size], 0 * own[:, :size], own[:, size:], 0 * own[:, size:]])
        changes = [
            pull(lambda y, *leaves, dy=dy: self._change(t, y, leaves, dy), (y, *self.values))
            for dy in np.eye(size)
        ]
        return np.vstack([own, *map(joined, changes)])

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
