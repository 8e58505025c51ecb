"""The activations that a layer can fuse into its own pass over memory, known by name."""

import numpy as np

from plait import devices
from plait.devices.extend import activations
from plait.rules.arrays import masked_product
from plait.rules.engine import inspection

from .._types import Array
from ._formulas import FORMULAS
from ._tracing import traced

activations.update({name: traced(formula) for name, formula in FORMULAS.items()})


@inspection
def keeps_input(name: str, x: Array) -> bool:
    """Tell whether to find an activation's slope from ``x``, and not from its result."""
    is_double = x.dtype.type is np.float64 if hasattr(x, "dtype") else isinstance(x, float)
    return activations[name].keeps_input(is_double)


@devices.kernel("activation")
def activation(x: Array, name: str) -> Array:
    """Apply an activation to each element of ``x``, which may have any shape or be a number.

    ============= ===========================================================
    ``identity``  ``x`` itself. Every other result is a new array.
    ``relu``      ``max(x, 0)``
    ``tanh``      ``tanh(x)``
    ``sigmoid``   ``1 / (1 + exp(-x))``
    ``gelu``      ``x * (1 + erf(x / sqrt(2))) / 2``
    ``gelu_tanh`` ``x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2``
    ``silu``      ``x * sigmoid(x)``
    ============= ===========================================================

    NaN gives NaN, and an infinite input gives the limit: ``gelu(-inf)`` is 0.
    """
    return x if name == "identity" else FORMULAS[name].value(x)


@devices.kernel("activation_gradient")
def activation_gradient(dy: Array, x: Array | None, y: Array | None, name: str) -> Array:
    """Give ``dy * f'(x)``, where ``y = activation(x, name)`` and all three have one shape.

    It reads ``x`` where `keeps_input` says so, and otherwise ``y``: the one not read may be
    None. ``dy`` may be a broadcast view, and for ``identity`` it is itself the result.

    The result is 0 where ``dy`` is 0, even at NaN, and for ``relu`` wherever ``y > 0`` is false.
    An infinite ``x`` gives the limit of the slope.
    """
    if name == "identity":
        return dy
    formula = FORMULAS[name]
    slope = formula.slope(x, y)
    # Swapped, a zero slope cancels an infinite dy. np.where would be much slower.
    return masked_product(slope, dy) if formula.is_gate else masked_product(dy, slope)
