"""Functions of scipy.stats that change formula at one value of a parameter, such as a power of 0.

The formula there does not mention the parameter, so following SciPy's code would lose its slope.
"""

import inspect
from typing import Any

import numpy as np
from scipy import stats

from ..._context import is_active
from ..._conversions import as_array
from ..._define import composite, without_rule
from ..._errors import NoRuleError, user_line
from ..._internals.stats import inside_of
from ..._stop_gradient import stop_gradient
from ..._types import Array
from .._limits import expm1_over


@composite(inside_of("yeojohnson"))
def yeojohnson_transform(x: Array, lmbda: Array, xp: Any = None) -> Array:
    sign = np.where(x < 0, -1, 1)
    y = sign * expm1_over(np.log1p(sign * x), np.where(x < 0, 2 - lmbda, lmbda), 0)
    return y.astype(np.result_type(x, lmbda, 1.0))


@composite(stats.boxcox_llf)
def boxcox_llf(
    lmb: Array, data: Array, *, axis: Any = 0, keepdims: bool = False, nan_policy: str = "propagate"
) -> Array:
    logs = np.log(as_array(data))
    if nan_policy != "propagate" and np.isnan(logs).any():
        raise NoRuleError(
            f"scipy.stats.boxcox_llf has no derivative rule for nan_policy={nan_policy!r}, at "
            f"{user_line()}. Take the NaNs out of the data first."
        )
    # The largest term is taken out of the variance, so that no power overflows.
    shift = stop_gradient((np.max if lmb > 0 else np.min)(logs, axis=axis, keepdims=True))
    variance = np.var(expm1_over(logs - shift, lmb, 0), axis=axis, keepdims=True)
    count = np.size(logs) // np.size(variance)
    total = np.sum(logs, axis=axis, keepdims=True)
    y = (lmb - 1) * total - count * (lmb * shift + np.log(variance) / 2)
    return (y if keepdims else np.squeeze(y, axis)).astype(np.result_type(logs, lmb))[()]


def _refuse_at(name: str, f: Any, parameter: str, *values: float) -> None:
    """Refuse a slope in a parameter at some values. Otherwise SciPy's code is followed."""
    f = inspect.unwrap(f)
    position = f.__code__.co_varnames.index(parameter)
    unruled = without_rule(f)

    @composite(f)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        given = args[position] if position < len(args) else kwargs.get(parameter)
        if is_active(given) and given in values:
            raise NoRuleError(
                f"scipy.stats.{name} has no derivative rule for {parameter} at {values}, where it "
                f"changes formula, and {user_line()} needs one. Start from a value nearby."
            )
        return unruled(*args, **kwargs)


_refuse_at("pmean", stats.pmean, "p", 0)
_refuse_at("power_divergence", inside_of("power_divergence"), "lambda_", -1, 0, 1)


def _refuse_stable(*args: Any) -> Array:
    raise NoRuleError(
        f"scipy.stats.levy_stable has no derivative rule, and {user_line()} passes it a value that "
        "needs a gradient. For alpha of 2, 1 or 1/2, use norm, cauchy or levy."
    )


for _name in ("pdf", "cdf"):  # They round their arguments to many special cases.
    composite(inside_of(f"levy_stable.{_name}"))(_refuse_stable)
