"""What an engine may use so that its calls mean the same as every other engine's."""

from ._arguments import Arguments, check_argnums
from ._choice import resolve_backend
from ._limits import settled, settled_vjp
from ._loans import lending
from ._nans import check_for_nans
from ._results import Result, check_scalar, expecting_constants, split_aux, warn_unused
from ._running import running
from ._snapshots import Snapshots, has_own_arithmetic
from ._transformed import Transformed
from ._transposing import check_linear, irregular_like

__all__ = [
    "Arguments",
    "Result",
    "Snapshots",
    "Transformed",
    "check_argnums",
    "check_for_nans",
    "check_linear",
    "check_scalar",
    "expecting_constants",
    "has_own_arithmetic",
    "irregular_like",
    "lending",
    "resolve_backend",
    "running",
    "settled",
    "settled_vjp",
    "split_aux",
    "warn_unused",
]
