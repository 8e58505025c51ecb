"""The 16-bit floats, in which arrays are stored and little is computed."""

from typing import Any

import numpy as np

from plait import functors

from ._kernels import kernel


def bfloat16() -> np.dtype[Any]:
    """Give the bfloat16 dtype, or raise an ImportError that says what to install.

    >>> bfloat16().itemsize
    2
    """
    try:
        import ml_dtypes
    except ImportError:
        raise ImportError(
            "NumPy has no bfloat16 of its own. Install it with: pip install ml_dtypes"
        ) from None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_half(dtype: Any) -> bool:
    """Tell whether a dtype is float16 or bfloat16.

    >>> is_half(np.dtype(np.float16)), is_half(np.dtype(np.int16))
    (True, False)
    """
    return bool(dtype == np.float16) or functors.is_bfloat16(dtype)


@kernel("convert")
def convert(x: Any, dtype: Any) -> Any:
    """Give ``x.astype(dtype)``, which NumPy is slow to do for float16.

    >>> convert(np.ones(1, np.float16), np.float32)
    array([1.], dtype=float32)
    """
    return x.astype(dtype)
