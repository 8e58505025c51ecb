"""The action of a matrix exponential, and norms."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from ...._sparse.storage import stored
from ...._types import Array, Function
from .._entries import entries, merged, shaped_as
from .._patterns import plainly, shape_of
from .._serving import followed, serves

_REACH = 6.0  # The largest norm of one step. A larger one takes fewer terms, and loses more digits.


@serves(linalg.expm_multiply)
def expm_multiply(
    f: Function,
    A: Any,
    B: Any,
    start: Any = None,
    stop: Any = None,
    num: Any = None,
    endpoint: Any = None,
    traceA: Any = None,
) -> Any:
    """SciPy ends each series once its terms are small, though their slopes may not be."""
    shift, size = plainly(_shift_and_size, A, B, traceA)
    if all(setting is None for setting in (start, stop, num, endpoint)):
        return _advanced(A, B, 1.0, shift, size)
    times = np.linspace(start, stop, 50 if num is None else num, endpoint in (None, True))
    if len(times) < 2:
        raise ValueError("at least two time points must be requested")
    states = [_advanced(A, B, times[0], shift, size)]
    for step in np.diff(times):
        states.append(_advanced(A, states[-1], step, shift, size))
    return np.stack(states).astype(np.result_type(states[0], float), copy=False)


def _shift_and_size(A: Any, B: Any, trace: Any) -> tuple[Any, float]:
    """The mean eigenvalue, and the 1-norm of the matrix without it."""
    if len(A.shape) != 2 or A.shape != (B.shape[0],) * 2:
        linalg.expm_multiply(A, B)  # It raises.
    count = A.shape[0]
    if hasattr(A, "matvec"):
        shift = np.asarray(0.0 if trace is None else trace / count).item()
        identity = linalg.aslinearoperator(sparse.eye_array(count))
        return shift, 2 * float(linalg.onenormest(A - shift * identity))  # It is a lower bound.
    shift = (A.diagonal().sum() / count).item()
    return shift, float(linalg.norm(sparse.csr_array(A) - shift * sparse.eye_array(count), 1))


def _advanced(A: Any, state: Any, time: Any, shift: Any, size: float) -> Any:
    """Give ``expm(time * A) @ state``, in steps that each sum a Taylor series."""
    reach = size * abs(time)
    steps = max(1, math.ceil(reach / _REACH))
    step, degree = time / steps, _degree(reach / steps)
    decay = np.exp(shift * step).item()
    for _ in range(steps):
        term = state
        for order in range(1, degree + 1):
            term = (A @ term - shift * term) * (step / order)
            state = state + term
        state = decay * state
    return state


def _degree(reach: float) -> int:
    """Three terms more than the value needs, since each derivative takes one away."""
    degree, term = 0, 1.0
    while term > 1e-16:
        degree += 1
        term *= reach / degree
    return degree + 3


@serves(linalg.norm)
def norm(f: Function, x: Any, ord: Any = None, axis: Any = None) -> Array:
    result, matrix = plainly(f, x, ord, axis), merged(entries(x), shape_of(x))
    is_whole = axis is None or (isinstance(axis, tuple) and len(axis) == 2)
    if is_whole and ord in (None, "fro", "f"):
        return shaped_as(result, np.linalg.norm(stored(matrix)))
    if is_whole and ord == 2 and matrix.ndim == 2:
        both = sparse.block_array([[None, matrix], [matrix.conj().T, None]], format="csr")
        return shaped_as(result, linalg.eigsh(both, 1, which="LA")[0])
    if not is_whole and ord in (None, 2):  # SciPy squares absolute values, which have a kink.
        return shaped_as(result, np.sqrt(matrix.multiply(matrix.conj()).real.sum(axis=axis)))
    return shaped_as(result, followed(f)(matrix, ord, axis))
