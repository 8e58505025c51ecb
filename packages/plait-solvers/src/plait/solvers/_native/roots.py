"""The scalar root finders of `scipy.optimize`."""

from typing import Any

import numpy as np
from scipy import optimize

from plait.rules.native import decline, native_form, pull, record, subroutine, traced, with_slope

from .._types import Function
from . import HandOver, root_finders
from .arguments import with_args
from .root_finders import Found
from .runge_kutta import EPSILON
from .systems import each_by_newton

_XTOL, _RTOL = 2e-12, 4 * EPSILON
_SEARCHES = {name: getattr(root_finders, name) for name in ("bisect", "brenth", "brentq", "ridder")}


def _serve(method: str) -> None:
    @native_form(getattr(optimize, method))
    def form(
        f: Function,
        a: Any,
        b: Any,
        args: Any = (),
        xtol: Any = _XTOL,
        rtol: Any = _RTOL,
        maxiter: int = 100,
        full_output: bool = False,
        disp: bool = True,
    ) -> Any:
        found = _bracketing(method, with_args(f, args), a, b, xtol, rtol, maxiter)
        return (found[0], _report(found, method)) if full_output else found[0]


for _method in _SEARCHES:
    _serve(_method)


@native_form(optimize.newton)
def newton(
    func: Function,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: Any = 1.48e-8,
    maxiter: int = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: Any = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    slope, curvature = with_args(fprime, tuple(args)), with_args(fprime2, tuple(args))
    if np.ndim(x0) and not full_output:
        return each_by_newton(with_args(func, tuple(args)), slope, curvature, x0, tol, maxiter)
    found = _from_a_start(
        with_args(func, tuple(args)), slope, curvature, x0, x1, tol, rtol, maxiter
    )
    return (found[0], _report(found, _name(slope, curvature, found))) if full_output else found[0]


@native_form(optimize.root_scalar)
def root_scalar(
    f: Function,
    args: Any = (),
    method: Any = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Any = None,
    x1: Any = None,
    xtol: Any = None,
    rtol: Any = None,
    maxiter: Any = None,
) -> Any:
    if _is_a_flag(fprime) or _is_a_flag(fprime2):
        given = args, method, bracket, x0, x1, xtol, rtol, maxiter
        return _with_own_slopes(f, fprime, fprime2, *given)
    if method is None and bracket is not None:
        method = "brentq"
    elif method is None and fprime is not None:
        method = "newton" if fprime2 is None else "halley"
    elif method is None:
        method = "newton" if x1 is None else "secant"
    method, residual = method.lower(), with_args(f, args)
    if method in tuple(_SEARCHES):
        limits = _or(xtol, _XTOL), _or(rtol, _RTOL), _or(maxiter, 100)
        return _report(_bracketing(method, residual, bracket[0], bracket[1], *limits), method)
    slope = None if method == "secant" else with_args(fprime, args)
    curvature = with_args(fprime2, args) if method == "halley" else None
    if method == "newton" and slope is None:
        slope = _by_a_difference(residual)
    elif method != _name(slope, curvature, (0.0, 1, 0)):
        decline(f"root_scalar is not compiled with method={method!r} and these arguments")
    limits = _or(xtol, 1.48e-8), _or(rtol, 0.0), _or(maxiter, 50)
    found = _from_a_start(residual, slope, curvature, x0, x1, *limits)
    return _report(found, _name(slope, curvature, found))


def _is_a_flag(derivative: Any) -> bool:
    return derivative is not None and not callable(derivative)


def _with_own_slopes(
    f: Function, first: Any, second: Any, args: Any, method: Any, *rest: Any
) -> Any:
    """The function returns its derivatives too, and SciPy calls it once at each place."""
    whole, (bracket, *starts) = with_args(f, args), rest
    is_set = all([x is None or (_is_a_flag(x) and x) for x in (first, second)])  # noqa: C419
    if bracket is not None or method == "secant" or not is_set:
        decline("root_scalar is not compiled with a flag for a derivative and these arguments")
    slopes = (lambda x: whole(x)[1]), None if second is None else lambda x: whole(x)[2]
    found = root_scalar(lambda x: whole(x)[0], (), method, None, *slopes, *starts)
    each = 3 if found.method == "halley" else 2
    found.function_calls = (found.function_calls + each - 1) // each
    return found


def _or(given: Any, default: Any) -> Any:
    return default if given is None else given


def _by_a_difference(f: Function) -> Function:
    def slope(x: Any) -> Any:
        beside = x + (1.0 if x >= 0 else -1.0) * EPSILON**0.5 * max(1.0, abs(x))
        return (f(beside) - f(x)) / (beside - x)

    return slope


def _name(slope: Any, curvature: Any, found: Found) -> str:
    if slope is not None and curvature is not None and found[1] == 0:
        raise HandOver  # SciPy names it by the steps that it took.
    return "secant" if slope is None else "newton" if curvature is None else "halley"


def _report(found: Found, method: str) -> Any:
    return record(
        optimize.RootResults,
        root=found[0],
        iterations=found[1],
        function_calls=found[2],
        converged=True,
        flag="converged",
        method=method,
    )


def _bracketing(
    method: str, residual: Function, a: Any, b: Any, xtol: Any, rtol: Any, most: int
) -> Found:
    if xtol <= 0 or rtol < _RTOL:
        raise HandOver
    f, ends = traced(residual, 0.0), (np.float64(a), np.float64(b))
    z, iterations, calls = root_finders.bracketed(_SEARCHES[method], f, *ends, xtol, rtol, most)
    return float(_as_a_root(z, f, lambda x: residual(float(x)))), int(iterations), int(calls)


def _from_a_start(
    residual: Function, slope: Any, curvature: Any, x0: Any, x1: Any, tol: Any, rtol: Any, most: int
) -> Found:
    if np.ndim(x0):
        decline("this root finder is compiled only for one root at a time")
    if tol <= 0:
        raise HandOver
    x = np.multiply(x0, 1.0)
    f = traced(residual, x)
    if slope is None:
        beside = x * (1 + 1e-4)
        second = beside + (1e-4 if beside >= 0 else -1e-4) if x1 is None else np.float64(x1)
        z, iterations, calls = root_finders.secant(f, x, second, tol, rtol, most)
    else:
        bend = None if curvature is None else traced(curvature, x)
        z, iterations, calls = root_finders.newton(f, traced(slope, x), bend, x, tol, rtol, most)
    return _as_a_root(z, f, residual), int(iterations), int(calls)


def _as_a_root(z: Any, f: Function, residual: Function) -> Any:
    """Give a root its derivative, by the implicit function theorem."""
    exact, slope = _examined(z, f)
    return with_slope(z, residual(exact), -1 / slope)


@subroutine
def _examined(z: Any, f: Function) -> tuple[Any, Any]:
    """Check a root and improve it, as `Equation.examine` does. Give it with the slope there."""

    def slope_at(x: Any) -> Any:
        (slope,) = pull(f, (0,), 1.0, x)
        if slope == 0 or not np.isfinite(slope):
            raise HandOver
        return slope

    exact, slope = z, slope_at(z)
    step = -f(z) / slope
    if not abs(step) <= 0.05 * abs(z) + 1e-3:
        raise HandOver
    if step == 0 and not _is_steady(slope, slope_at(z * (1 - 1e-7))):
        raise HandOver  # Beside a repeated root the residual may round to zero.
    while step != 0:
        last_step, last_slope, exact = step, slope, exact + step
        slope = slope_at(exact)
        step = -f(exact) / slope
        if not abs(last_step) / 2 >= abs(step) > 1e-6 * (abs(z) + abs(exact - z)):
            if not _is_steady(last_slope, slope):
                raise HandOver
            break
    if not abs(step) <= 1e-3 * abs(z) + 1e-7:
        raise HandOver
    return exact, slope


def _is_steady(slope: Any, later: Any) -> Any:
    return abs(later - slope) <= abs(later) / 4
