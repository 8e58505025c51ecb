"""Saying what to write when a host array meets one of the GPU's in the user's code."""

import re
import sys
import traceback
from pathlib import Path

from plait import devices
from plait.functors.origins import is_users, module_of
from plait.rules.engine import user_line

# CuPy has no class of error for this, and words it differently in each place.
_REFUSALS = re.compile(
    r"Unsupported type <class 'numpy\.ndarray'>"
    r"|expected cupy\.\S+, got numpy\.ndarray"
    r"|Implicit conversion to a NumPy array"
    r"|numpy\.ndarray cannot be used for fill"
    r"|Only cupy arrays can be"
    r"|must be (a )?cupy\.ndarray"
)


class HostArrayError(devices.DeviceError, TypeError):
    """It takes the place of CuPy's TypeError, so handlers of that class still catch it."""


def explain_host_array(error: BaseException | None) -> None:
    """If an error is CuPy's refusal of a host array, raise one that names the line and the fix."""
    if type(error) not in (TypeError, ValueError) or "cupy" not in sys.modules:
        return
    if error is None or not _REFUSALS.search(str(error)):
        return
    places = [
        f"{Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_users(module_of(frame))
    ]
    where = places[-1] if places else f"The function that {user_line()} differentiates"
    raise HostArrayError(
        f"{where} mixes a value on the gpu with an array on the host, or gives it to a function "
        "that takes only those. np.zeros(n) and its like make host arrays: write "
        "np.zeros_like(x, shape=n), where x is on the gpu, or move an array there with "
        "devices.gpu(array)."
    ) from error
