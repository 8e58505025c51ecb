"""A boundary value problem as an equation: the collocation of `solve_bvp`, on a mesh of our own.

SciPy's mesh resolves the solution, which may be flat where its derivative is not. So the mesh is
halved until the derivative stops changing.
"""

import functools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from plait import rules

from ._call import Call, Given
from ._engine import Constant, linearise, plainly, pull
from ._equation import Equation, solution
from ._inverses import SINGULAR, Inverse, probe
from ._jumps import Survey, survey
from ._types import Array, Function, Pullback
from ._vectors import flat, joined, unit_vector

_MOST_NODES = 50_000


class BoundaryProblem(Constant):
    """``y' = rates(x, y, p, given)`` with ``conditions(ya, yb, p, given) == 0``, all real.

    Args:
        ends: Gives the two ends of the range, from the call's arguments.
        mesh: The solver's nodes, as fractions of the range.
        found: Gives the solver's states at such fractions, one to a column.
        p: The unknown parameters that it found.
    """

    def __init__(
        self,
        call: Call,
        functions: tuple[Function, Function, Function],
        mesh: Array,
        found: Function,
        p: Array,
        tolerance: float,
    ) -> None:
        self._call, self._mesh, self._found, self._p = call, mesh, found, p
        self._rates, self._conditions, self._ends = functions
        self._size, self._tolerance = len(found(mesh[:1])), float(np.clip(tolerance, 1e-9, 1e-4))
        self._settled: tuple[Array, Equation] | None = None
        self._is_smooth = False

    def solve(self, given: Given) -> tuple[Array, Array, Array, Array]:
        """The nodes, the states and their slopes there, and the parameters, all differentiable."""
        if self._settled is None:
            self._settled = plainly(self._settle, given.leaves)
        mesh, equation = self._settled
        z = solution(equation, *given.leaves)
        y, p = self._parts(_watched(self, 0, z, z))
        x = self._nodes(mesh, given)
        return x, y, self._rates(x, y, p, given), p

    def _nodes(self, mesh: Array, given: Given) -> Array:
        start, stop = self._ends(given)
        return start + (stop - start) * mesh

    def _parts(self, z: Array) -> tuple[Array, Array]:
        count = len(z) - len(self._p)
        return np.reshape(z[:count], (-1, self._size)).T, z[count:]

    def _residual(self, mesh: Array, z: Array, *leaves: Any) -> Array:
        given, (y, p) = self._call.given(leaves), self._parts(z)
        x = self._nodes(mesh, given)
        steps, slopes = x[1:] - x[:-1], self._rates(x, y, p, given)
        middles = (y[:, 1:] + y[:, :-1]) / 2 - steps / 8 * (slopes[:, 1:] - slopes[:, :-1])
        midway = self._rates(x[:-1] + steps / 2, middles, p, given)
        gaps = y[:, 1:] - y[:, :-1] - steps / 6 * (slopes[:, :-1] + 4 * midway + slopes[:, 1:])
        return joined([gaps.T, self._conditions(y[:, 0], y[:, -1], p, given)])

    def _settle(self) -> tuple[Array, Equation]:
        found = self._survey(self._rates_at)
        finer = found.mesh[1:-1] if found.steep_places() else []
        mesh = np.unique([*self._mesh, *found.fixed, *finer])
        while len(mesh) < 32:
            mesh = _halved(mesh)
        coarse, last = mesh, None
        weights = probe(self._size * len(mesh) + len(self._p))
        while len(mesh) < _MOST_NODES:
            z = joined([self._found(mesh).T, self._p])
            residual = functools.partial(self._residual, mesh)
            equation = Equation(self._call, residual, z, invert=self._invert)
            nodes = np.searchsorted(mesh, coarse)[:, None] * self._size + np.arange(self._size)
            cotangent = np.zeros(len(z))
            cotangent[np.r_[nodes.ravel(), len(z) - len(self._p) : len(z)]] = weights
            gradient = joined(
                pull(functools.partial(solution, equation), self._call.values, cotangent)
            )
            allowed = self._tolerance * (np.abs(gradient) + 1e-3 * np.max(np.abs(gradient)))
            # The error falls sixteenfold with each halving.
            if last is not None and np.all(np.abs(gradient - last) <= 8 * allowed):
                exact = z + equation.examine(self._call.values).correction
                return mesh, Equation(self._call, residual, exact, invert=self._invert)
            mesh, last = _halved(mesh), gradient
        raise self._call.error(
            f"has a derivative that did not settle on {_MOST_NODES} nodes. Smooth the right side"
        )

    def check_kinks(self) -> None:
        """Raise if the derivative of the rates has a jump that moves."""
        weights = probe(self._size)

        def pulled(fraction: float, *inputs: Any) -> Array:
            return joined(pull(functools.partial(self._rates_at, fraction), inputs, weights))

        if not self._is_smooth:
            self._survey(pulled)
        self._is_smooth = True

    def _rates_at(self, fraction: float, y: Array, *leaves: Any) -> Array:
        given = self._call.given(leaves)
        return flat(self._rates(self._nodes(np.array([fraction]), given), y, self._p, given))

    def _survey(self, rates: Function) -> Survey:
        def inputs(fraction: float) -> list[Any]:
            return [self._found(np.array([fraction])), *self._call.values]

        found = survey(rates, np.clip(self._mesh, 1e-7, 1 - 1e-7), inputs)
        if found.moving is not None:
            raise self._call.error(
                "has a right side that jumps at a place or state that depends on what is "
                "differentiated. (For a second derivative, a kink is enough.) Smooth the jump, or "
                "solve the pieces as one larger system"
            )
        return found

    def _invert(self, residual: Function, z: Array) -> tuple[Array, Inverse]:
        """An interval involves only its two nodes, so one pullback serves every other interval."""
        size, count = self._size, len(z) - len(self._p)
        gaps = count - size
        value, transposed = linearise(residual, z)
        rows, columns, entries = [], [], []
        for first in range(2 * size):
            group = np.arange(first, gaps, 2 * size)
            near = (group - group % size)[:, None] + np.arange(2 * size)
            rows.append(np.repeat(group, 2 * size))
            columns.append(near.ravel())
            entries.append(transposed(1.0 * np.isin(np.arange(len(z)), group))[near.ravel()])
        for row in range(gaps, len(z)):
            slopes = transposed(unit_vector(len(z), row))[:count]
            columns.append(np.flatnonzero(slopes))
            rows.append(np.full(len(columns[-1]), row))
            entries.append(slopes[columns[-1]])
        direct = linearise(transposed, np.ones(len(z)))[1] if len(self._p) else transposed
        for column in range(count, len(z)):
            rows.append(np.arange(len(z)))
            columns.append(np.full(len(z), column))
            entries.append(direct(unit_vector(len(z), column)))
        places = np.concatenate(rows), np.concatenate(columns)
        try:
            factors = splu(sparse.csc_array((np.concatenate(entries), places), shape=(len(z),) * 2))
        except RuntimeError:
            return value, SINGULAR
        return value, Inverse(factors.solve, lambda x: factors.solve(x, "T"))


@rules.primitive
def _watched(problem: BoundaryProblem, order: int, x: Array, z: Array) -> Array:
    """Give ``x``, which is the answer ``z`` or a cotangent that has been pulled ``order`` times.

    Only a second derivative needs the search for kinks, and this tells when one is taken.
    """
    return x.copy()


@rules.rrule(_watched)
def _watched_rule(
    problem: BoundaryProblem, order: int, x: Array, z: Array
) -> tuple[Array, Pullback]:
    def pullback(dx: Array) -> tuple[Any, ...]:
        if order:
            plainly(problem.check_kinks, (dx, z))
        return None, None, dx if order else _watched(problem, 1, dx, z), None

    return _watched(problem, order, x, z), pullback


def _halved(mesh: Array) -> Array:
    is_wide = np.diff(mesh) > 1e-9  # The two sides of a jump stay as they are.
    return np.union1d(mesh, (mesh[:-1] + mesh[1:])[is_wide] / 2)
