"""`Rotation`, whose methods are Python around the routines of a backend.

Each routine keeps its value, and takes its derivatives from a formula: one of plait's, or else the
same routine of SciPy's portable backend, which is written in Python.
"""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..._errors import unserved
from ..._internals.spatial import rotation_routines
from ..._numpy._borrowed_slopes import evaluate, with_derivatives_of
from ..._stop_gradient import stop_gradient
from ..._types import Array, Function
from .._offer import in_place_of
from . import _quaternions


def _array(value: Any, formula: Array) -> Array:
    """The routines are private, so the formula is checked to be that of the one in this SciPy."""
    value = np.asarray(value)
    error = np.abs(np.reshape(stop_gradient(formula), value.shape) - value)
    if np.any(error > 1e-5 * (1 + np.max(np.abs(value), initial=0))):
        reason = "an angle is at a jump, or this version of SciPy computes it in another way"
        raise unserved(Rotation, reason, "Near half a turn, use as_matrix in place of angles")
    return with_derivatives_of(formula, value)


def _quaternion(value: Any, formula: Array) -> Array:
    """A quaternion and its negative are the same rotation."""
    agreement = np.sum(stop_gradient(formula) * np.asarray(value), axis=-1, keepdims=True)
    return _array(value, np.sign(agreement) * formula)


def _alignment(values: Any, formulas: Any) -> tuple[Array, Array, Array]:
    quat, distance, sensitivity = values
    if sensitivity is not None:
        sensitivity = with_derivatives_of(formulas[2], np.asarray(sensitivity))
    distance = with_derivatives_of(formulas[1], np.float64(distance))
    return _quaternion(quat, formulas[0]), distance, sensitivity


# The routines, by what they give.
_ROUTINES: dict[Function, str] = {
    _array: "apply as_davenport as_euler as_matrix as_mrp as_quat as_rotvec magnitude",
    _quaternion: """compose_quat from_davenport from_euler from_matrix from_mrp from_quat
        from_rotvec inv mean pow""",
    _alignment: "align_vectors",
}


def _serve(routine: Any, formula: Function, combine: Function) -> None:
    @in_place_of(routine)
    def body(*args: Any, **kwargs: Any) -> Any:
        return combine(evaluate(routine, *args, **kwargs), formula(*args, **kwargs))


def _register() -> None:
    for combine, names in _ROUTINES.items():
        for name in names.split():
            compiled, portable = rotation_routines(name)
            if (formula := getattr(_quaternions, name, None)) is not None:
                _serve(compiled, formula, combine)
                _serve(portable, formula, combine)
            elif portable is not None:
                _serve(compiled, portable, combine)
    for compiled, portable in map(rotation_routines, ["approx_equal", "setitem"]):
        if portable is not None:
            in_place_of(compiled)(portable)


_register()
