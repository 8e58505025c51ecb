"""The functions of `scipy.spatial.distance` that have rules.

>>> import numpy as np
>>> from plait.rules import rule_for
>>> value, pullback = rule_for(squareform)(np.ones(3))
>>> pullback(np.ones((3, 3)))[0]
array([2., 2., 2.])
"""

from ._metrics import cdist, pdist
from ._square import squareform

__all__ = ["cdist", "pdist", "squareform"]
