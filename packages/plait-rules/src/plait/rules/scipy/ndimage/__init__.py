"""The functions of `scipy.ndimage` that have rules.

>>> import numpy as np
>>> from plait.rules import rule_for
>>> value, pullback = rule_for(correlate1d)(np.zeros(3), np.array([1.0, 0.0, 0.0]))
>>> pullback(np.ones(3))[0]()
array([2., 1., 0.])
"""

from ._filters import convolve, convolve1d, correlate, correlate1d, uniform_filter1d
from ._prefilter import spline_filter, spline_filter1d
from ._transforms import affine_transform, map_coordinates, rotate, shift, zoom

__all__ = [
    "affine_transform",
    "convolve",
    "convolve1d",
    "correlate",
    "correlate1d",
    "map_coordinates",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "uniform_filter1d",
    "zoom",
]
