"""The functions of `scipy.signal` that have rules. Cached follows the others down to these.

>>> import numpy as np
>>> from plait.rules import rule_for
>>> value, pullback = rule_for(lfilter)(np.ones(1), np.array([1, -0.5]), np.ones(3))
>>> pullback(np.array([0.0, 0.0, 1.0]))[2]()
array([0.25, 0.5 , 1.  ])
"""

import inspect

from scipy import signal

from ..._define import composite
from ..._types import Function
from . import _roots, _special_cases, _spectra  # noqa: F401
from ._convolution import convolve, convolve2d, correlate, correlate2d, fftconvolve, oaconvolve
from ._recursive import lfilter, lfilter_zi, sosfilt
from ._resampling import upfirdn

__all__ = [
    "convolve",
    "convolve2d",
    "correlate",
    "correlate2d",
    "fftconvolve",
    "lfilter",
    "lfilter_zi",
    "oaconvolve",
    "sosfilt",
    "upfirdn",
]


def _serve_inside(f: Function) -> None:
    """With SCIPY_ARRAY_API set, SciPy exports a wrapper, and itself calls the function inside."""
    if (inside := inspect.unwrap(f)) is not f:
        composite(inside)(lambda *args, **kwargs: f(*args, **kwargs))


for _name in __all__:
    _serve_inside(getattr(signal, _name))
