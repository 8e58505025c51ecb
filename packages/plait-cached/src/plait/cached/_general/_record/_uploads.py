"""Copying a constant to the device whose array it meets, as ``np.eye(3) @ x`` needs.

A copy serves only an operation that reads the constant. One that writes to it, or gives a view of
it, is left to fail, and so is one on a host array that needs a gradient.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import devices
from plait.rules.engine import NonDifferentiable, Rule

from ._crossing import back_to_host
from ._results import standing_for
from ._tape import IDLE, state, under
from ._values import duplicate, is_on_device

_NUMBERS = "biufc"
_NOT_INTEGERS = "bfc"  # Integers may be a shape, widths or sections, which stay on the host.


def operands_together(*operands: Any) -> Sequence[Any]:
    """Give the operands of an operator, with its constants on the device of the others."""
    return _together(operands, _NUMBERS)


def arguments_together(rule: Rule, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Likewise for a bound call of one of NumPy's functions, whose rule is not a composite."""
    if rule.is_view or not rule.serves_a_library:
        return args
    if type(rule.function) is np.ufunc:
        return _together(args, _NUMBERS)
    return args if isinstance(rule, NonDifferentiable) else _together(args, _NOT_INTEGERS)


def _together(args: tuple[Any, ...], kinds: str) -> tuple[Any, ...]:
    items = (x for arg in args for x in (arg if type(arg) in (list, tuple) else (arg,)))
    if (resident := next(filter(is_on_device, items), None)) is None:
        return args

    def moved(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(moved, x))
        if isinstance(x, np.inexact) and state.tape.is_active(x):
            return standing_for(x, duplicate(x), back_to_host)
        if type(x) is not np.ndarray or x.dtype.kind not in kinds or state.tape.is_active(x):
            return x
        return under(IDLE, devices.to, x, devices.device_of(resident))

    return tuple(map(moved, args))
