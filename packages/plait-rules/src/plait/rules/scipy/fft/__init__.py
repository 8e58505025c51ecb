"""The functions of `scipy.fft` that have rules.

>>> import numpy as np
>>> from plait.rules import rule_for
>>> value, pullback = rule_for(dct)(np.ones(2))
>>> pullback(np.array([1.0, 0.0]))[0]
array([2., 2.])
"""

import numpy as np
import scipy.fft

from ..._define import composite, non_differentiable
from ..._numpy._signals import _fourier
from ..._types import Array, Axis
from .._offer import offer, shared_names
from ._transforms import STAND_INS

globals().update(STAND_INS)
fftfreq = offer(scipy.fft.fftfreq, composite)(_fourier.fftfreq)
rfftfreq = offer(scipy.fft.rfftfreq, composite)(_fourier.rfftfreq)
non_differentiable(scipy.fft.next_fast_len)


@offer(scipy.fft.fftshift, composite)
def fftshift(x: Array, axes: Axis = None) -> Array:
    return np.fft.fftshift(x, axes)


@offer(scipy.fft.ifftshift, composite)
def ifftshift(x: Array, axes: Axis = None) -> Array:
    return np.fft.ifftshift(x, axes)


__all__ = shared_names(globals(), scipy.fft)
