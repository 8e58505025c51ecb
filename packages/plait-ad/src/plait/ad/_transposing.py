"""What it takes to get tangents by differentiating a pullback, which should be linear."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import devices
from plait.devices.extend import require
from plait.rules import GradientError
from plait.rules.engine import inspection

from ._values import ones_like

_MISMATCH = 1e-2  # Loose, since a solver's pullback is linear only to its tolerance.


def irregular_like(leaf: Any) -> Any:
    """A cotangent near 1 with no pattern, at which to differentiate a pullback.

    Any should do. But a zero masks infinities, and an iteration may finish early on a regular one,
    as conjugate gradients do on an eigenvector.

    >>> irregular_like(np.zeros(3)).round(1)
    array([0.8, 0.5, 1.1])
    """
    ones = ones_like(leaf)
    if np.size(ones) < 2:
        return ones
    places = np.cumsum(ones, dtype=np.result_type(ones.dtype, np.float32))
    return np.reshape(1 + np.sin(1000 * np.sin(places)) / 2, ones.shape).astype(ones.dtype)


@inspection
@np.errstate(all="ignore")
def check_linear(
    seeds: Sequence[Any], pulled: Sequence[Any], tangents: Sequence[Any], pushed: Sequence[Any]
) -> None:
    """Raise `GradientError` unless ``seeds . pushed`` is ``pulled . tangents``. None is zero.

    On a device the error is deferred, as that of `plait.devices.extend.require` is.

    >>> check_linear([1.0], [2.0], [3.0], [6.0])
    """
    difference = allowed = np.float64(0)
    for sign, cotangents, others in ((1, seeds, pushed), (-1, pulled, tangents)):
        for a, b in zip(map(devices.unwrap, cotangents), map(devices.unwrap, others), strict=True):
            if a is None or b is None:
                continue
            terms = np.real(np.conjugate(a) * b)
            noise = np.sqrt(np.finfo(terms.dtype).eps) * np.abs(b)  # A slope of 0 may be rounded.
            difference = difference + sign * np.sum(terms)
            allowed = allowed + np.sum(_MISMATCH * np.abs(terms) + noise)
    require(~(abs(difference) > allowed), _not_linear)  # A NaN proves nothing.


def _not_linear() -> GradientError:
    return GradientError(
        "Forward mode needs each pullback to be linear in its cotangent, and one is not, as "
        "when a rule clips a gradient. Use reverse mode."
    )
