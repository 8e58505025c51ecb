"""Finding where a NaN comes from."""

from collections.abc import Iterator
from contextlib import contextmanager

from plait.rules.context import detecting_nans


@contextmanager
def detect_nans() -> Iterator[None]:
    """Raise FloatingPointError at the first differentiated operation that makes a NaN.

    The error names the operation and the user's line, whether the NaN arose forward or backward.

    >>> import numpy as np
    >>> from plait.ad import grad
    >>> with detect_nans(), np.errstate(invalid="ignore"):
    ...     grad(lambda x: np.log(x))(-1.0)
    Traceback (most recent call last):
    FloatingPointError: numpy.log at ... made a NaN in the forward pass...
    """
    token = detecting_nans.set(True)
    try:
        yield
    finally:
        detecting_nans.reset(token)
