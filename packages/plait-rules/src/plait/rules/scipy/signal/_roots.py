"""Coefficients from roots, which SciPy makes real if the roots happen to be conjugate.

The imaginary part that it drops has a slope, unless the roots move in pairs. As for `np.poly`, that
is a doubt, which takes further runs to settle. The roots of SciPy's own designs are spared it.
"""

import inspect
from contextvars import ContextVar
from typing import Any

import numpy as np
from scipy import signal

from ..._context import is_active
from ..._define import composite, without_rule
from ..._numpy._arguments import ensure_array, is_complex
from ..._numpy._nudges import made_real
from ..._types import Array, Function

_ZPK2TF = inspect.unwrap(signal.zpk2tf)
_zpk2tf = without_rule(_ZPK2TF)
_roots_are_paired = ContextVar("roots_are_paired", default=False)


@composite(_ZPK2TF)
def zpk2tf(z: Any, p: Any, k: Any) -> tuple[Array, Array]:
    b, a = _zpk2tf(z, p, k)
    if _roots_are_paired.get():
        return b, a
    return _doubted(b, ensure_array(z), k), _doubted(a, ensure_array(p), 1)


def _doubted(coefficients: Array, roots: Array, gain: Any) -> Array:
    """Give SciPy's coefficients, or in a nudged run the complex ones."""
    was_made_real = roots.ndim == 1 and is_complex(roots) and not is_complex(coefficients)
    if was_made_real and is_active(roots) and is_complex(made_real(roots)):
        return gain * np.poly(roots)
    return coefficients


def _keeps_roots_paired(f: Function) -> None:
    followed = without_rule(f)

    @composite(f)
    def paired(*args: Any, **kwargs: Any) -> Any:
        token = _roots_are_paired.set(True)
        try:
            return followed(*args, **kwargs)
        finally:
            _roots_are_paired.reset(token)


_keeps_roots_paired(inspect.unwrap(signal.iirfilter))
_keeps_roots_paired(inspect.unwrap(signal.zpk2sos))  # It refuses roots that are not conjugate.
