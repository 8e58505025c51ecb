"""An optimum, as the root of its conditions of optimality.

The gradient of the Lagrangian is zero there, and so is the margin of each constraint that binds.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import nnls

from plait import rules

from ._call import Call, Given
from ._engine import Constant, linearise, needed, plainly, pull
from ._equation import NOT_A_SOLUTION, Equation, solution
from ._inverses import invert
from ._types import Array, Function, Pullback
from ._vectors import flat, shaped, unit_vector

# Gives each constraint as (lower, value, upper). An equality has lower == upper.
Limits = Callable[[Any, Given], Sequence[tuple[Any, Any, Any]]]


class Optimum(Constant):
    """The minimum of ``objective(x, given)`` within some limits, as a solver found it.

    An objective with several elements stands for so many separate problems.
    """

    def __init__(
        self, call: Call, answer: Any, objective: Function, limits: Limits = lambda x, given: ()
    ) -> None:
        self.call, self._answer, self._like = call, answer, np.array(answer)
        self._objective, self._limits = objective, limits
        self._binding = np.zeros(0, int)
        self._equation: Equation | None = None

    def place(self) -> Any:
        """The answer, with its derivative."""
        return self.call.attach(self._answer, lambda given: self._point(given)[: self._like.size])

    def value(self, value: Any) -> Any:
        """The objective at the answer, with its derivative."""
        return self.call.attach(
            value, lambda given: _least(self, self._point(given), *given.leaves)
        )

    def _point(self, given: Given) -> Array:
        """The answer, followed by the multipliers of the constraints that bind."""
        if self._equation is None:
            self._equation = plainly(self._settle, given.leaves)
        return solution(self._equation, *given.leaves)

    def _margins(self, x: Array, given: Given) -> Array:
        """How far each constraint is above its lower limit, and then below its upper one."""
        limits = self._limits(shaped(x, self._like), given)
        above = [flat(flat(value) - flat(lower)) for lower, value, _ in limits]
        below = [flat(flat(upper) - flat(value)) for _, value, upper in limits]
        return np.concatenate([*above, *below]) if limits else np.zeros(0)

    def lagrangian(self, z: Array, *leaves: Any) -> Array:
        """The objective, less the binding margins times their multipliers."""
        x, given = z[: self._like.size], self.call.given(leaves)
        value = flat(self._objective(shaped(x, self._like), given))
        if not len(self._binding):
            return value
        return value - z[len(x) :] @ self._margins(x, given)[self._binding]

    def _conditions(self, z: Array, *leaves: Any) -> Array:
        return pull(lambda z: np.sum(self.lagrangian(z, *leaves)), [z])[0]

    def _settle(self) -> Equation:
        """Find the constraints that bind.

        A solver may stop short of them, so nearness is only a first guess. It is corrected until
        Newton's step breaks no constraint, and leaves no multiplier of the wrong sign.
        """
        x, values = flat(self._like), self.call.values
        given = self.call.given(values)
        if not np.isfinite(self._margins(x, given)).any():
            return Equation(self.call, self._conditions, x)
        margins, transposed = linearise(lambda x: self._margins(x, given), x)
        normals = np.zeros((len(margins), len(x)))
        for at in np.flatnonzero(np.isfinite(margins)):
            normals[at] = transposed(unit_vector(len(margins), at))
        lower, upper = np.split(margins, 2)
        is_equality = np.concatenate([lower == -upper, np.zeros(len(upper), bool)])
        is_inequality = np.tile(lower != -upper, 2) & np.isfinite(margins)
        slack = np.linalg.norm(normals, axis=1) * (1 + np.max(np.abs(x)))
        gradient = self._conditions(x, *values)
        is_near = is_inequality & (margins <= 1e-3 * slack)
        binds = is_equality | _pressed(gradient, normals, is_equality, is_near)
        for _ in range(20):
            self._binding = np.flatnonzero(binds)
            z = np.concatenate([x, np.linalg.lstsq(normals[binds].T, gradient)[0]])
            value, inverse = invert(lambda z: self._conditions(z, *values), z)
            step = -inverse.solve(value)
            if not np.isfinite(step).all():
                break
            z[len(x) :] += step[len(x) :]
            is_broken = margins + normals @ step[: len(x)] < -1e-12 * slack
            wanted = is_equality | (is_inequality & ~binds & is_broken)
            wanted[self._binding] |= z[len(x) :] >= 0
            if np.array_equal(wanted, binds):
                break
            binds = wanted
        else:
            raise self.call.error(NOT_A_SOLUTION)
        return Equation(self.call, self._conditions, z)

    def correction(self, is_used: Array) -> Array:
        """The step to the exact optimum, which must be stationary but need not be the only one."""
        equation: Any = self._equation
        examined = equation.examine(self.call.values)
        is_doubtful = examined.is_singular | examined.is_unsolved
        if np.any(is_doubtful & is_used):
            is_stationary = _is_stationary(
                lambda z: self._conditions(z, *self.call.values),
                equation.answer,
                examined.inverse.size,
            )
            if np.any(is_doubtful & is_used & ~is_stationary):
                raise self.call.error(NOT_A_SOLUTION)
        return np.where(is_doubtful, 0, examined.correction)


def _is_stationary(gradient_at: Function, z: Array, size: Function) -> Array:
    """Tell the floor of a valley from a slope or a kink, where Newton's method cannot."""
    gradient = gradient_at(z)
    uphill = gradient / np.maximum(size(gradient), 1e-300)

    def around(away: Array) -> tuple[Array, Array]:
        """The size of the gradient to either side, and its distance from a straight line."""
        ahead, behind = gradient_at(z + away), gradient_at(z - away)
        return np.fmax(size(ahead), size(behind)), size(ahead + behind - 2 * gradient)

    is_slope = size(gradient) > 0.1 * around(uphill * (0.05 * size(z) + 1e-3))[0]
    # Steep walls can hide a kink from that. But its bend does not fade from closer by.
    away = uphill * (0.01 * np.abs(z) + 1e-3)
    (nearby, bend), (_, closer_bend) = around(away), around(away / 8)
    is_kink = (closer_bend > bend / 4) & (closer_bend > 1e-3 * nearby)
    return ~(is_slope | is_kink)


def _pressed(gradient: Array, normals: Array, is_equality: Array, is_near: Array) -> Array:
    """Mark independent constraints, among those that are near, that hold the gradient back."""
    pressed = np.zeros(len(normals), bool)
    if is_near.any():
        columns = np.concatenate([normals[is_near], normals[is_equality], -normals[is_equality]])
        pressed[is_near] = nnls(columns.T, gradient)[0][: np.sum(is_near)] > 0
    return pressed


@rules.primitive
def _least(optimum: Optimum, z: Array, *leaves: Any) -> Array:
    return optimum.lagrangian(z, *leaves)


@rules.rrule(_least)
def _least_rule(optimum: Optimum, z: Array, *leaves: Any) -> tuple[Array, Pullback]:
    """The envelope theorem: to first order, the movement of the optimum changes nothing."""

    def pullback(dy: Array) -> tuple[Any, ...]:
        is_used = dy != 0
        exact = z + plainly(lambda: optimum.correction(is_used), (dy, *leaves))
        return None, None, *needed(pull(lambda *xs: optimum.lagrangian(exact, *xs), leaves, dy))

    return _least(optimum, z, *leaves), pullback
