"""The zeros that SciPy leaves out of a sparse matrix, though they need a gradient.

A matrix keeps SciPy's own pattern, and holds those entries apart, in an attribute. The rules for
sparse matrices pass them on. Code that takes ``data`` for the whole matrix would miss them, so
reading it records a doubt, and the program is run again with the zeros stored like other entries.
"""

from typing import Any

import numpy as np

from plait import functors

from .._context import is_active
from .._doubts import Risk, current_nudge, doubt
from .._inspection import inspection

ATTRIBUTE = "_plait_dropped_zeros"

_MESSAGE = (
    "SciPy dropped a zero that needs a gradient from a sparse matrix, whose stored values were "
    "then read. Build the matrix as coo_array((values, (rows, columns))), which keeps every entry."
)


@inspection
def dropped_from(matrix: Any) -> Any:
    """Give the zeros as a matrix in COO format, or None if none needs a gradient now."""
    zeros = getattr(matrix, "__dict__", {}).get(ATTRIBUTE)
    return zeros if zeros is not None and is_active(zeros.data) else None


@inspection
def keeps_zeros() -> bool:
    """Tell whether this run of the program is to store the zeros that SciPy would drop."""
    nudge = current_nudge()
    return nudge is not None and nudge.keeps_zeros


@inspection
def doubt_zeros(dtype: Any) -> None:
    """Record that the gradient may lack the terms of some zeros."""
    # Stored zeros change the order of sums and pivots, and a solve magnifies that rounding. It must
    # not pass for a jump in the value, so the runs are compared in half the digits.
    doubt(Risk.TRIMMED, _MESSAGE, float(np.finfo(dtype).eps) ** 0.5)


@inspection
def note_data_access(obj: Any) -> None:
    """An engine calls this when the code that it follows reads or sets an attribute ``data``.

    >>> note_data_access(np.ones(2))  # Only a sparse matrix has anything to note.
    """
    if functors.is_sparse(obj) and (zeros := dropped_from(obj)) is not None:
        doubt_zeros(zeros.dtype)
