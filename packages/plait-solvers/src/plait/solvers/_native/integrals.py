"""`quad`, whose derivative is found as that of an ODE."""

import warnings
from typing import Any

import numpy as np
from scipy import integrate

from plait.rules import stop_gradient
from plait.rules.native import in_python, native_form, pull, traced, with_pullback

from .._types import Array, Function
from . import HandOver
from .adjoint import along_path
from .arguments import with_args
from .flow import Flow, inside, path_of
from .runge_kutta import Limits

_TOLERANCE = 1.49e-8


@native_form(integrate.quad)
def quad(
    func: Function,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: Any = _TOLERANCE,
    epsrel: Any = _TOLERANCE,
    limit: int = 50,
) -> tuple[float, float]:
    f, a, b, found = with_args(func, args), np.float64(a), np.float64(b), np.empty(2)
    if a == b:
        raise HandOver
    options = {"epsabs": epsabs, "epsrel": epsrel, "limit": limit}
    in_python(_run_quad, traced(f, 0.0), (found,), a, b, options)
    # An infinite range becomes a part of (-1, 1), and a finite end of it goes to 0.
    is_finite = np.isfinite(a) and np.isfinite(b)
    centre = stop_gradient(
        0.0 if is_finite else a if np.isfinite(a) else b if np.isfinite(b) else 0.0
    )
    first, last = (x - centre if np.isfinite(x) else np.sign(x) for x in (a, b))

    def density(s: float, _: Array) -> Any:
        room = 1.0 if is_finite else (1 - s) * (1 + s)
        return f(float(centre + s / room)) * (1.0 if is_finite else (1 + s * s) / room**2)

    value, ends = found[:1].reshape(1, 1), np.array([last])
    rates, settings = (
        traced(density, 0.0, np.zeros(1)),
        (stop_gradient(last), np.float64(epsrel), found),
    )
    value = with_pullback(value, _of_integral, rates, (first, np.zeros(1), ends), *settings)
    return float(value[0, 0]), float(found[1])


def _run_quad(f: Function, outputs: tuple[Array], a: float, b: float, options: Any) -> None:
    with warnings.catch_warnings(record=True, action="always") as caught:
        outputs[0][:] = integrate.quad(lambda t: f(t)[0], a, b, **options)
    if caught:
        raise HandOver


def _of_integral(
    rates: Function,
    leaves: Array,
    dy: Array,
    can_stop: bool,
    first: Any,
    start: Array,
    ends: Array,
    last: Any,
    rtol: Any,
    found: Array,
) -> Any:
    """The ODE must give what SciPy gave. If not, it has missed a peak, or an end is singular."""
    value, error, rtol = found[0], found[1], min(max(rtol, 1e-10), 1e-6)
    atol = np.full(1, max(rtol * abs(value), error, 1e-300))
    flow = Flow(rates, leaves, first, last, start, Limits(rtol, atol, abs(last - first) / 8))
    path = path_of(flow, ends, found[:1].reshape(1, 1))
    if not abs(path.y[-1, 0] - value) <= 10 * (atol[0] + rtol * np.max(np.abs(path.y))):
        raise HandOver
    cotangents = along_path(flow, path, ends, dy, can_stop)
    for end in (first, last):  # What lies beyond the last time that is used must not matter.
        (slope,) = pull(rates, (2,), dy[0], inside(flow, end), start, leaves)
        if np.any(np.abs(slope * (end - inside(flow, end))) > 1e-8 * np.abs(cotangents[0])):
            raise HandOver
    return cotangents
