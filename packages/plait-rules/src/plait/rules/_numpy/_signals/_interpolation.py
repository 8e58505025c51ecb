"""Linear interpolation. At a knot the slope is that of the segment to its right, if any."""

from typing import Any

import numpy as np

from ..._cotangents import Scattered
from ..._errors import GradientError, user_line
from ..._rule import Bound, Composite, Rule
from ..._types import Array, Cotangents, Pullback
from .._arguments import conj, real
from .._arrays._conversion import converted
from .._detours import rrule_with_detour
from .._matrices import reciprocal_or_zero


def periodic_interp(x: Array, xp: Array, fp: Array, left: Any, right: Any, period: Array) -> Array:
    """Bring everything into one period, and add a knot beyond each end of it."""
    if period == 0:
        raise ValueError("period must be a non-zero value")
    period = np.abs(period)
    xp = np.mod(xp, period)
    order = np.argsort(xp)
    xp, fp = xp[order], fp[order]
    knots = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
    return np.interp(np.mod(x, period), knots, np.concatenate([fp[-1:], fp, fp[:1]]))


_PERIODIC = Composite(periodic_interp, periodic_interp)


def _periodic(rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound | None:
    return (_PERIODIC, args, kwargs) if len(args) == 6 and args[5] is not None else None


@rrule_with_detour(np.interp, _periodic)
def interp_rule(
    x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None, period: None = None
) -> tuple[Array, Pullback]:
    y = np.interp(x, xp, fp, left, right, period)
    # NumPy works in double precision. Differences of small or unsigned integers would wrap round.
    xp, fp = converted(xp, np.float64), converted(fp, y.dtype)
    if np.any(xp[1:] < xp[:-1]):
        raise GradientError(
            f"np.interp, at {user_line()}, is given knots xp that do not increase. Its result then "
            "has no meaning, and no derivative. Sort them, and fp with them."
        )

    def pullback(dy: Array) -> Cotangents:
        points, dy = np.ravel(x), np.ravel(dy)
        is_before, is_after = points < xp[0], points > xp[-1]
        is_outside = is_before | is_after | np.isnan(points)
        upper = np.minimum(np.maximum(np.searchsorted(xp, points, "right"), 1), xp.size - 1)
        lower = np.maximum(upper - 1, 0)
        width = xp[upper] - xp[lower]
        steepness = reciprocal_or_zero(width, is_outside | (width == 0))
        fraction = np.where(is_outside, 0, points - xp[lower]) * steepness
        fraction = np.where(
            points >= xp[-1], np.where(width == 0, 1, fraction + is_after), fraction
        )
        knots = np.concatenate([lower, upper])

        def shared(part: Array) -> Scattered:
            return Scattered(knots, np.concatenate([part * (1 - fraction), part * fraction]))

        def dx() -> Array:
            return real(dy * conj(fp[upper] - fp[lower])) * steepness

        def dfp() -> Scattered:
            is_replaced = (is_before & (left is not None)) | (is_after & (right is not None))
            return shared(np.where(is_replaced, 0, dy))

        return (
            lambda: np.reshape(dx(), np.shape(x)),
            lambda: shared(-dx()),
            dfp,
            lambda: np.sum(np.where(is_before, dy, 0)),
            lambda: np.sum(np.where(is_after, dy, 0)),
            None,
        )

    return y, pullback
