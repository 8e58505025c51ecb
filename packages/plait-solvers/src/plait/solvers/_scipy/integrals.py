"""The integrals of `scipy.integrate`. Estimates of their errors are constants."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import integrate

from plait.functors.origins import warn_user
from plait.rules.engine import as_array

from .._call import Call, Given, rule_of
from .._engine import constant
from .._integral import Integrand, integral
from .._types import Array, Function
from .._vectors import complex_from, flat, flat_or_empty
from ._arguments import FAILED_ELEMENT, args_of, broadcast_args, extra


def _density(call: Call, f: Function, is_complex: bool = False) -> Function:
    """Make an `Integrand`'s density from ``f(t, given)``."""

    def density(t: Array, dt: Array, *leaves: Any) -> Array:
        value = f(t, call.given(leaves))
        value = as_array(value) if isinstance(value, list | tuple) else value
        return flat(value * (dt + 0j if is_complex else dt))

    return density


def _limits(call: Call, shape: tuple[int, ...] = ()) -> Function:
    def limits(*leaves: Any) -> list[Array]:
        given = call.given(leaves)
        return [np.broadcast_to(as_array(x), shape) for x in (given.a, given.b)]

    return limits


@rule_of(integrate.quad)
def quad(call: Call) -> Any:
    value, error, *reports = call.run(full_output=1)
    plain = call.plain
    parts = reports[0].values() if plain.complex_func else [reports]
    messages = [part[1] for part in parts if len(part) > 1]
    expected = flat(value), abs(error) + plain.epsabs

    def formula(given: Given) -> Array:
        if given.weight in ("cos", "sin"):
            return _oscillating(call, given)
        points = flat_or_empty(plain.wvar if plain.weight == "cauchy" else plain.points)
        density = _density(call, _WEIGHTED.get(given.weight, _algebraic), plain.complex_func)
        integrand = Integrand(call, density, plain.epsrel, points, expected=expected)
        return integral(integrand, _limits(call), given.leaves)

    value = call.unless(not messages, "".join(messages[:1]), call.attach(value, formula))
    if plain.full_output:
        return value, error, *reports
    for message in messages:
        warn_user(message, integrate.IntegrationWarning)
    return value, error


def _function(t: Array, given: Given) -> Array:
    return given.func(t, *extra(given.args))


def _algebraic(t: Array, given: Given) -> Array:
    left, right = t - given.a, given.b - t
    weight = left ** given.wvar[0] * right ** given.wvar[1]
    weight = weight * np.log(left) if given.weight in ("alg-loga", "alg-log") else weight
    weight = weight * np.log(right) if given.weight in ("alg-logb", "alg-log") else weight
    return _function(t, given) * weight


def _principal_value(t: Array, given: Given) -> Array:
    """The pole is taken out, and its own integral spread evenly over the range."""
    pole, at_pole = given.wvar, _function(given.wvar, given)
    spread = np.log(abs((given.b - pole) / (given.a - pole))) / (given.b - given.a)
    return (_function(t, given) - at_pole) / (t - pole) + at_pole * spread


_WEIGHTED = {None: _function, "cauchy": _principal_value}


def _oscillating(call: Call, given: Given) -> Array:
    """A change of frequency goes into the function, by the formula for the sum of two angles."""
    frequency, is_cosine = float(constant(given.wvar)), given.weight == "cos"

    def part(weight: str, factor: Function) -> Array:
        def f(t: Array, given: Given) -> Array:
            return _function(t, given) * factor((given.wvar - frequency) * t)

        density = _density(call, f, given.complex_func)
        integrand = Integrand(call, density, call.plain.epsrel, wave=(weight, frequency))
        return integral(integrand, _limits(call), given.leaves)

    same, other = part(given.weight, np.cos), part("sin" if is_cosine else "cos", np.sin)
    return same - other if is_cosine else same + other


@rule_of(integrate.quad_vec)
def quad_vec(call: Call) -> Any:
    value, error, report = call.run(full_output=True, workers=1)
    plain, is_complex, expected = call.plain, np.iscomplexobj(value), (flat(value), error)

    def formula(given: Given) -> Array:
        density = _density(call, lambda t, given: given.f(t, *extra(given.args)), is_complex)
        points = flat_or_empty(plain.points)
        integrand = Integrand(call, density, plain.epsrel, points, expected=expected)
        return integral(integrand, _limits(call), given.leaves)

    # Status 2 means that the error has come down to rounding.
    value = call.unless(report.status in (0, 2), report.message, call.attach(value, formula))
    return (value, error, report) if plain.full_output else (value, error)


