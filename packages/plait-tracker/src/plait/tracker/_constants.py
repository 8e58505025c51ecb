"""Which constants may be combined with a tracked value."""

from typing import Any

import numpy as np

from plait import devices
from plait.ad.engine import has_own_arithmetic
from plait.rules import GradientError
from plait.rules.engine import user_line


def check_constant(value: Any) -> None:
    """Refuse an array-like whose own arithmetic would be lost in tracking."""
    cls = type(value)
    if not hasattr(cls, "__array__") or issubclass(cls, np.generic | np.memmap):
        return
    if isinstance(value, np.ndarray):
        is_foreign = has_own_arithmetic(cls) or value.dtype == object
    else:
        is_foreign = not hasattr(cls, "__plait_unwrap__") and devices.device_of(value) == "cpu"
    if is_foreign:
        what = "an array of objects" if cls is np.ndarray else f"a {cls.__name__}"
        raise GradientError(
            f"{user_line()} combines a value that needs a gradient with {what}, whose arithmetic "
            "Tracker cannot follow. Convert it first, with np.asarray(value, dtype=float)."
        )
