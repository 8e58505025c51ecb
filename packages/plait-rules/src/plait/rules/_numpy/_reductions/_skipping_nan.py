"""The reductions that skip NaN. A skipped element has gradient zero.

The extremes, spreads and quantiles of this kind share their rules with the ordinary ones.
"""

from typing import Any

import numpy as np

from ..._define import composite, rrule
from ..._types import Array, Axis, Cotangents, Function, Pullback
from .._arguments import UNSET, given, shape_of
from ._totals import count_of, spread_evenly


def present(a: Array, where: Any) -> Array:
    """Mark the elements that count."""
    return ~np.isnan(a) if where is UNSET else ~np.isnan(a) & where


def _define_with_identity(f: Function, ordinary: Function, identity: int) -> None:
    @composite(f)
    def with_identity_for_nan(a: Array, *args: Any, **kwargs: Any) -> Array:
        return ordinary(np.where(np.isnan(a), identity, a), *args, **kwargs)


_define_with_identity(np.nansum, np.sum, 0)
_define_with_identity(np.nancumsum, np.cumsum, 0)
_define_with_identity(np.nanprod, np.prod, 1)
_define_with_identity(np.nancumprod, np.cumprod, 1)


@rrule(np.nanmean)
def nanmean_rule(
    a: Array,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = UNSET,
) -> tuple[Array, Pullback]:
    y = np.nanmean(a, axis, dtype, keepdims=keepdims, **given(where=where))
    shape, mask = shape_of(a), present(a, where)
    count = count_of(a, axis, mask)

    def pullback(dy: Array) -> Cotangents:
        return spread_evenly(dy, count, shape, axis, mask), None, None, None, None

    return y, pullback
