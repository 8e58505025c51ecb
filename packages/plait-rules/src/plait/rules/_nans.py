"""Finding the first operation that makes a NaN."""

from contextvars import ContextVar
from types import FunctionType
from typing import Any

import numpy as np

from plait import devices, functors

from ._cotangents import Outer, Scattered
from ._errors import user_line
from ._totals import Watched
from ._types import Cotangents, Pullback

detecting_nans = ContextVar("detecting_nans", default=False)
"""True inside `plait.ad.detect_nans`."""


def watch_for_nans(name: str, inputs: Any, value: Any, pullback: Pullback) -> Pullback:
    """Raise if an operation has made a NaN, and give a pullback that does the same.

    Engines call this for each operation while ``detecting_nans`` is set.
    """
    line = user_line()

    def refuse(stage: str) -> FloatingPointError:
        return FloatingPointError(
            f"{name} at {line} made a NaN in the {stage} pass. Keep its arguments inside its "
            "domain, for instance with np.clip or a small epsilon."
        )

    if _has_nan(value):
        if not _has_nan(inputs):
            raise refuse("forward")
        raise FloatingPointError(
            f"{name} at {line} was given a NaN, and passed it on. Check the data and parameters."
        )

    def checked(part: Any) -> Any:
        part = part() if type(part) is FunctionType else part
        part = np.outer(*part) if type(part) is Outer else part
        if _has_nan(part.values if isinstance(part, Scattered) else part):
            raise refuse("backward")
        return part

    def deferred(part: Any) -> Any:
        return lambda: checked(part)  # An argument that needs no gradient may well have a NaN one.

    def watched(dy: Any) -> Cotangents:
        parts = pullback(dy)
        if not isinstance(parts, tuple | list):
            return parts
        thunks = Watched(map(deferred, parts))
        thunks.check = checked  # Infinities of both signs make a NaN only when they are added.
        return thunks

    return watched


def _has_nan(tree: Any) -> bool:
    leaves = functors.trainables(functors.fleaves(tree))
    return any(np.isnan(devices.unwrap(leaf)).any() for leaf in leaves)
