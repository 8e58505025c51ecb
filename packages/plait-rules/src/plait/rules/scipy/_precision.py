"""The precision in which SciPy's compiled routines work."""

from typing import Any

import numpy as np

from .._numpy._arguments import ensure_array
from .._numpy._arrays._conversion import converted
from .._types import Array


def doubles(x: Any) -> Array:
    """Make an array in double precision, real or complex."""
    x = ensure_array(x)
    return converted(x, np.result_type(x.dtype, np.float64))
