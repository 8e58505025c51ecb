"""Functions whose code takes a short cut at some value of an argument, and so loses its slope."""

import inspect
from typing import Any

import numpy as np
from scipy import signal

from ..._context import is_active
from ..._define import composite, without_rule
from ..._errors import unserved
from ..._numpy._borrowed_slopes import evaluate
from ..._numpy._signals._trimming import guard_zeros, trimmed
from ..._types import Array

# With SCIPY_ARRAY_API set, SciPy exports wrappers, and itself calls the functions inside them.
_LSIM, _NORMALIZE, _LFILTIC, _CHIRP = (
    inspect.unwrap(f) for f in (signal.lsim, signal.normalize, signal.lfiltic, signal.chirp)
)
_lfiltic, _chirp = without_rule(_LFILTIC), without_rule(_CHIRP)

guard_zeros(_LSIM, "U", lambda inputs: np.all(inputs == 0))


@composite(_NORMALIZE)
def normalize(b: Array, a: Array) -> tuple[Array, Array]:
    """Every transfer function is made by this, which drops the leading coefficients that are 0."""
    kept, _ = evaluate(signal.normalize, b, a)
    a = np.trim_zeros(np.ravel(a), "f")
    b = (np.ravel(b) if kept.ndim == 1 else b) / a[0]
    return trimmed(b, (..., slice(-kept.shape[-1], None))), a / a[0]


@composite(_LFILTIC)
def lfiltic(b: Array, a: Array, y: Array, x: Array = None) -> Any:
    first = np.ravel(a)[0]
    return _lfiltic(b / first, a / first, y, x) if first == 1 else _lfiltic(b, a, y, x)


@composite(_CHIRP)
def chirp(
    t: Any, f0: Any, t1: Any, f1: Any, method: str = "linear", *args: Any, **kwargs: Any
) -> Any:
    if method.startswith(("lo", "hyp")) and f0 == f1 and (is_active(f0) or is_active(f1)):
        reason = f"a {method} sweep changes formula where f0 equals f1"
        raise unserved(signal.chirp, reason, "Start from frequencies that differ")
    return _chirp(t, f0, t1, f1, method, *args, **kwargs)
