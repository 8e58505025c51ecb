"""`solve_ivp` and `odeint`."""

from typing import Any

import numpy as np
from scipy import integrate

from plait.rules.engine import as_array

from .._call import Call, Given, rule_of
from .._engine import Constant, constant
from .._equation import root
from .._ode.flow import Flow
from .._ode.states import states
from .._types import Array, Function
from .._vectors import complex_from, flat, flat_or_empty, shaped
from ._arguments import args_of


class _Problem(Constant):
    """An initial value problem that SciPy has solved.

    Args:
        first: Gives the starting time, from the call's arguments.
    """

    def __init__(self, flow: Flow, first: Function, is_complex: bool = False) -> None:
        self.call, self._flow, self._first, self._is_complex = flow.call, flow, first, is_complex

    def states(self, given: Given, times: Array) -> Array:
        """The differentiable states at some times, one to a column."""
        start = flat(as_array(given.y0) + (0j if self._is_complex else 0.0))
        y = states(self._flow, flat(self._first(given))[0], start, flat(times), *given.leaves)
        return complex_from(y) if self._is_complex else y

    def attach_states(self, value: Array, times: Array, *, by_row: bool = False) -> Array:
        """Give their derivatives to the states that SciPy found at some times."""
        if not np.size(value):
            return value

        def formula(given: Given, times: Array) -> Array:
            return self.states(given, times).T if by_row else self.states(given, times)

        return self.call.attach(value, formula, flat(times))


@rule_of(integrate.solve_ivp)
def solve_ivp(call: Call) -> Any:
    result = call.run()
    if not result.success:
        return _failed(call, result)
    problem = _problem_of(call, result)
    is_stopped = result.status == 1
    end = _end_of(call, result)
    for at, times in enumerate(result.t_events or ()):
        if len(times):
            result.t_events[at] = _event_times(problem, at, times)
            found = result.y_events[at]
            result.y_events[at] = problem.attach_states(found, result.t_events[at], by_row=True)
            end = result.t_events[at][-1] if is_stopped and times[-1] == end else end
    ends = call.attach(
        np.array([call.plain.t_span[0], constant(end)], float),
        lambda given, end: [given.t_span[0], end if is_stopped else given.t_span[1]],
        end,
    )
    count = len(result.t)
    if call.plain.t_eval is None:  # The times of the steps in between are constants.
        result["t"] = np.concatenate([ends[:1], result.t[1:-1], ends[1:]])[:count]
    elif count and result.t.dtype.kind == "f":
        result["t"] = call.attach(result.t, lambda given: flat(given.t_eval)[:count])
    result["y"] = problem.attach_states(result.y, result.t)
    if result.sol is not None:
        result["sol"] = _Solution(result.sol, problem, ends)
    return result


def _end_of(call: Call, result: Any) -> Any:
    first, last = map(float, call.plain.t_span)
    if result.status != 1:
        return last
    return max([times[-1] for times in result.t_events if len(times)], key=lambda t: abs(t - first))


def _problem_of(call: Call, result: Any) -> _Problem:
    plain = call.plain
    like = np.array(plain.y0)
    is_complex = np.iscomplexobj(like)

    def rates(t: float, y: Array, *leaves: Any) -> Array:
        given, state = call.given(leaves), shaped(y, like)
        args = args_of(given)
        value = given.fun(t, state[:, None] if given.vectorized else state, *args)
        value = flat(as_array(value) + 0j if is_complex else value)
        return value if len(value) == len(y) else value * np.ones(len(y))

    options = {"method": plain.method, "rtol": 1e-3, "atol": 1e-6, "max_step": np.inf}
    options |= {name: x for name, x in plain.options.items() if name != "first_step"}
    options["atol"] = np.tile(np.broadcast_to(options["atol"], like.shape), 1 + is_complex)
    if is_complex:  # As reals there are twice as many states.
        options = {name: options[name] for name in ("method", "rtol", "atol", "max_step")}
    elif callable(options.get("jac")):

        def jacobian(t: float, y: Array) -> Any:
            given = call.given(call.values)
            return given.options["jac"](t, y, *args_of(given))

        options["jac"] = jacobian
    found = np.reshape(result.y, (like.size, -1))
    seen = np.array(result.t), np.concatenate([found.real, found.imag][: 1 + is_complex])
    span = float(plain.t_span[0]), float(_end_of(call, result))
    flow = Flow(call, rates, span, flat(like), call.values, options, seen)
    return _Problem(flow, lambda given: given.t_span[0], is_complex)


