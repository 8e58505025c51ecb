"""The functions of `scipy.special` that have rules. Its ufuncs are offered as they are.

>>> import numpy as np
>>> from plait.rules import rule_for
>>> value, pullback = rule_for(logsumexp)(np.log([1.0, 3.0]))
>>> pullback(np.float64(1))[0]
array([0.25, 0.75])
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.special

from ..._registry import has_built_in_rule
from . import (  # noqa: F401 (They hold rules.)
    _cumulative,
    _elementwise,
    _error_functions,
    _integrals,
    _polynomials,
)
from ._bessel import spherical_in, spherical_jn, spherical_kn, spherical_yn
from ._gamma import polygamma, zeta
from ._not_ufuncs import lambertw, log_softmax, logsumexp, multigammaln, softmax

_UFUNCS = {
    name: f
    for name in scipy.special.__all__
    if has_built_in_rule(f := getattr(scipy.special, name))
    and name not in globals()  # It has a stand-in.
    and f is not getattr(np, name, None)
}
globals().update(_UFUNCS)

__all__ = [
    "lambertw",
    "log_softmax",
    "logsumexp",
    "multigammaln",
    "polygamma",
    "softmax",
    "spherical_in",
    "spherical_jn",
    "spherical_kn",
    "spherical_yn",
    "zeta",
]
__all__ += list(_UFUNCS)
__all__.sort()

if TYPE_CHECKING:  # So that an editor offers the ufuncs, and a type checker accepts them.
    from scipy.special import *  # noqa: F403

    def __getattr__(name: str) -> Any: ...
