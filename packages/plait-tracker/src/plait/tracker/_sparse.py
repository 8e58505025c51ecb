"""Products with SciPy's sparse matrices, which are constants."""

import sys
from types import FrameType
from typing import Any

import numpy as np

from plait import rules
from plait.functors.origins import module_of
from plait.rules.arrays import sparse_matmul
from plait.rules.engine import user_line


def is_sparse(value: Any) -> bool:
    module = sys.modules.get("scipy.sparse")  # If it is not imported, there are none.
    return module is not None and bool(module.issparse(value))


def defers_to_operand(frame: FrameType | None) -> bool:
    """Tell whether SciPy is converting the ``x`` of ``matrix @ x``.

    It leaves the product to the reflected operator of ``x`` only if it gets an array of no axes
    that holds an object.
    """
    if frame is None or not module_of(frame).startswith("scipy.sparse."):
        return False
    return frame.f_back is not None and frame.f_back.f_code.co_name == "__matmul__"


def product(a: Any, b: Any) -> Any:
    """``a @ b``, where one of the two is sparse."""
    if np.ndim(b if is_sparse(a) else a) not in (1, 2):
        raise rules.GradientError(
            f"{user_line()} multiplies a sparse matrix by an array that is neither a vector nor a "
            "matrix. Reshape it to two axes."
        )
    return sparse_matmul(a, b) if is_sparse(a) else sparse_matmul(b.T, a.T).T
