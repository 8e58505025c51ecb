"""The implicit function theorem: the one rule behind every root, optimum and linear solve.

If ``residual(z, leaves)`` is zero, the cotangent ``dz`` is pulled back in two steps: solve
``J.T @ u = dz``, where ``J`` is the Jacobian in ``z``, and pull ``-u`` back through the residual.
The first step is itself an equation, so the rule has derivatives of every order.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait import rules
from plait.rules.engine import is_active

from ._call import Call, Given
from ._engine import Constant, constant, is_needed, needed, plainly, pull
from ._inverses import Inverse, invert, probe
from ._types import Array, Function, Pullback
from ._vectors import flat, shaped

_SINGULAR_JACOBIAN = (
    "found an answer at which the Jacobian is singular, or nearly so, so the answer has no "
    "derivative. It may be a repeated root, or one of many equally good answers. Remove what "
    "is redundant, or regularise the problem"
)
NOT_A_SOLUTION = (
    "gave an answer at which its equations do not hold, so the answer has no derivative. The "
    "solver may have stopped early, or at a kink or a jump. Tighten its tolerances, or make the "
    "function smooth"
)


class Examined(NamedTuple):
    """What is known of an answer. The last two are by element where the inverse is diagonal."""

    correction: Array
    inverse: Inverse
    is_singular: Any = False
    is_unsolved: Any = False


class Equation(Constant):
    """``residual(z, *leaves) == 0`` for a real vector ``z``, with the answer that a solver found.

    Args:
        invert: Gives the value and the inverse Jacobian of a function of ``z`` alone.
        inverse: The inverse Jacobian, for a linear equation. Its answer is taken on trust.
    """

    def __init__(
        self,
        call: Call,
        residual: Function,
        answer: Array,
        *,
        invert: Function = invert,
        inverse: Inverse | None = None,
    ) -> None:
        self.call, self.residual, self.answer, self._invert = call, residual, answer, invert
        self._examined = None if inverse is None else Examined(np.zeros(len(answer)), inverse)

    def examine(self, values: Sequence[Any]) -> Examined:
        """Follow Newton's method from the answer, which both checks it and improves it.

        At a simple root the steps shrink fast, and the Jacobian settles. At a repeated root it
        halves with each step, however close the answer is. At a kink, or where the solver stopped
        early, the steps stay long.
        """
        if self._examined is not None:
            return self._examined
        z, weights = self.answer, probe(len(self.answer))

        def newton(z: Array) -> tuple[Array, Inverse, Array]:
            value, inverse = self._invert(lambda z: self.residual(z, *values), z)
            return -inverse.solve(value), inverse, inverse.solve_transposed(weights)

        step, inverse, slope = newton(z)
        size, correction = inverse.size, np.zeros(len(z))
        is_regular = np.isfinite(size(slope))
        is_moving = is_near = size(step) <= 0.05 * size(z) + 1e-3
        if np.any(size(step) == 0) and np.any(z):
            # Beside a repeated root the residual may round to zero, which leaves no step to take.
            change = size(newton(z * (1 - 1e-7))[2] - slope)
            is_regular = is_regular & ~(change > size(slope) / 4)
        for _ in range(8):
            if not np.any(is_moving & (step != 0)):
                break
            correction = correction + np.where(is_moving, step, 0)
            last_step, last_slope = step, slope
            step, inverse, slope = newton(z + correction)
            is_steady = size(slope - last_slope) <= size(last_slope) / 4
            is_regular = np.where(is_moving, is_steady, is_regular)
            is_exact = np.abs(step) <= 1e-6 * (np.abs(z) + np.abs(correction)) + 1e-12 * size(z)
            is_moving = is_moving & (size(step) <= size(last_step) / 2) & (size(~is_exact) > 0)
        # A short step may be only noise. Each unknown is judged, or a large one would hide others.
        allowed = np.minimum(1e-3 * size(z), 0.05 * np.abs(z) + 1e-6 * size(z)) + 1e-7
        is_solved = is_near & (size(step / allowed) <= 1)
        self._examined = Examined(correction, inverse, ~is_regular, ~is_solved)
        return self._examined

    def solve_transposed(self, values: Sequence[Any], dz: Array, is_used: Any) -> Array:
        """Give ``u`` from ``J.T @ u``, or raise if an element that is used has no derivative."""
        examined = self.examine(values)
        if np.any(examined.is_singular & is_used):
            raise self.call.error(_SINGULAR_JACOBIAN)
        if np.any(examined.is_unsolved & is_used):
            raise self.call.error(NOT_A_SOLUTION)
        u = examined.inverse.solve_transposed(dz)
        if np.isfinite(dz).all() and not np.isfinite(u).all():
            raise self.call.error(_SINGULAR_JACOBIAN)
        return u

    def transposed(self, values: Sequence[Any], dz: Array, is_used: Any) -> "Equation":
        """The equation ``J.T @ u == dz``, whose leaves are ``z``, ``dz`` and those of this one."""
        u = self.solve_transposed(values, dz, is_used)
        forward = self.examine(values).inverse
        inverse = Inverse(forward.solve_transposed, forward.solve)

        def residual(u: Array, z: Array, dz: Array, *leaves: Any) -> Array:
            return pull(lambda z: self.residual(z, *leaves), [z], u)[0] - dz

        return Equation(self.call, residual, u, inverse=inverse)


@rules.primitive
def solution(equation: Equation, *leaves: Any) -> Array:
    """The answer to an equation, as a differentiable function of its leaves."""
    return equation.answer.copy()


@rules.rrule(solution)
def _solution_rule(equation: Equation, *leaves: Any) -> tuple[Array, Pullback]:
    z = solution(equation, *leaves)

    def pullback(dz: Array) -> tuple[Any, ...]:
        if not is_needed(dz):
            return (None,) * (1 + len(leaves))
        equation.call.look_back()
        values, is_used = constant(leaves), is_active(dz) or dz != 0
        transpose = functools.partial(equation.transposed, values, constant(dz), is_used)
        transposed = plainly(transpose, (dz, *leaves))
        exact = z + equation.examine(values).correction
        u = solution(transposed, exact, dz, *leaves)
        return None, *needed(pull(lambda *leaves: equation.residual(exact, *leaves), leaves, -u))

    return z, pullback


def root(call: Call, answer: Any, residual: Function, **options: Any) -> Any:
    """Give an answer its derivative, as the root of ``residual(z, given)``."""
    like = np.array(answer)

    def of_leaves(z: Array, *leaves: Any) -> Array:
        value = flat(residual(shaped(z, like), call.given(leaves)))
        if len(value) != len(z):
            raise call.error(
                f"has {len(value)} equations for {len(z)} unknowns, so they do not settle the "
                "derivative. Give one equation for each unknown"
            )
        return value

    equation = Equation(call, of_leaves, flat(like), **options)

    def formula(given: Given) -> Array:
        return solution(equation, *given.leaves)

    return call.attach(answer, formula)
