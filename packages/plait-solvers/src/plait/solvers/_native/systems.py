"""Many equations at once: `fsolve`, and `newton` from an array of starts."""

from typing import Any

import numpy as np
from scipy import optimize

from plait.rules.native import decline, in_python, native_form, pull, subroutine, traced, with_slope

from .._types import Array, Function
from . import HandOver
from .arguments import probe, vector, with_args

_LARGEST_DENSE = 400
_WORST_CONDITION = 1e12


@native_form(optimize.fsolve)
def fsolve(func: Function, x0: Any, args: Any = (), **options: Any) -> Array:
    for name in options:
        if name not in ("xtol", "maxfev", "band", "epsfcn", "factor"):
            decline(f"fsolve is not compiled with {name}")
    start, residual = vector(np.ravel(np.array(x0))), with_args(func, args)
    if len(start) > _LARGEST_DENSE:
        raise HandOver
    f, z = traced(residual, start), np.empty(len(start))
    in_python(_run_fsolve, f, (z,), start, options)
    exact, inverse = _examined(z, f, _inverse_at)
    return with_slope(z, inverse @ np.atleast_1d(np.array(residual(exact))), -1.0)


def _run_fsolve(f: Function, outputs: tuple[Array], start: Array, options: Any) -> None:
    z, _, status, _ = optimize.fsolve(lambda z: f(z).copy(), start, full_output=True, **options)
    if status != 1:
        raise HandOver
    outputs[0][:] = z


def each_by_newton(
    residual: Function, slope: Any, curvature: Any, x0: Any, tol: Any, most: int
) -> Array:
    """Solve an equation for each element. All take a step until all have converged."""
    start = vector(x0)
    if len(start) == 1:  # SciPy takes that for a number.
        raise HandOver
    f = traced(residual, start)
    if slope is None:
        z = _secant(f, start, tol, most)
    else:
        bend = None if curvature is None else traced(curvature, start)
        z = _newton(f, traced(slope, start), bend, start, tol, most)
    exact, inverse = _examined(z, f, _diagonal_at)
    return with_slope(z, residual(exact), -inverse)


@subroutine
def _newton(f: Function, slope_of: Function, bend_of: Any, x: Array, tol: Any, most: int) -> Array:
    x = x.copy()
    for _ in range(most):
        value = f(x)
        if np.all(value == 0):
            return x
        slope = slope_of(x)
        step = value / slope
        if bend_of is not None:
            step /= 1 - step * bend_of(x) / slope / 2
        x -= step
        if not np.all(np.isfinite(step)):
            raise HandOver
        if np.all(np.abs(step) < tol):
            return x
    raise HandOver


@subroutine
def _secant(f: Function, start: Array, tol: Any, most: int) -> Array:
    """An element whose last two values are equal stays between its last two places."""
    gap = np.finfo(float).eps ** 0.33
    last, x = start.copy(), start * (1 + gap) + np.where(start >= 0, gap, -gap)
    at_last, value = f(last), f(x)
    is_active, is_open = np.ones(len(x), bool), np.ones(len(x), bool)
    for _ in range(most):
        moves = value != at_last
        step = value * (x - last) / (value - at_last)
        new = np.where(moves, x - step, np.where(is_active, (x + last) / 2, last))
        is_active &= moves
        is_open[:] = np.where(moves, np.abs(step) >= tol, is_open)
        if not np.any(moves):
            raise HandOver
        if not np.any(is_open & moves):
            if np.any(is_open):
                raise HandOver
            return new
        last[:], at_last[:] = x, value
        x[:] = new
        value[:] = f(x)
    raise HandOver


@subroutine
def _diagonal_at(f: Function, z: Array) -> Array:
    """The inverse of a Jacobian that must be diagonal, as a vector."""
    weights = probe(len(z), 0)
    (diagonal,), (weighted,) = pull(f, (0,), np.ones(len(z)), z), pull(f, (0,), weights, z)
    if not np.all(np.abs(weighted - weights * diagonal) < 1e-12 * np.abs(weighted)):
        raise HandOver
    return 1 / diagonal


@subroutine
def _inverse_at(f: Function, z: Array) -> Array:
    """It is scaled first, so that units cannot make it look singular."""
    matrix = np.eye(len(z))
    for row in matrix:
        row[:] = pull(f, (0,), row, z)[0]
    rows = 1 / np.max(np.abs(matrix), axis=1)
    columns = 1 / np.max(np.abs(matrix * rows[:, None]), axis=0)
    inverse = np.linalg.inv(matrix * rows[:, None] * columns)
    if not np.sum(np.abs(inverse)) < _WORST_CONDITION:
        raise HandOver
    return inverse * columns[:, None] * rows


@subroutine
def _examined(z: Array, f: Function, inverse_at: Function) -> tuple[Array, Array]:
    """Check an answer and improve it, as `Equation.examine` does. Give it with the inverse there.

    Each element is judged alone, and one step of Newton's method must be enough.
    """
    inverse = inverse_at(f, z)
    step = -_times(inverse, f(z))
    exact = z + step
    improved = inverse_at(f, exact)
    left = np.abs(_times(improved, f(exact)))
    is_exact = left <= 1e-6 * (np.abs(z) + np.abs(step)) + 1e-15 * np.max(np.abs(z))
    if not np.all(is_exact & (np.abs(step) <= 0.05 * np.abs(z) + 1e-3)):
        raise HandOver
    # Beside a repeated root the residual may round to zero, which leaves no step to take.
    for other in (improved, inverse_at(f, z * (1 - 1e-7))):
        change = _times(np.abs(other - inverse), np.ones(len(z)))
        if not np.all(change <= _times(np.abs(inverse), np.ones(len(z))) / 4):
            raise HandOver
    return exact, improved


def _times(inverse: Array, x: Array) -> Array:
    return inverse * x if inverse.ndim == 1 else np.sum(inverse * x, axis=1)
