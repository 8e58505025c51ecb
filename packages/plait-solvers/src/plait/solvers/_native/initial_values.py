"""`solve_ivp` and `odeint`."""

import warnings
from typing import Any

import numpy as np
from scipy import integrate

from plait.rules import stop_gradient
from plait.rules.native import decline, in_python, native_form, record, traced, with_pullback

from .._types import Array, Function
from . import HandOver
from .adjoint import of_states
from .arguments import vector
from .runge_kutta import EPSILON, Limits, Path, solved, states_at, step_at
from .tableaux import TABLEAUX

_SAMPLE = integrate.solve_ivp(lambda t, y: y, (0, 1), [0.0])
_RESULT, _SUCCESS = type(_SAMPLE), _SAMPLE.message
_IMPLICIT = ("BDF", "LSODA", "Radau")
_MOST_TIMES = 10_000  # That there is room for, if SciPy's own loop chooses them.
_ODEINT_TOLERANCE = 1.49012e-8


@native_form(integrate.solve_ivp)
def solve_ivp(
    fun: Function,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: Any = np.inf,
    first_step: Any = None,
) -> Any:
    if events is not None:
        decline("solve_ivp is not compiled with events")
    more, start = () if args is None else tuple(args), vector(y0)
    first, last = t_span
    span = stop_gradient((np.float64(first), np.float64(last)))
    limits = _limits(rtol, atol, max_step, start, span)

    def rates(t: Any, y: Array) -> Any:
        return np.ravel(fun(t, y[:, None], *more)) if vectorized else fun(t, y, *more)

    f = traced(rates, span[0], start, lasts=dense_output)
    times = None if t_eval is None else vector(t_eval)
    if times is not None:
        _check_within(times, span)
        if not np.all(np.sign(span[1] - span[0]) * np.diff(times) > 0):
            raise HandOver
    if first_step is not None and not 0 < first_step <= abs(span[1] - span[0]):
        raise HandOver

    def attached(y: Array, times: Array, seen: tuple[Array, Array]) -> Array:
        inputs = np.float64(first), start, times
        return with_pullback(y, of_states, f, inputs, span[1], limits, seen).T

    def dense(t: Any) -> Array:
        chosen = vector(np.atleast_1d(t))
        _check_within(chosen, span)
        y = attached(states_at(path, chosen), chosen, (path.t, path.y))
        return y if np.ndim(t) else y[:, 0]

    if method in _IMPLICIT and not dense_output:
        t, y, counts = _by_scipy(f, method, span, start, times, limits, first_step)
        seen = t, y
    elif method in tuple(TABLEAUX):
        is_dense, tableau = dense_output or times is not None, TABLEAUX[method]
        path = solved(f, tableau, span, start, limits, first_step=first_step, is_dense=is_dense)
        t, y = (path.t, path.y) if times is None else (times, states_at(path, times))
        more_calls = len(tableau.nodes) - tableau.stages - 1
        if more_calls and not dense_output:
            more_calls *= 0 if times is None else _steps_that_hold(path, times)
        else:
            more_calls *= len(path.pieces)
        counts, seen = (path.calls + more_calls, 0, 0), (path.t, path.y)
    else:
        decline("solve_ivp is not compiled with this method and these options")
    if times is None:  # The times of the steps in between are constants.
        times = stop_gradient(t)
        times[0], times[-1] = first, last
    return record(
        _RESULT,
        t=times if t_eval is None else np.array(t_eval),
        y=attached(y, times, seen),
        sol=dense if dense_output else None,
        t_events=None,
        y_events=None,
        nfev=counts[0],
        njev=counts[1],
        nlu=counts[2],
        status=0,
        message=_SUCCESS,
        success=True,
    )


def _limits(rtol: Any, atol: Any, max_step: Any, start: Array, span: tuple[Any, Any]) -> Limits:
    if np.ndim(rtol):
        decline("an ODE is compiled only for one rtol")
    if np.ndim(atol) and len(atol) != len(start):
        raise HandOver
    limits = Limits(np.float64(rtol), np.zeros(len(start)) + np.array(atol), np.float64(max_step))
    is_usual = limits.rtol >= 100 * EPSILON and np.all(limits.atol >= 0) and limits.max_step > 0
    if not (is_usual and 0 < abs(span[1] - span[0]) < np.inf):
        raise HandOver
    return limits


def _check_within(times: Array, span: tuple[Any, Any]) -> None:
    if np.any((times < min(span)) | (times > max(span))):
        raise HandOver


def _steps_that_hold(path: Path, times: Array) -> Any:
    return 1 + np.sum(np.diff(np.array([step_at(path, t) for t in times])) != 0)


def _by_scipy(
    f: Function,
    method: str,
    span: tuple[Any, Any],
    start: Array,
    times: Any,
    limits: Limits,
    first_step: Any,
) -> tuple[Array, Array, tuple[Any, ...]]:
    room = _MOST_TIMES if times is None else len(times)
    t, y, counts = np.empty(room), np.empty((room, len(start))), np.zeros(4, int)
    in_python(_run_solve_ivp, f, (t, y, counts), span, start, method, times, first_step, *limits)
    return t[: counts[0]], y[: counts[0]], (int(counts[1]), int(counts[2]), int(counts[3]))


def _run_solve_ivp(f: Function, outputs: tuple[Array, ...], *given: Any) -> None:
    (t, y, counts), names = outputs, ("first_step", *Limits._fields)
    options = dict(zip(names, given[4:], strict=True))
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = integrate.solve_ivp(lambda t, y: f(t, y).copy(), *given[:4], **options)
    if caught or not found.success:
        raise HandOver
    counts[:] = len(found.t), found.nfev, found.njev, found.nlu
    t[: counts[0]], y[: counts[0]] = found.t, found.y.T


@native_form(integrate.odeint)
def odeint(
    func: Function,
    y0: Any,
    t: Any,
    args: Any = (),
    *,
    rtol: Any = None,
    atol: Any = None,
    hmax: Any = 0.0,
    tfirst: bool = False,
    **options: Any,
) -> Array:
    for name in options:
        if name not in ("h0", "hmin", "mxstep", "mxordn", "mxords", "ml", "mu"):
            decline(f"odeint is not compiled with {name}")
    if not isinstance(args, tuple):
        decline("the args of odeint must be a tuple")
    start, times = vector(np.atleast_1d(y0)), vector(t)
    span = stop_gradient((times[0], times[-1]))
    rtol, atol = (_ODEINT_TOLERANCE if x is None else x for x in (rtol, atol))
    limits = _limits(rtol, atol, np.inf if hmax == 0 else hmax, start, span)
    f = traced(lambda t, y: func(t, y, *args) if tfirst else func(y, t, *args), 0.0, start)
    y = np.empty((len(times), len(start)))
    in_python(_run_odeint, f, (y,), start, times, dict(options, rtol=rtol, atol=atol, hmax=hmax))
    return with_pullback(y, of_states, f, (times[0], start, times), span[1], limits, (times, y))


def _run_odeint(
    f: Function, outputs: tuple[Array], start: Array, times: Array, options: Any
) -> None:
    with warnings.catch_warnings(record=True, action="always") as caught:
        outputs[0][:] = integrate.odeint(f, start, times, tfirst=True, **options)
    if caught:  # That is how it tells of failure.
        raise HandOver
