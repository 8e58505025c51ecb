"""The states of an ODE as a differentiable function of its start, its times and its leaves.

The pullback solves the adjoint equation. The pullback of that solves the ODE beside its tangent,
which gives states again. So every order of derivative is under error control of its own.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import rules

from .._engine import constant, is_needed, needed, pull
from .._types import Array, Pullback
from .._vectors import joined, split
from .adjoint import pull_back
from .flow import Flow, Tangent


@rules.primitive
def states(flow: Flow, first: Array, start: Array, times: Array, *leaves: Any) -> Array:
    """The states at some times, one to a column, for a flow that is at ``start`` at ``first``."""
    return flow.at(times)


@rules.rrule(states)
def _states_rule(
    flow: Flow, first: Array, start: Array, times: Array, *leaves: Any
) -> tuple[Array, Pullback]:
    y = states(flow, first, start, times, *leaves)

    def rates(t: Array, state: Array) -> Array:
        now = constant(t)
        return flow.rates(t + (flow.inside(now) - now), state, *leaves)

    def pullback(dy: Array) -> tuple[Any, ...]:
        if not is_needed(dy):
            return (None,) * (4 + len(leaves))
        flow.call.look_back()
        solved: list[Any] = []  # The times alone need no solve.

        def of_input(at: int) -> Any:
            if not solved:
                total = _adjoint(flow, dy, first, start, times, *leaves)
                solved.extend(split(total, [flow.start, *flow.values]))
            return solved[at]

        def of_times() -> Array:
            columns = [dy[:, at] for at in range(len(times))]
            return np.stack(
                [
                    column @ rates(times[at], y[:, at]) if is_needed(column) else np.float64(0)
                    for at, column in enumerate(columns)
                ]
            )

        of_leaves = [lambda at=at: needed([of_input(1 + at)])[0] for at in range(len(leaves))]
        return (
            None,
            lambda: -of_input(0) @ rates(first, start),
            lambda: of_input(0),
            of_times,
            *of_leaves,
        )

    return y, pullback


@rules.primitive
def _adjoint(
    flow: Flow, dy: Array, first: Array, start: Array, times: Array, *leaves: Any
) -> Array:
    return pull_back(flow, times, dy)


@rules.rrule(_adjoint)
def _adjoint_rule(flow: Flow, *args: Any) -> tuple[Array, Pullback]:
    def pullback(direction: Array) -> tuple[Any, ...]:
        """The adjoint's product with a direction is that of ``dy`` with the states' tangent."""
        if not is_needed(direction):
            return (None,) * (1 + len(args))
        length = _relative_length(constant(direction), [flow.start, *flow.values])
        dstart, *dleaves = split(direction / length, [flow.start, *flow.values])
        tangent = Tangent(flow, *constant([dstart, dleaves]))
        product = functools.partial(_product, tangent, dstart, dleaves)
        return None, *needed(pull(product, args, length))

    return _adjoint(flow, *args), pullback


def _product(
    tangent: Tangent,
    dstart: Array,
    dleaves: list[Any],
    dy: Array,
    first: Array,
    start: Array,
    *rest: Any,
) -> Array:
    both = states(tangent, first, np.concatenate([start, dstart]), *rest, *dleaves)
    return np.sum(dy * both[len(start) :])


def _relative_length(direction: Array, values: Sequence[Any]) -> float:
    """Divided by this, a direction gives tangents like the states, which their ``atol`` suits."""
    sizes = np.abs(joined(values))
    return float(np.max(np.abs(direction) / np.where(sizes > 0, sizes, 1))) or 1.0