def _event_times(problem: _Problem, at: int, times: Array) -> Array:
    def residual(times: Array, given: Given) -> list[Any]:
        event = given.events if callable(given.events) else given.events[at]
        args = args_of(given)
        y = problem.states(given, times)
        return [flat(event(t, y[:, column], *args))[0] for column, t in enumerate(times)]

    return root(problem.call, times, residual)


def _failed(call: Call, result: Any) -> Any:
    for name in ("t", "y"):
        result[name] = call.unless(False, result.message, result[name])
    for found in (result.t_events or [], result.y_events or []):
        found[:] = [call.unless(False, result.message, part) for part in found]
    if (dense := result.sol) is not None:
        message = result.message
        result["sol"] = lambda t: call.unless(False, message, dense(constant(t)))
    return result


class _Solution(integrate.OdeSolution):  # type: ignore[misc]
    """SciPy's dense output, whose values have derivatives."""

    def __init__(self, dense: Any, problem: _Problem, ends: Array) -> None:
        self.__dict__.update(vars(dense))
        self._dense, self._problem, self._leaves = dense, problem, problem.call.lasting_leaves()
        self.ts = np.concatenate([ends[:1], dense.ts[1:-1], ends[1:]])
        self.t_min, self.t_max = (ends[0], ends[1]) if dense.ascending else (ends[1], ends[0])

    def __call__(self, t: Any) -> Array:
        dense, problem = self._dense, self._problem
        times = np.array(constant(t))
        value = problem.call.attach_at(
            self._leaves, dense(times), lambda given, t: problem.states(given, t), flat(t)
        )
        margin = 1e-3 * (dense.t_max - dense.t_min)
        is_outside = (times < dense.t_min - margin) | (times > dense.t_max + margin)
        problem_text = "has a dense output that is asked for a time outside t_span. Widen t_span"
        return problem.call.refuse(value, problem_text, is_outside)


@rule_of(integrate.odeint)
def odeint(call: Call) -> Any:
    result, failure = call.run_noting(integrate.ODEintWarning)
    plain = call.plain
    y = result[0] if plain.full_output else result
    if failure is not None and "successful" not in failure:
        y = call.unless(False, failure, y)
    else:
        problem = _odeint_problem(call, y)
        y = call.attach(y, lambda given: problem.states(given, given.t).T)
    return (y, result[1]) if plain.full_output else y


def _odeint_problem(call: Call, found: Array) -> _Problem:
    plain = call.plain

    def rates(t: float, y: Array, *leaves: Any) -> Array:
        given = call.given(leaves)
        return flat(given.func(*((t, y) if given.tfirst else (y, t)), *given.args))

    times, start = flat(plain.t), flat(plain.y0)
    options = {
        "method": "LSODA",
        "rtol": 1.49012e-8 if plain.rtol is None else plain.rtol,
        "atol": np.broadcast_to(1.49012e-8 if plain.atol is None else plain.atol, start.shape),
        "max_step": plain.hmax or np.inf,
    }
    if max(plain.ml or 0, plain.mu or 0) > 0:
        options |= {"lband": plain.ml, "uband": plain.mu}
    seen = times, found.T.copy()
    breaks = flat_or_empty(plain.tcrit)
    flow = Flow(call, rates, (times[0], times[-1]), start, call.values, options, seen, breaks)
    return _Problem(flow, lambda given: given.t)
