"""Finding where a NaN comes from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from plait import devices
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


def check_for_nans(cotangents: Sequence[Any]) -> None:
    """Inside `plait.ad.detect_nans`, raise if a backward pass has ended with a NaN.

    Reads and writes add cotangents too, and have no rule that could be watched.

    >>> with detect_nans():
    ...     check_for_nans([None, np.nan])
    Traceback (most recent call last):
    FloatingPointError: Adding up the cotangents of an indexed array made a NaN...
    """
    if not detecting_nans.get():
        return
    if any(part is not None and np.isnan(devices.unwrap(part)).any() for part in cotangents):
        raise FloatingPointError(
            "Adding up the cotangents of an indexed array made a NaN in the backward pass. Look "
            "for an infinite derivative, such as that of np.sqrt at zero."
        )
