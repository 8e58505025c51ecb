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


def evaluated_tck(spline: Any) -> tuple[Array, Array, int] | None:
    """Give what a call of a `UnivariateSpline` reads, or None if this version has it elsewhere."""
    match getattr(spline, "_eval_args", None):
        case (t, c, k):
            return t, c, int(k)
    return None


def refit(spline: Any, x: Array, y: Array, tck: tuple[Array, Array, int]) -> None:
    """Give a `UnivariateSpline` other arrays, which equal those that it has."""
    data = [*spline._data]
    data[_SAMPLES], data[_KNOTS_AND_COEFFICIENTS] = (x, y), tck[:2]
    spline._data, spline._eval_args = tuple(data), tck


def interp1d_parts(table: Any) -> tuple[Any, ...] | None:
    """Take apart a linear or spline `interp1d` of float64. Give None for any other.

    Returns:
        "spline", or the side of `np.searchsorted` that finds a straight piece; the spline's
        ``tck``, or the values along the first axis; the knots; the values to fill in beyond the
        two ends, or None; whether it is an error to go there; and the axis.
    """
    try:
        method, knots, y = table._call.__name__, table.x, table.y
        if y.dtype != float or not (knots.dtype == float or knots.dtype.kind == "i"):
            return None
        shape = y.shape[: table.axis] + y.shape[table.axis + 1 :]
        if method == "_call_spline":
            t, c, k = table._spline.tck
            kind, curve = "spline", (t, c.reshape(len(c), *shape), int(k))
        elif method == "_call_linear":
            kind, curve = "left", table._y.reshape(len(knots), *shape)
        elif method == "_call_linear_np":
            kind, curve = "right", y
        else:
            return None
        is_strict, fills = bool(table.bounds_error and not table._extrapolate), None
        if not (is_strict or table._extrapolate):
            sides = table._fill_value_below, table._fill_value_above
            fills = tuple([side.reshape(shape if side.size > 1 else ()) for side in sides])
    except (AttributeError, ValueError):
        return None
    return kind, curve, knots.astype(float, copy=False), fills, is_strict, int(table.axis)


def holds_coefficients(attribute: str) -> bool:
    """Tell whether SciPy's splines keep their coefficients in the attribute of some name.

    >>> holds_coefficients("c"), holds_coefficients("axis")
    (True, False)
    """
    return attribute in ("c", "_c", "_delegate_to")
