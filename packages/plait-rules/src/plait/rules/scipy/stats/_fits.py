"""Fits that may put ``loc`` one float below the smallest observation.

The logarithm of that gap has a slope of about 1e16, which reaches the observation twice with
opposite signs, and rounds the rest of its gradient away. Moving all the data only moves ``loc``.
So the fit sees the smallest observation as a constant, and ``loc`` gets its movement afterwards.
"""

from typing import Any

import numpy as np
from scipy import stats

from ..._context import is_active
from ..._define import composite, without_rule
from ..._numpy._arguments import ensure_array
from ..._stop_gradient import stop_gradient
from ..._types import Function


def _measure_from_the_smallest(fit: Function) -> None:
    followed = without_rule(fit)

    @composite(fit)
    def measured(self: Any, data: Any, *args: Any, **options: Any) -> Any:
        if options.get("floc") is not None or isinstance(data, stats.CensoredData):
            return followed(self, data, *args, **options)
        data = np.ravel(ensure_array(data))
        if not is_active(data) or not data.size:
            return followed(self, data, *args, **options)
        at, fixed = np.argmin(data), stop_gradient(data)
        moved = data[at] - fixed[at]
        relative = np.where(np.arange(data.size) == at, fixed, data - moved)
        *shapes, loc, scale = followed(self, relative, *args, **options)
        return *shapes, loc + moved, scale


_measure_from_the_smallest(type(stats.lognorm).fit)
_measure_from_the_smallest(type(stats.powerlaw).fit)
