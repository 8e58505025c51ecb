"""One interface to every automatic differentiation engine."""

from ._backend import Backend
from ._checkpoint import checkpoint
from ._choice import using
from ._derivatives import grad, hvp, jvp, value_and_grad, vjp
from ._finite_diff import FiniteDiff
from ._heap import keep_freed_memory as _keep_freed_memory
from ._jacobians import hessian, jacobian
from ._nans import detect_nans
from ._vmap import vmap

__all__ = [
    "Backend",
    "FiniteDiff",
    "checkpoint",
    "detect_nans",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "using",
    "value_and_grad",
    "vjp",
    "vmap",
]

_keep_freed_memory()
