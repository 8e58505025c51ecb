"""pandas stores a float as an integer where it happens to be whole, which would lose its gradient.

So a float that needs a gradient is treated as the floats beside it are.
"""

from typing import Any, NoReturn

import numpy as np

from .._context import is_active
from .._define import without_rule
from .._errors import GradientError, user_line
from .._internals.pandas import routine_named
from ._routines import Call, replaces, substitute

_LossyError: Any = routine_named("LossySetitemError") or TypeError


def _would_lose(values: Any, dtype: Any) -> bool:
    is_discrete = getattr(dtype, "kind", "") in ("i", "u", "b")
    if not is_discrete:
        return False
    array = np.asarray(values)
    return any(map(is_active, array.flat)) if array.dtype.kind == "O" else is_active(array)


def _as_pandas_does(call: Call) -> Any:
    return without_rule(call.routine)(**vars(call))


@replaces("np_can_hold_element", "dtype element")
def held(call: Call) -> Any:
    if _would_lose(call.element, call.dtype):
        raise _LossyError
    return _as_pandas_does(call)


@replaces("maybe_downcast_numeric", "result dtype do_round")
def downcast(call: Call) -> Any:
    return call.result if _would_lose(call.result, call.dtype) else _as_pandas_does(call)


@replaces(
    "convert_dtypes",
    """input_array convert_string convert_integer convert_boolean convert_floating infer_objects
    dtype_backend""",
)
def best_dtype(call: Call) -> Any:
    return call.run(convert_integer=False)


def _as_times(*args: Any, **kwargs: Any) -> NoReturn:
    raise GradientError(
        f"{user_line()} makes pandas' times of a value that needs a gradient. Those are whole "
        "numbers, which carry none. Keep the times as floats, or wrap the value in stop_gradient."
    )


substitute("sequence_to_td64ns", _as_times)
substitute("_to_datetime_with_unit", _as_times)
