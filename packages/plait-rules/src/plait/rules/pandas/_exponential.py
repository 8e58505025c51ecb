"""``ewm``, in the values and in the rate of decay."""

from typing import Any

import numpy as np

from .._errors import unserved
from .._numpy._borrowed_slopes import with_derivatives_at
from .._numpy._reductions._cumulative import suffix_recurrence
from .._types import Array, Function
from ._routines import Call, replaces

_SETTINGS = "start end minp com adjust ignore_na"


def _running(kept: Array, terms: Array) -> Array:
    """Solve ``s[i] = kept[i - 1] * s[i - 1] + terms[i]``."""
    return suffix_recurrence(kept[::-1], terms[::-1])[::-1]


def _shares(call: Call, steps: Array) -> Array:
    """The weight of each observation in the mean that ends with it, given the steps between."""
    alpha = 1 / (1 + call.com)
    decay = (1 - alpha) ** steps
    if call.adjust:
        return 1 / _running(decay, np.ones(len(steps) + 1))
    return np.concatenate([[1.0], alpha / (alpha + decay)])


def _steps(call: Call, is_seen: Array, lengths: Array) -> Array:
    """How far it is from each observation to the next. ``lengths`` has that for each row."""
    counted = lengths * is_seen[1:] if call.ignore_na else lengths
    elapsed = np.cumsum(np.concatenate([[0.0], counted]))
    return np.diff(elapsed[is_seen])


def _by_group(call: Call, is_seen: Array, formula: Function, other: Function | None = None) -> Any:
    """Give slopes to the routine's result. A formula takes one group's rows, and gives its own."""
    exact = call.run()
    where = ~np.isnan(exact)
    groups = [slice(start, end) for start, end in zip(call.start, call.end, strict=True)]
    groups = [rows for rows in groups if where[rows].any()]
    if not groups:
        return exact
    for candidate in (formula, other or formula):
        values = np.concatenate([candidate(rows, is_seen[rows])[where[rows]] for rows in groups])
        if np.allclose(values, exact[where], rtol=1e-6, atol=1e-9 * np.abs(exact[where]).max()):
            return with_derivatives_at(exact, where, values)
    reason = "this version of pandas weighs these values in a way that it does not know"
    raise unserved(call.routine, reason, "Drop the missing values first, or pass adjust=True")


def _latest(is_seen: Array) -> Array:
    return np.maximum(np.cumsum(is_seen) - 1, 0)


@replaces("ewm", f"vals {_SETTINGS} deltas normalize")
def mean(call: Call) -> Array:
    def steps_of(rows: slice, is_seen: Array) -> Array:
        deltas = np.ones(len(call.vals)) if call.deltas is None else call.deltas
        return _steps(call, is_seen, deltas[rows.start : rows.stop - 1])

    def smoothed(rows: slice, is_seen: Array, shares: Array) -> Array:
        return _running(1 - shares[1:], shares * call.vals[rows][is_seen])[_latest(is_seen)]

    def weighted_mean(rows: slice, is_seen: Array) -> Array:
        return smoothed(rows, is_seen, _shares(call, steps_of(rows, is_seen)))

    def over_uneven_times(rows: slice, is_seen: Array) -> Array:
        """With ``adjust=False``, pandas may give an observation all the weight that has decayed."""
        decay = (call.com / (1 + call.com)) ** steps_of(rows, is_seen)
        return smoothed(rows, is_seen, np.concatenate([[1.0], 1 - decay]))

    def weighted_sum(rows: slice, is_seen: Array) -> Array:
        steps = is_seen[1:] * 1.0 if call.ignore_na else np.ones(len(is_seen) - 1)
        kept = (call.com / (1 + call.com)) ** steps
        return _running(kept, np.where(is_seen, call.vals[rows], 0))

    formulas = (weighted_mean, over_uneven_times) if call.normalize else (weighted_sum,)
    return _by_group(call, ~np.isnan(call.vals), *formulas)


@replaces("ewmcov", f"input_x input_y {_SETTINGS} bias")
def covariance(call: Call) -> Array:
    def formula(rows: slice, is_seen: Array) -> Array:
        shares = _shares(call, _steps(call, is_seen, np.ones(len(is_seen) - 1)))
        kept = 1 - shares[1:]
        x, y = call.input_x[rows][is_seen], call.input_y[rows][is_seen]
        dx, dy = [z[1:] - _running(kept, shares * z)[:-1] for z in (x, y)]
        result = _running(kept, np.concatenate([[0.0], kept * shares[1:] * dx * dy]))
        if not call.bias:
            freedom = 1 - _running(kept**2, shares**2)
            result = result / np.where(freedom > 0, freedom, 1)
        return result[_latest(is_seen)]

    return _by_group(call, ~(np.isnan(call.input_x) | np.isnan(call.input_y)), formula)
