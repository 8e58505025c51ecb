"""The private parts of NumPy."""

from typing import Any

import numpy as np

from .._types import Function


def compiled_method_caller() -> Function | None:
    """Give the helper by which ``np.clip(x)`` calls ``x.clip``, where it is no longer Python."""
    namespace: dict[str, Any] = getattr(getattr(np.clip, "__wrapped__", None), "__globals__", {})
    helper: Function | None = namespace.get("_wrapfunc")
    return None if hasattr(helper, "__code__") else helper
