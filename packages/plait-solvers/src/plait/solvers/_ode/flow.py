"""An ODE at one value of its leaves, with its solution and its linearisation."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import OdeSolution, solve_ivp

from .._call import Call
from .._engine import Constant, linearise, pull
from .._inverses import probe
from .._jumps import Survey, evaluated, survey
from .._types import Array, Function
from .._vectors import joined
from .table import Table

# A Jacobian is tabulated if it has no more states and elements than these.
_MOST_STATES, _MOST_ELEMENTS = 12, 50_000
_STEPS_PER_PIECE = 24


class Path(NamedTuple):
    """The times and states of a solver's steps, and its dense output."""

    t: Array
    y: Array
    sol: OdeSolution


class Flow(Constant):
    """``y' = rates(t, y, *leaves)`` for a real vector ``y``, from ``start`` over ``span``.

    It solves the ODE again, when a gradient needs it: with dense output, and more tightly than the
    user did, since the derivative inherits the errors of the solution. Every attribute is constant.

    Args:
        values: The leaves.
        options: The keywords for `solve_ivp`, with the user's ``rtol`` and ``atol``.
        seen: The times and states that the user's solver gave.
        breaks: Times that no step may pass over.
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
        breaks: Sequence[float] = (),
    ) -> None:
        self.call, self.rates, self.span, self.start, self.values = call, rates, span, start, values
        self.options, self._seen = options, seen
        self.direction = 1.0 if span[1] >= span[0] else -1.0
        low, high = sorted(span)
        margin = min(8 * np.spacing(max(abs(low), abs(high))), (high - low) / 2)
        self._interior = low + margin, high - margin
        self.breaks = sorted({t for t in breaks if low + 8 * margin < t < high - 8 * margin})
        self.tolerance = float(np.clip(np.min(options["rtol"]), 1e-12, 1e-4))
        # The path's own settings. A relaxation oscillator's derivative magnifies its errors.
        self._rtol, self._max_step = min(self.tolerance / 10, 1e-6), options["max_step"]

    def pulled(self, t: float, y: Array, leaves: Sequence[Any], dy: Array) -> tuple[Any, ...]:
        """The cotangents of ``y`` and of each leaf, from that of the rates."""
        return pull(lambda y, *leaves: self.rates(t, y, *leaves), (y, *leaves), dy)

    def jacobian(self, t: float) -> Array:
        """What `pulled` gives for each unit vector, as the rows of a matrix, on the solution."""
        # Two inputs that were one array would be tied, and share one cotangent.
        inputs = [x.copy() if isinstance(x, np.ndarray) else x for x in self._inputs(t)]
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
        stops, steps, times = self.stops, np.sort(self.path.t), [self._interior[0]]
        # The samples of a piece are a seventh of it apart, and must meet what max_step is set for.
        count = max(6, int(np.ceil(np.ptp(self.span) / (7 * self.options["max_step"]))))
        for stop in np.union1d(stops, np.linspace(*self._interior, count + 1)[1:]):
            within = steps[(times[-1] < steps) & (steps < stop)]
            pieces = np.array_split(within, 1 + len(within) // _STEPS_PER_PIECE)
            times += [*[piece[0] for piece in pieces[1:]], stop]
        # The columns of a float32 leaf are rounded, and no polynomial follows that noise.
        noise = max([32 * np.finfo(np.result_type(x)).eps for x in self.values], default=0.0)
        return Table(self.jacobian, np.unique(times), max(self.tolerance, float(noise)))

    @functools.cached_property
    def path(self) -> Path:
        """The solution."""
        path = self._solve()
        if self._seen is not None and len(self._seen[0]):
            times, states = self._seen
            share = min(0.02, 1000 * np.max(self.options["rtol"]))
            slack = share * np.max(np.abs(states), axis=1) + 100 * self.options["atol"]
            if np.any(np.abs(path.sol(times) - states) > slack[:, None]):
                # Other steps may have passed over a brief event that the user's steps met.
                self._max_step = min(self._max_step, np.ptp(self.span) / 2000)
                path = self._solve()
        return path

    @property
    def _atol(self) -> Array:
        return self.options["atol"] * min(1, self._rtol / max(np.min(self.options["rtol"]), 1e-300))

    def _solve(self, nodes: Array = ()) -> Path:
        """Solve, with a step that ends at each break and at each of some other times."""
        limits = {"rtol": self._rtol, "atol": self._atol, "max_step": self._max_step}
        options = self.options | limits | {"dense_output": True}
        times, states, pieces = [self.span[0]], [self.start], []
        for stop in [*np.union1d(self.breaks, nodes)[:: int(self.direction)], self.span[1]]:
            leg = solve_ivp(self._slope, (times[-1], stop), states[-1].copy(), **options)
            if not leg.success:
                raise self.call.error(
                    "could not be solved to the accuracy that its derivative needs: "
                    f"{leg.message} Try a stiff method, or a larger atol"
                )
            times += list(leg.t[1:])
            states += list(leg.y.T[1:])
            pieces += leg.sol.interpolants
        return Path(np.array(times), np.transpose(states), OdeSolution(times, pieces))

    def _slope(self, t: float, y: Array) -> Array:
        return self.rates(self.inside(t), y, *self.values)

    def at(self, times: Array) -> Array:
        """The states at some times, one to a column."""
        if self.span[0] == self.span[1] or not len(times):
            return np.repeat(self.start[:, None], len(times), axis=1)
        return self.path.sol(times)

    @functools.cached_property
    def _surveys(self) -> list[Survey]:
        """Search along the path, which is made more exact while a switch blurs its Jacobian."""
        while True:
            surveys = self._search()
            nodes = [
                found.mesh[np.abs(found.mesh - t) < 32 * width]
                for found in surveys
                for t, width in found.steep_places()
                if self._is_blurred(t)
            ]
            if self._rtol < 1e-11 or not nodes:
                return surveys
            self._rtol, self.tolerance = self._rtol / 100, min(self.tolerance, 1e-6)
            self.path = self._solve(np.setdiff1d(np.concatenate(nodes), self._interior))

    def _is_blurred(self, t: float) -> bool:
        """Tell whether the rates bend within the error that the state may have."""
        y = self.path.sol(t)
        error = 30 * (self._rtol * np.abs(y) + self._atol) * probe(len(y))
        low, middle, high = (
            evaluated(self.rates, t, [y + k * error, *self.values]) for k in (-1, 0, 1)
        )
        usual = np.ptp(self.path.y, axis=1) / np.ptp(self.span)
        sizes = np.abs(low) + np.abs(high) + usual
        return bool(np.any(np.abs(low - 2 * middle + high) > 1e-4 * sizes))

    def _search(self) -> list[Survey]:
        surveys = []
        for mesh in self._meshes_to_search():
            found = survey(self.rates, mesh, self._inputs)
            if found.moving is not None:
                raise self.call.error(
                    f"has a right side that jumps near t = {found.moving:.6g}, at a time or state "
                    "that depends on what is differentiated. (For a second derivative, a kink is "
                    "enough.) Stop there, at the end of t_span or with a terminal event, and solve "
                    "again from that point with the other right side. Or smooth the jump"
                )
            surveys.append(found)
        return surveys

    @functools.cached_property
    def steep_places(self) -> list[tuple[float, float]]:
        """The time and the duration of each brief change in the rates."""
        return [place for found in self._surveys for place in found.steep_places()]

    @functools.cached_property
    def stops(self) -> list[float]:
        """The times that the adjoint must not step over. It is an error if a jump moves."""
        jumps = [t for found in self._surveys for t in found.fixed]
        return [*self.breaks, *jumps, *[t for t, _ in self.steep_places]]

    def _meshes_to_search(self) -> list[Array]:
        return [np.clip(self.path.t, *self._interior)]

    def _inputs(self, t: float) -> list[Any]:
        return [self.path.sol(t), *self.values]


class Tangent(Flow):
    """A flow beside its derivative in one direction. The leaves are followed by their tangents."""

    def __init__(self, base: Flow, start: Array, tangents: Sequence[Any]) -> None:
        self._base, self._tangents = base, joined([np.zeros(0), *tangents])
        shared = {name: base.options[name] for name in ("method", "rtol", "max_step")}
        # From a state at rest, the first steps would be too long to see what moves it.
        shared["max_step"] = min(shared["max_step"], np.ptp(base.span) / 16 or np.inf)
        atol = np.broadcast_to(base.options["atol"], base.start.shape)
        super().__init__(
            base.call,
            self._rates,
            base.span,
            np.concatenate([base.start, start]),
            [*base.values, *tangents],
            shared | {"atol": np.concatenate([atol, atol])},
            breaks=[*base.breaks, *[t for t, _ in base.steep_places]],
        )
        self._rtol, self.tolerance = base._rtol, base.tolerance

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
