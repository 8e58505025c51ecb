"""The functions of `scipy.interpolate` that have rules. Its classes need Cached.

>>> import numpy as np
>>> splev(0.5, splrep(np.arange(4), np.arange(4) ** 2)).round(6)
np.float64(0.25)
"""

from . import _bsplines, _grids, _native, _piecewise, _surfaces  # noqa: F401 - They add rules.
from ._fitpack import splev, splint, splprep, splrep

__all__ = ["splev", "splint", "splprep", "splrep"]
