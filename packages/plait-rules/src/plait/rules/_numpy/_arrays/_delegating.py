"""Functions that call the method of their own name, on an object that is not a plain array."""

from typing import Any

import numpy as np

from ..._errors import GradientError
from ..._internals.numpy import compiled_method_caller
from ..._registry import register
from ..._rule import Substitute


def call_method(obj: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if hasattr(obj, name):
        try:
            return getattr(obj, name)(*args, **kwargs)
        except GradientError:
            raise
        except TypeError:  # The method has other parameters, so NumPy falls back on an array.
            pass
    return getattr(np.asarray(obj), name)(*args, **kwargs)


if (_caller := compiled_method_caller()) is not None:
    register(Substitute(_caller, call_method))
