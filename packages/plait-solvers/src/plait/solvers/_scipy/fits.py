"""Least squares in `scipy.optimize`. The residuals that are left count toward the derivative."""

from typing import Any

import numpy as np
from scipy import optimize, sparse

from plait import functors
from plait.rules.engine import as_array

from .._call import Call, Given, rule_of
from .._engine import jacobian
from .._optimum import Optimum
from .._types import Array, Function
from .._vectors import flat
from ._arguments import extra, within_arrays

_LOSSES: dict[str, Function] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


def _cost(residuals: Array, loss: Any = "linear", f_scale: Any = 1.0) -> Array:
    squares = (residuals / f_scale) ** 2
    return f_scale**2 / 2 * np.sum(loss(squares)[0] if callable(loss) else _LOSSES[loss](squares))


@rule_of(optimize.least_squares)
def least_squares(call: Call) -> Any:
    def residuals(x: Array, given: Given) -> Array:
        return flat(given.fun(x, *given.args, **(given.kwargs or {})))

    def slopes(given: Given, x: Array) -> Array:
        return jacobian(lambda x: residuals(x, given), x)

    result = call.run()
    optimum = Optimum(
        call,
        result.x,
        lambda x, given: _cost(residuals(x, given), given.loss, given.f_scale),
        lambda x, given: within_arrays(x, given.bounds),
    )
    _with_fit(call, result, optimum, residuals)
    if call.plain.loss == "linear" and isinstance(result.jac, np.ndarray):
        result["jac"] = call.attach(result.jac, slopes, result.x)
    else:
        call.refuse_fields(result, "jac")
    return result


def _with_fit(call: Call, result: Any, optimum: Optimum, residuals: Function) -> None:
    result["x"] = call.unless(result.success, result.message, optimum.place())
    result["cost"] = call.unless(result.success, result.message, optimum.value(result.cost))
    result["fun"] = call.attach(result.fun, lambda given, x: residuals(x, given), result.x)
    call.refuse_fields(result, "grad")


@rule_of(optimize.leastsq)
def leastsq(call: Call) -> Any:
    def residuals(x: Array, given: Given) -> Array:
        return flat(given.func(x, *extra(given.args)))

    answer, *rest, code = call.run()
    answer = Optimum(call, answer, lambda x, given: _cost(residuals(x, given))).place()
    answer = call.unless(code in (1, 2, 3, 4), f"Its flag is {code}.", answer)
    if not rest:
        return answer, code
    covariance, report, message = rest
    if covariance is not None:
        covariance = call.attach(covariance, lambda given, x: _spread(residuals, x, given), answer)
    return answer, covariance, _with_residuals(call, report, residuals, answer), message, code


def _spread(residuals: Function, x: Array, given: Given) -> Array:
    """The covariance of the parameters, if the residuals have a variance of one."""
    slopes = jacobian(lambda x: residuals(x, given), x)
    return np.linalg.inv(slopes.T @ slopes)


def _with_residuals(call: Call, report: Any, residuals: Function, answer: Array) -> Any:
    report["fvec"] = call.attach(report["fvec"], lambda given, x: residuals(x, given), answer)
    call.refuse_fields(report, "fjac", "qtf")
    return report


@rule_of(optimize.curve_fit)
def curve_fit(call: Call) -> Any:
    def objective(p: Array, given: Given) -> Array:
        robust = {name: given.kwargs[name] for name in ("loss", "f_scale") if name in given.kwargs}
        return _cost(_misfit(p, given), **robust)

    def covariance_at(given: Given, p: Array) -> Array:
        misfit, spread = _misfit(p, given), _spread(_misfit, p, given)
        return (
            spread if given.absolute_sigma else spread * (misfit @ misfit) / (len(misfit) - len(p))
        )

    answer, covariance, *rest = call.run()
    answer = Optimum(
        call, answer, objective, lambda p, given: within_arrays(p, given.bounds)
    ).place()
    if call.plain.kwargs.get("loss", "linear") == "linear" and np.isfinite(covariance).all():
        covariance = call.attach(covariance, covariance_at, answer)
    else:
        problem = "gives a covariance that is infinite or of a robust loss, and has no derivative"
        covariance = call.refuse(covariance, f"{problem}. Wrap it in stop_gradient")
    if rest:
        _with_residuals(call, rest[0], _misfit, answer)
    return answer, covariance, *rest


def _misfit(p: Array, given: Given) -> Array:
    """The residuals that `curve_fit` minimises."""
    x, y, sigma = given.xdata, _floats(given.ydata), given.sigma
    x = _floats(x) if isinstance(x, list | tuple) or functors.is_array(x) else x
    sigma = None if sigma is None else _floats(sigma)
    if given.nan_policy == "omit":
        kept = ~(np.isnan(y) | np.any(np.isnan(np.reshape(x, (-1, len(y)))), axis=0))
        x, y = x[..., kept], y[kept]
        if sigma is not None and sigma.size > 1:
            sigma = sigma[kept] if sigma.ndim == 1 else sigma[kept][:, kept]
    misfit = flat(given.f(x, *p) - y)
    if sigma is None:
        return misfit
    if sigma.ndim == 2 and sigma.size > 1:
        return np.linalg.solve(np.linalg.cholesky(sigma), misfit)
    return misfit / flat(sigma)


def _floats(data: Any) -> Array:
    return as_array(data) * np.float64(1)


def _linear_misfit(x: Array, given: Given) -> Array:
    is_operator = sparse.issparse(given.A) or hasattr(given.A, "matvec")
    matrix = given.A if is_operator else as_array(given.A)
    return flat(matrix @ x) - flat(given.b)


def _linear_cost(x: Array, given: Given) -> Array:
    return _cost(_linear_misfit(x, given))


@rule_of(optimize.nnls)
def nnls(call: Call) -> Any:
    answer, norm = call.run()
    answer = Optimum(call, answer, _linear_cost, lambda x, given: [(0.0, x, np.inf)]).place()
    norm = call.attach(norm, lambda given, x: np.linalg.norm(_linear_misfit(x, given)), answer)
    return answer, norm


@rule_of(optimize.lsq_linear)
def lsq_linear(call: Call) -> Any:
    result = call.run()
    optimum = Optimum(call, result.x, _linear_cost, lambda x, given: within_arrays(x, given.bounds))
    _with_fit(call, result, optimum, _linear_misfit)
    call.refuse_fields(result, "unbounded_sol")
    return result