@rule_of(integrate.tanhsinh)
def tanhsinh(call: Call) -> Any:
    result = call.run()
    value, is_log = np.array(result.integral), call.plain.log
    is_sound, is_complex = np.array(result.success), np.iscomplexobj(value)
    shift = np.where(np.isfinite(value), value, 0) if is_log else 0

    def f(t: Array, given: Given) -> Array:
        args = [arg[..., None] for arg in broadcast_args(given, value.shape)]
        y = as_array(given.f(as_array(t)[..., None], *args))[..., 0]
        return np.where(is_sound, np.exp(y - shift) if is_log else y, 0)

    def formula(given: Given) -> Array:
        """The derivative of a logarithm is that of the integral over its own value."""
        integrand = Integrand(call, _density(call, f, is_complex), 1e-10)
        total = integral(integrand, _limits(call, value.shape), given.leaves)
        if not is_log:
            return total
        total = complex_from(total) if is_complex else total
        return np.log(np.where(np.ravel(is_sound), total, 1))

    attached = call.attach(result.integral, formula)
    result["integral"] = call.unless(is_sound, FAILED_ELEMENT, attached)
    return result


def _nested(call: Call, ranges: Function, outer: Sequence[Any], leaves: Sequence[Any]) -> Array:
    """Integrate over the variables that are left, given the ``outer`` ones, innermost first."""
    given = call.given(leaves)
    count, is_innermost = len(outer), len(outer) + 1 == len(ranges(given))

    def limits(*inputs: Any) -> Any:
        return _at(ranges(call.given(inputs[count:]))[-1 - count], *inputs[:count])

    def density(t: Array, dt: Array, *inputs: Any) -> Array:
        variables, leaves = (t, *inputs[:count]), inputs[count:]
        if not is_innermost:
            return _nested(call, ranges, variables, leaves) * dt
        given = call.given(leaves)
        return flat(given.func(*variables, *args_of(given)) * dt)

    options = _options(given, constant(list(outer)))
    if options.get("weight") is not None:
        raise call.error("has a weight, which has no derivative here. Write it into the function")
    points = flat_or_empty(constant(options.get("points")))
    integrand = Integrand(call, density, options["epsrel"], points)
    return integral(integrand, limits, [*outer, *leaves])


def _options(given: Given, outer: Sequence[Any]) -> dict[str, Any]:
    options = getattr(given, "opts", None) or {}
    options = options if isinstance(options, dict) else options[-1 - len(outer)]
    options = options(*outer, *args_of(given)) if callable(options) else options
    return {"epsrel": getattr(given, "epsrel", 1.49e-8), **options}


def _at(limit: Any, *point: Any) -> Any:
    return limit(*point) if callable(limit) else limit


def _ranges_of_nquad(given: Given) -> list[Any]:
    args = args_of(given)
    return [(lambda *xs, f=f: f(*xs, *args)) if callable(f) else f for f in given.ranges]


def _ranges_of_dblquad(given: Given) -> list[Any]:
    return [lambda x: (_at(given.gfun, x), _at(given.hfun, x)), (given.a, given.b)]


def _ranges_of_tplquad(given: Given) -> list[Any]:
    return [lambda y, x: (_at(given.qfun, x, y), _at(given.rfun, x, y)), *_ranges_of_dblquad(given)]


_RANGES = {
    integrate.nquad: _ranges_of_nquad,
    integrate.dblquad: _ranges_of_dblquad,
    integrate.tplquad: _ranges_of_tplquad,
}


@rule_of(*_RANGES)
def multiple(call: Call) -> Any:
    (value, error, *rest), failure = call.run_noting(integrate.IntegrationWarning)
    expected = float(value)

    def formula(given: Given) -> Array:
        total = _nested(call, _RANGES[call.solver], (), given.leaves)
        if not abs(total[0] - expected) <= 1e-4 * abs(expected) + 100 * error + 1e-12:
            raise call.error(
                "has a peak that is hard to find, so its derivative cannot be trusted. Split the "
                "range at the peak"
            )
        return total

    return call.unless(failure is None, failure, call.attach(value, formula)), error, *rest
