"""An ODE at one value of its leaves, and the solution along which its derivative is taken."""

import functools
from typing import Any, NamedTuple

import numpy as np

from plait.rules.native import subroutine

from .._types import Array, Function
from .runge_kutta import EPSILON, Limits, Path, solved, states_at
from .tableaux import TABLEAUX

# Past these, the problem is stiff enough for the rule's implicit methods to be the better way.
MOST_STEPS, _MOST_NUMBERS = 50_000, 2_000_000


class Flow(NamedTuple):
    """``y' = rates(t, y, leaves)``, from ``start`` at ``first`` until ``last``.

    Attributes:
        limits: The user's, with one ``rtol`` for all the states.
    """

    rates: Function
    leaves: Array
    first: Any
    last: Any
    start: Array
    limits: Limits


@subroutine
def inside(flow: Flow, t: Any) -> Any:
    """Keep a time off the ends of the span, where the rates may switch to the next piece's."""
    low, high = min(flow.first, flow.last), max(flow.first, flow.last)
    margin = min(8 * EPSILON * max(abs(low), abs(high)), (high - low) / 2)
    return min(max(t, low + margin), high - margin)


def rates_at(flow: Flow, t: Any, y: Array) -> Array:
    return flow.rates(inside(flow, t), y, flow.leaves)


def tolerance_of(flow: Flow) -> Any:
    """That of the derivative."""
    return min(max(flow.limits.rtol, 1e-12), 1e-4)


def tight_limits(flow: Flow) -> Limits:
    """The derivative inherits the errors of the solution, and may magnify them."""
    rtol, given = min(tolerance_of(flow) / 10, 1e-6), flow.limits
    return Limits(rtol, given.atol * min(1.0, rtol / max(given.rtol, 1e-300)), given.max_step)


def path_of(flow: Flow, times: Array, seen: Array) -> Path:
    """Solve again, more tightly than the solver that has ``seen`` these states at these times."""
    share = min(0.02, 1000 * flow.limits.rtol)
    slack = share * np.max(np.abs(seen), axis=0) + 100 * flow.limits.atol
    (rtol, atol, max_step), shortest = tight_limits(flow), abs(flow.last - flow.first) / 2000
    while True:
        path = solved(
            functools.partial(rates_at, flow),
            TABLEAUX["RK45"],
            (flow.first, flow.last),
            flow.start,
            Limits(rtol, atol, max_step),
            most_steps=min(MOST_STEPS, _MOST_NUMBERS // len(flow.start)),
        )
        if max_step <= shortest or np.all(np.abs(states_at(path, times) - seen) <= slack):
            return path
        max_step = shortest  # Other steps may have passed over a brief event that the user's met.
