"""Running an activation's formula on symbols, to give the expressions that devices compile."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from plait.devices.extend import Activation

from .._special import logistic, normal_cdf, rectify
from ._formulas import Formula

_SPELLINGS: dict[Any, str] = {
    np.add: "({} + {})",
    np.subtract: "({} - {})",
    np.multiply: "({} * {})",
    np.greater: "({} > {})",
    np.maximum: "maximum({}, {})",
    np.minimum: "minimum({}, {})",
    np.exp: "exp({})",
    np.tanh: "tanh({})",
    logistic: "logistic({})",
    normal_cdf: "normal_cdf({})",
    rectify: "maximum({}, real(0.0))",
}


class _Symbol(NDArrayOperatorsMixin):
    """An expression. One that is used twice is written twice, for the device's compiler to join."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.__plait_primitive__(ufunc, args, kwargs)

    def __plait_primitive__(self, f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        operands = [x.text if isinstance(x, _Symbol) else f"real({float(x)!r})" for x in args]
        return _Symbol(_SPELLINGS[f].format(*operands))


def traced(formula: Formula) -> Activation:
    """Write out an activation. As in the portable kernel, a zero cotangent beats NaN."""
    gated, scaled = "where({}, dy, real(0.0))", "where(dy == real(0.0), real(0.0), dy * {})"

    def pullback(slope: Callable[[Any], Any] | None, kept: str) -> str | None:
        return slope and (gated if formula.is_gate else scaled).format(slope(_Symbol(kept)).text)

    value = formula.value(_Symbol("x")).text
    return Activation(value, pullback(formula.from_input, "x"), pullback(formula.from_output, "y"))
