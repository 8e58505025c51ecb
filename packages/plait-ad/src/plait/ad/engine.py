"""What an engine may use so that its calls mean the same as every other engine's."""

from ._backend import check_argnums
from ._boundary import Arguments, Result, check_scalar, split_aux, warn_unused
from ._choice import resolve_backend, running

__all__ = [
    "Arguments",
    "Result",
    "check_argnums",
    "check_scalar",
    "resolve_backend",
    "running",
    "split_aux",
    "warn_unused",
]
