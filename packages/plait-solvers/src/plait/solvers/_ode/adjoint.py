"""Integrating the adjoint equation backward, along a solution that is known.

The cotangent ``a`` of the state obeys ``-a' = J.T @ a``, and that of the leaves is the integral of
their share of the same pullback. So a step costs the same for any number of leaves. The state is
only looked up, since integrating it backward would be unstable for a dissipative system.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.integrate import RK45, OdeSolution, Radau

from .._types import Array, Function
from .._vectors import joined
from .flow import Flow

LONGEST = 1 / 16  # The longest step, as a share of the span, so that a brief effect is sampled.
MOST_SKIPPED = 6  # A step passes over no more than so many of those that the state needed.
NOISE = 1e-15  # Terms may cancel, so no gradient is surer than this share of the whole effect.


def pull_back(flow: Flow, times: Array, cotangents: Array) -> Array:
    """The cotangents of the start and the leaves, as one vector, from those of some states."""
    is_used = np.any(cotangents != 0, axis=0)
    times, cotangents = times[is_used], cotangents[:, is_used]
    size = len(flow.start)
    total = np.zeros(size + len(joined([np.zeros(0), *flow.values])))
    if not np.isfinite(cotangents).all():
        return total + np.nan
    if np.all(times == flow.span[0]):
        total[:size] = cotangents.sum(axis=1)
        return total
    stops = np.unique([flow.span[0], *times, *flow.stops])[:: -int(flow.direction)]
    sweep = _Sweep(flow, total)
    impulses = np.zeros((len(stops), size))
    np.add.at(
        impulses, np.searchsorted(-flow.direction * stops, -flow.direction * times), cotangents.T
    )
    for at, stop in enumerate(stops):
        if at and sweep.total[:size].any():
            sweep.cross(stops[at - 1], stop)
        sweep.total[:size] += impulses[at]
    return sweep.total


class _Sweep:
    """The backward pass, from one time at which a cotangent comes in to the next.

    Time is counted from the start of each such leg, so that a fast transient there is resolved.

    Attributes:
        total: The cotangent of the state, and then what the leaves have gathered so far.
    """

    def __init__(self, flow: Flow, total: Array) -> None:
        self.total, self._flow, self._size = total, flow, len(flow.start)
        self._duration = abs(flow.span[1] - flow.span[0])
        self._mesh = flow.direction * flow.path.t
        self._step = self._duration * LONGEST
        self._gathered = np.zeros(len(total) - self._size)  # The integral of the absolute value.
        self._peak = np.zeros(len(total) - self._size)
        self._briefest = min([1e-4 * self._duration, *[width for _, width in flow.steep_places]])
        # The user's tolerances say how small a state is negligible. The same goes for cotangents.
        negligible = flow.options["atol"] / max(np.min(flow.options["rtol"]), 1e-300)
        largest = np.max(np.abs(flow.path.y), axis=1)
        self._units = np.where(largest > 0, np.maximum(largest, negligible), 1)
        sizes = np.abs(joined([np.zeros(0), *flow.values]))
        self._leaf_units = np.where(sizes > 1e-10, sizes, 1)
        self._decay = np.clip(np.min(negligible / self._units), 1e-30, 1e-4)

    def cross(self, start: float, stop: float) -> None:
        """Take the cotangents from one time back to an earlier one."""
        self._start, self._length = start, abs(stop - start)
        if self._length <= 128 * np.spacing(max(abs(start), abs(stop))):
            return
        importance = np.max(np.abs(self.total[: self._size]) * self._units)
        self._noise = NOISE / self._flow.tolerance * importance / self._leaf_units
        self._floor = self._decay * importance / self._units
        for done, is_stiff in self._explicit_steps(self._rates, 0.0):
            # An implicit method must first pay for a Jacobian.
            if is_stiff and 6 * (self._length - done) / self._step > 300 + self._size:
                self._cross_stiffly(done)
                return

    def _time(self, done: float) -> float:
        return self._flow.inside(self._start - self._flow.direction * done)

    def _rates(self, done: float, cotangent: Array) -> Array:
        flow, t = self._flow, self._time(done)
        if flow.table is not None and (jacobian := flow.table.at(t)) is not None:
            return flow.direction * cotangent @ jacobian
        rates = joined(flow.pulled(t, flow.path.sol(t), flow.values, flow.direction * cotangent))
        if not np.isfinite(rates).all():
            raise flow.call.error(
                f"has a right side whose derivative is not finite at t = {t:.6g}. Keep the state "
                "away from the point where it is singular, such as the zero of a square root"
            )
        return rates

    def _longest_step(self, done: float) -> float:
        now = self._flow.direction * self._start - done
        far = np.searchsorted(self._mesh, now) - 1 - MOST_SKIPPED
        limit = min(self._duration * LONGEST, self._flow.options["max_step"])
        return float(limit if far < 0 else min(limit, now - self._mesh[far]))

    def _explicit_steps(self, rates: Function, done: float) -> Iterator[tuple[float, bool]]:
        """Take Dormand and Prince's steps. After each, tell whether stability limits them."""
        size, slopes = self._size, np.empty((7, len(self.total)))
        slopes[0], limited = rates(done, self.total[:size]), 0
        while (left := self._length - done) > 0:
            wanted = min(self._step, self._longest_step(done))
            step = left / np.ceil(left / wanted - 0.05) if left > wanted else left
            for stage in range(1, 6):
                trial = self.total[:size] + step * RK45.A[stage, :stage] @ slopes[:stage, :size]
                slopes[stage] = rates(done + step * RK45.C[stage], trial)
            total = self.total + step * RK45.B @ slopes[:6]
            slopes[6] = rates(done + step, total[:size])
            error = self._error(step, slopes, total)
            growth = np.clip(0.9 * max(error, 1e-10) ** -0.2, 0.2, 5)
            self._step = step * growth if growth < 5 else max(5 * step, self._step)
            if error > 1 and step > 16 * np.spacing(done + step):
                continue
            # The last two stages are at the same time, so they give the largest rate of decay.
            gap = np.linalg.norm((total[:size] - trial) * self._units)
            change = np.linalg.norm((slopes[6, :size] - slopes[5, :size]) * self._units)
            limited += bool(step * change > 2 * gap)
            self._gathered += step * np.mean(np.abs(slopes[:, size:]), axis=0)
            self.total, slopes[0] = total, slopes[6]
            done = self._length if step == left else done + step
            yield done, limited >= 5

    def _error(self, step: float, slopes: Array, total: Array) -> float:
        """The error of a step over what is allowed. Each leaf's is judged by its own size."""
        size = self._size
        self._peak = np.maximum(self._peak, np.max(np.abs(slopes[:, size:]), axis=0))
        # A leaf whose effect starts with a jump has gathered nothing yet.
        of_leaves = np.maximum(self._gathered, self._briefest * self._peak)
        of_leaves = np.maximum(of_leaves, self._noise)
        of_state = np.maximum(np.abs(total[:size]), np.abs(self.total[:size])) + self._floor
        tolerance = self._flow.tolerance  # The leaves' errors add up, while their terms may cancel.
        allowed = np.concatenate([tolerance * of_state, min(tolerance, 1e-5) * of_leaves]) + 1e-300
        return float(np.max(np.abs(step * RK45.E @ slopes) / allowed))

    def _cross_stiffly(self, done: float) -> None:
        """Solve for the state's cotangent implicitly, and then integrate those of the leaves."""
        size, tolerance = self._size, self._flow.tolerance
        solver = Radau(
            lambda done, cotangent: self._rates(done, cotangent)[:size],
            *(done, self.total[:size], self._length),
            rtol=tolerance,
            atol=tolerance * self._floor,
            first_step=self._step,
            **self._jacobian(),
        )
        ends, pieces = [done], []
        while solver.status == "running":
            solver.max_step = self._longest_step(solver.t)
            if message := solver.step():
                raise self._flow.call.error(f"has an adjoint that could not be solved: {message}")
            ends.append(solver.t)
            pieces.append(solver.dense_output())
        cotangent, step = OdeSolution(ends, pieces), self._step

        def of_leaves(done: float, _: Array) -> Array:
            return np.concatenate([np.zeros(size), self._rates(done, cotangent(done))[size:]])

        for _ in self._explicit_steps(of_leaves, done) if len(self._peak) else ():
            pass
        self.total[:size], self._step = solver.y, step

    def _jacobian(self) -> dict[str, Any]:
        """Pass on what the user said of the Jacobian. It only speeds the steps."""
        flow = self._flow
        jacobian, pattern = flow.options.get("jac"), flow.options.get("jac_sparsity")
        bands = flow.options.get("lband"), flow.options.get("uband")
        if bands != (None, None):
            offsets = range(-(bands[0] or 0), (bands[1] or 0) + 1)
            pattern = sum(sparse.eye(self._size, k=offset) for offset in offsets)
        elif jacobian is not None:

            def transposed(done: float, _: Array) -> Any:
                t = self._time(done)
                matrix = jacobian(t, flow.path.sol(t)) if callable(jacobian) else jacobian
                return flow.direction * (
                    matrix.T if sparse.issparse(matrix) else np.transpose(matrix)
                )

            return {"jac": transposed}
        return {} if pattern is None else {"jac_sparsity": sparse.csc_matrix(pattern).T}
