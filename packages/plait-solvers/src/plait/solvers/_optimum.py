"""An optimum, as the root of its conditions of optimality.

The gradient of the Lagrangian is zero there, and so is the margin of each constraint that binds.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import nnls

from plait import rules

from ._call import Call, Given
from ._engine import (
    Array,
    Constant,
    Function,
    Pullback,
    flat,
    linearise,
    needed,
    plainly,
    pull,
    shaped,
)
from ._equation import NOT_A_SOLUTION, Equation, solution
from ._inverses import invert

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
            normals[at] = transposed(1.0 * (np.arange(len(margins)) == at))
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
        return Equation(self.call, self._conditions, z)

    def correction(self, is_used: Array) -> Array:
        """The step to the exact optimum, which must be stationary but need not be the only one."""
        equation: Any = self._equation
        examined = equation.examine(self.call.values)
        is_doubtful = examined.is_singular | examined.is_unsolved
        if not np.any(is_doubtful & is_used):
            return np.where(is_doubtful, 0, examined.correction)
        # In a flat valley the gradient is far smaller than a little way off. At a kink it is not.
        z, size = equation.answer, examined.inverse.size
        gradient = self._conditions(z, *self.call.values)
        away = gradient / np.maximum(size(gradient), 1e-300) * (0.05 * size(z) + 1e-3)
        nearby = [size(self._conditions(z + sign * away, *self.call.values)) for sign in (1, -1)]
        if np.any(is_doubtful & is_used & (size(gradient) > 0.1 * np.fmax(*nearby))):
            raise self.call.error(NOT_A_SOLUTION)
        return np.where(is_doubtful, 0, examined.correction)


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
