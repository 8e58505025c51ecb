"""The minimisers of `scipy.optimize`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import optimize

from .._call import Call, Given, rule_of
from .._optimum import Optimum
from .._types import Array
from ._arguments import extra, within_arrays, within_pairs


@rule_of(optimize.minimize)
def minimize(call: Call) -> Any:
    def objective(x: Array, given: Given) -> Any:
        value = given.fun(x, *extra(given.args))
        return value[0] if given.jac is True else value

    def limits(x: Array, given: Given) -> list[Any]:
        # A method that cannot take bounds or constraints warns, and ignores them.
        method = given.method.lower() if isinstance(given.method, str) else None
        is_constrained = method in (None, "cobyla", "cobyqa", "slsqp", "trust-constr")
        is_bounded = is_constrained or method in ("nelder-mead", "powell", "l-bfgs-b", "tnc")
        constraints = given.constraints if is_constrained else None
        if not isinstance(constraints, list | tuple):
            constraints = [] if constraints is None else [constraints]
        bounds = within_pairs(x, given.bounds if is_bounded else None)
        return [*bounds, *[_limit(x, constraint) for constraint in constraints]]

    result = call.run()
    if isinstance(call.plain.bounds, Iterator):
        raise call.error("was given bounds that can be read only once. Pass list(bounds)")
    return _with_optimum(call, result, Optimum(call, result.x, objective, limits))


def _limit(x: Array, constraint: Any) -> tuple[Any, Any, Any]:
    if isinstance(constraint, optimize.LinearConstraint):
        return constraint.lb, constraint.A @ x, constraint.ub
    if isinstance(constraint, optimize.NonlinearConstraint):
        return constraint.lb, constraint.fun(x), constraint.ub
    value = constraint["fun"](x, *constraint.get("args", ()))
    return 0.0, value, 0.0 if constraint["type"].lower() == "eq" else np.inf


@rule_of(optimize.minimize_scalar)
def minimize_scalar(call: Call) -> Any:
    result = call.run()
    optimum = Optimum(
        call,
        result.x,
        lambda x, given: given.fun(x, *extra(given.args)),
        lambda x, given: within_arrays(x, given.bounds),
    )
    return _with_optimum(call, result, optimum)


def _with_optimum(call: Call, result: Any, optimum: Optimum) -> Any:
    result["x"] = call.unless(result.success, result.message, optimum.place())
    result["fun"] = call.unless(result.success, result.message, optimum.value(result.fun))
    others = [name for name in result if name not in ("x", "fun", "execution_time")]
    call.refuse_fields(result, *others)
    return result


# The older interfaces. Each is given with its name for the function, and the place in its full
# output of the flag that is zero on success.
_OLDER = {
    optimize.fmin: ("func", 4),
    optimize.fmin_bfgs: ("f", 6),
    optimize.fmin_cg: ("f", 4),
    optimize.fmin_powell: ("func", 5),
    optimize.fminbound: ("func", 2),
    optimize.brent: ("func", None),
    optimize.golden: ("func", None),
}


@rule_of(*_OLDER)
def older_minimiser(call: Call) -> Any:
    name, flag_at = _OLDER[call.solver]
    answer, value, *rest = output = call.run(full_output=True)
    optimum = Optimum(
        call,
        answer,
        lambda x, given: getattr(given, name)(x, *given.args),
        lambda x, given: [(given.x1, x, given.x2)] if call.solver is optimize.fminbound else [],
    )
    flag = 0 if flag_at is None else output[flag_at]
    message = f"Its warning flag is {flag}."
    answer = call.unless(flag == 0, message, optimum.place())
    others = {f"output {at}": part for at, part in enumerate(rest, 2)}
    call.refuse_fields(others, *others)
    rest = list(others.values())
    if call.plain.full_output:
        return answer, call.unless(flag == 0, message, optimum.value(value)), *rest
    return (answer, rest[-1]) if getattr(call.plain, "retall", False) else answer


@rule_of(optimize.fmin_l_bfgs_b)
def fmin_l_bfgs_b(call: Call) -> Any:
    def objective(x: Array, given: Given) -> Any:
        value = given.func(x, *given.args)
        return value[0] if given.fprime is None and not given.approx_grad else value

    answer, value, report = call.run()
    optimum = Optimum(call, answer, objective, lambda x, given: within_pairs(x, given.bounds))
    call.refuse_fields(report, "grad")
    parts = optimum.place(), optimum.value(value)
    return *[call.unless(report["warnflag"] == 0, report["task"], x) for x in parts], report
