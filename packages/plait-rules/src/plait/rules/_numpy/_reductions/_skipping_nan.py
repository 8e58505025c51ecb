"""The reductions that skip NaN. A skipped element has gradient zero.

The means, extremes, spreads and quantiles of this kind share their rules with the ordinary ones.
"""

from typing import Any

import numpy as np

from ..._define import composite
from ..._types import Array, Function


def _define_with_identity(f: Function, ordinary: Function, identity: int) -> None:
    @composite(f)
    def with_identity_for_nan(a: Array, *args: Any, **kwargs: Any) -> Array:
        return ordinary(np.where(np.isnan(a), identity, a), *args, **kwargs)


_define_with_identity(np.nansum, np.sum, 0)
_define_with_identity(np.nancumsum, np.cumsum, 0)
_define_with_identity(np.nanprod, np.prod, 1)
_define_with_identity(np.nancumprod, np.cumprod, 1)
