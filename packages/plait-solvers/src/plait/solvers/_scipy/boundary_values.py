"""`solve_bvp`. The nodes of its result keep their places as fractions of the range."""

import math
from typing import Any

import numpy as np
from scipy import integrate, interpolate

from plait.rules.engine import as_array, holds_coefficients, is_active

from .._call import Call, Given, rule_of
from .._collocation import BoundaryProblem
from .._engine import constant
from .._types import Array
from .._vectors import complex_from, flat, flat_or_empty, shaped


@rule_of(integrate.solve_bvp)
def solve_bvp(call: Call) -> Any:
    result = call.run()
    fractions = (result.x - result.x[0]) / (result.x[-1] - result.x[0])
    spline = _Spline(call, result.sol, _problem_of(call, result, fractions), result)
    problem = spline.problem

    def nodes(given: Given) -> Array:
        start, stop = _ends(given)
        return start + (stop - start) * fractions

    result["x"] = call.attach(result.x, nodes)
    for name, order in (("y", 0), ("yp", 1)):
        result[name] = spline.attach(result[name], result.x, order)
    if result.p is not None:
        p = call.attach(result.p, lambda given: problem.solve(given)[3])
        result["p"] = call.unless(result.success, result.message, p)
    result["sol"] = spline
    return result


def _ends(given: Given) -> tuple[Array, Array]:
    x = flat(given.x)
    return x[0], x[-1]


def _problem_of(call: Call, result: Any, fractions: Array) -> BoundaryProblem:
    is_complex, dense = np.iscomplexobj(result.y), result.sol
    start, stop = result.x[0], result.x[-1]
    like_p = None if result.p is None else np.array(result.p)

    def real(y: Array) -> Array:
        return np.concatenate([np.real(y), np.imag(y)]) if is_complex else y

    def own(y: Array) -> Array:
        return complex_from(y) if is_complex else y

    def parameters(p: Array) -> list[Array]:
        return [] if like_p is None else [shaped(p, like_p)]

    def rates(x: Array, y: Array, p: Array, given: Given) -> Array:
        slopes = as_array(given.fun(x, own(y), *parameters(p)))
        return real(slopes if given.S is None else _with_singular_term(slopes, x, own(y), given))

    def conditions(first: Array, last: Array, p: Array, given: Given) -> Array:
        return real(as_array(given.bc(own(first), own(last), *parameters(p))))

    return BoundaryProblem(
        call,
        (rates, conditions, _ends),
        fractions,
        lambda fractions: real(dense(start + (stop - start) * fractions)),
        flat_or_empty(like_p),
        call.plain.tol,
    )


def _with_singular_term(slopes: Array, x: Array, y: Array, given: Given) -> Array:
    """Add ``S @ y / (x - a)``. At ``a`` itself that tends to ``S @ y'``."""
    matrix, distance = as_array(given.S) * 1.0, x - _ends(given)[0]
    at_start = np.linalg.pinv(np.eye(len(matrix)) - matrix) @ slopes
    elsewhere = slopes + matrix @ y / np.where(distance == 0, 1, distance)
    return np.where(distance == 0, at_start, elsewhere)


def _cubic(x: Array, y: Array, slopes: Array, points: Array, order: int) -> Array:
    """A derivative of the piecewise cubic that has these values and slopes, at some points."""
    left = np.clip(np.searchsorted(constant(x), constant(points)) - 1, 0, len(x) - 2)
    step, offset = x[left + 1] - x[left], points - x[left]
    chord = (y[:, left + 1] - y[:, left]) / step
    excess = slopes[:, left] + slopes[:, left + 1] - 2 * chord
    terms = [
        y[:, left],
        slopes[:, left],
        (chord - slopes[:, left] - excess) / step,
        excess / step**2,
    ]
    total = 0 * chord
    for power in range(3, order - 1, -1):
        total = total * offset + math.perm(power, order) * terms[power]
    return total


class _Spline(interpolate.PPoly):  # type: ignore[misc]
    """SciPy's solution, whose values have derivatives. Its other methods are refused."""

    def __init__(self, call: Call, spline: Any, problem: BoundaryProblem, result: Any) -> None:
        self.problem, self._call, self._spline = problem, call, spline
        self._leaves = call.lasting_leaves()
        self._outcome = result.success, result.message

    def __getattr__(self, name: str) -> Any:
        """SciPy's other methods come here for the coefficients, which this object lacks."""
        if name.startswith("__") or "_spline" not in vars(self):
            raise AttributeError(name)
        if holds_coefficients(name) and any(map(is_active, self._leaves)):
            raise self._call.error("gives a spline that must be called, as sol(x) or sol(x, 1)")
        return getattr(self._spline, name)

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Array:
        return self.attach(self._spline(constant(x), nu, extrapolate), flat(x), nu)

    def attach(self, value: Array, points: Array, order: int) -> Array:
        """Give their derivatives to the values that SciPy's spline has at some points."""
        problem = self.problem
        value = self._call.attach_at(
            self._leaves,
            value,
            lambda given, points: _cubic(*problem.solve(given)[:3], points, order),
            points,
        )
        return self._call.unless(*self._outcome, value)
