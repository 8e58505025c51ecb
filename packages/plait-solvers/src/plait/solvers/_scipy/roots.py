"""The solvers of equations in `scipy.optimize`."""

from typing import Any

import numpy as np
from scipy import optimize

from plait.functors.origins import warn_user

from .._call import Call, Given, rule_of
from .._equation import root
from .._optimum import Optimum
from .._types import Array
from .._vectors import flat, split
from ._arguments import extra


@rule_of(optimize.bisect, optimize.brenth, optimize.brentq, optimize.ridder, optimize.toms748)
def bracketing(call: Call) -> Any:
    answer, report = call.run(full_output=True)
    answer = root(call, answer, lambda z, given: given.f(z, *extra(given.args)))
    report["root"] = answer = call.unless(report.converged, report.flag, answer)
    return (answer, report) if call.plain.full_output else answer


@rule_of(optimize.newton)
def newton(call: Call) -> Any:
    result = call.run(full_output=True)
    is_array = np.size(call.plain.x0) > 1
    has_converged = result.converged if is_array else result[1].converged
    answer = root(call, result[0], lambda z, given: given.func(z, *given.args))
    answer = call.unless(has_converged, "It did not converge.", answer)
    if not call.plain.full_output:
        return answer
    if is_array:
        return result._replace(root=answer)
    result[1]["root"] = answer
    return answer, result[1]


@rule_of(optimize.root_scalar)
def root_scalar(call: Call) -> Any:
    def residual(z: Any, given: Given) -> Any:
        value = given.f(z, *extra(given.args))
        return value[0] if _is_set(given.fprime) or _is_set(given.fprime2) else value

    result = call.run()
    result["root"] = call.unless(result.converged, result.flag, root(call, result.root, residual))
    return result


def _is_set(derivative: Any) -> bool:
    """True in place of a derivative means that the function returns that as well."""
    return not callable(derivative) and bool(derivative)


@rule_of(optimize.fsolve)
def fsolve(call: Call) -> Any:
    answer, report, code, message = call.run(full_output=True)
    answer = root(call, answer, lambda z, given: given.func(z, *extra(given.args)))
    answer = call.unless(code == 1, message, answer)
    if call.plain.full_output:
        call.refuse_fields(report, "fjac", "r")
        return answer, report, code, message
    if code != 1:
        warn_user(message, RuntimeWarning)
    return answer


@rule_of(optimize.root)
def general_root(call: Call) -> Any:
    def residual(z: Array, given: Given) -> Any:
        value = given.fun(z, *extra(given.args))
        return value[0] if _is_set(given.jac) else value

    result = call.run()
    if call.plain.method == "lm":  # It minimises the squares, and there may be more of those.
        answer = Optimum(
            call, result.x, lambda z, given: np.sum(flat(residual(z, given)) ** 2)
        ).place()
        result["fun"] = call.attach(result.fun, lambda given, z: residual(z, given), answer)
    else:
        answer = root(call, result.x, residual)
    result["x"] = call.unless(result.success, result.message, answer)
    call.refuse_fields(result, "fjac", "r", "cov_x")
    return result


@rule_of(optimize.anderson, optimize.broyden1, optimize.broyden2, optimize.newton_krylov)
def large_root(call: Call) -> Any:
    return root(call, call.run(), lambda z, given: given.F(z))


@rule_of(optimize.fixed_point)
def fixed_point(call: Call) -> Any:
    def residual(z: Array, given: Given) -> Array:
        return split(flat(given.func(z, *given.args)), [z])[0] - z

    return root(call, call.run(), residual)
