"""The programs for HIPS autograd, which has a NumPy of its own and refuses writes."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import autograd.numpy as np

from . import programs

Array = Any


def _with_its_numpy(program: Callable[..., Array]) -> Callable[..., Array]:
    return FunctionType(program.__code__, {"np": np})


chain = _with_its_numpy(programs.chain)
logreg = _with_its_numpy(programs.logreg)
garch = _with_its_numpy(programs.garch)
ode = _with_its_numpy(programs.ode)


def smooth(x: Array) -> Array:
    last, total = 0.0, 0.0
    for element in np.sin(x[1:]):
        last = 0.9 * last + element
        total = total + last * last
    return total
