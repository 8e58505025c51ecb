"""The private parts of `scipy.interpolate`."""

from typing import Any

from .._errors import unserved
from .._types import Array
from .lookup import routine

# Each routine's module, and its parameters.
_ROUTINES = {
    "splev": ("_fitpack_impl", "x tck der ext"),
    "splint": ("_fitpack_impl", "a b tck full_output"),
    "_ndim_coords_from_arrays": ("_rgi", "points ndim"),
    "find_indices": ("_rgi", "grid xi"),
    "evaluate_linear_2d": ("_rgi", "values indices norm_distances grid out"),
    "make_ndbspl": ("_rgi", "points values k solver solver_args"),
}
_SAMPLES, _KNOTS_AND_COEFFICIENTS = slice(0, 2), slice(8, 10)  # In a UnivariateSpline's data.


def inside(name: str) -> Any:
    """Give a routine that SciPy's interpolators call, or None if this version has none like it."""
    module, parameters = _ROUTINES[name]
    return routine(f"scipy.interpolate.{module}", name, parameters.split())


def tck_of(spline: Any) -> tuple[Array, Array, int]:
    """Give the knots, coefficients and degree of a `UnivariateSpline`."""
    data = [*getattr(spline, "_data", ())]
    match getattr(spline, "_eval_args", None), data[_KNOTS_AND_COEFFICIENTS]:
        case (t, c, k), (knots, coefficients) if t.base is knots and c.base is coefficients:
            return t, c, k
    reason = "this version of SciPy keeps its coefficients elsewhere"
    raise unserved(type(spline), reason, "Use make_interp_spline")


def refit(spline: Any, x: Array, y: Array, tck: tuple[Array, Array, int]) -> None:
    """Give a `UnivariateSpline` other arrays, which equal those that it has."""
    data = [*spline._data]
    data[_SAMPLES], data[_KNOTS_AND_COEFFICIENTS] = (x, y), tck[:2]
    spline._data, spline._eval_args = tuple(data), tck


def holds_coefficients(attribute: str) -> bool:
    """Tell whether SciPy's splines keep their coefficients in the attribute of some name.

    >>> holds_coefficients("c"), holds_coefficients("axis")
    (True, False)
    """
    return attribute in ("c", "_c", "_delegate_to")
