"""What SciPy's distributions of one variable share: location, scale, support and valid shapes.

SciPy builds a method such as ``logpdf`` around ``_logpdf``, its standard form, which is for
location 0 and scale 1, inside the support. The code around it loses slopes: it clips probabilities,
and puts constants at the ends of ``ppf``. So that code is replaced here, for every distribution.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.stats
from scipy.stats import rv_continuous, rv_discrete

from ..._context import is_active
from ..._conversions import as_array, cast
from ..._define import non_differentiable, scalar_rule, traced_as
from ..._inspection import inspection
from ..._numpy._arrays._scattering import written
from ..._primitive import primitive
from ..._stop_gradient import stop_gradient
from ..._types import Array, Function
from .._limits import is_nowhere
from . import _branchless
from ._distribution import Distribution, serve_frozen, serve_methods
from ._forms import DENSITIES, OUTSIDE, base_of, formula_for, is_generic, is_inside, outside_value

_DEFAULTS = {"loc": np.float64(0), "scale": np.float64(1)}


def serve_all() -> None:
    """Register the methods of every distribution of one variable."""
    for original in vars(scipy.stats).values():
        if isinstance(original, rv_continuous | rv_discrete):
            serve_methods(original, _methods(original))
    for example in (scipy.stats.norm(), scipy.stats.poisson(1)):
        serve_frozen(example, lambda frozen: (frozen.dist, frozen.args, frozen.kwds))


def offered(original: Any) -> Distribution:
    """Give a stand-in for a distribution whose standard forms every engine can follow."""
    return Distribution(original, _methods(original))


def _methods(original: Any) -> dict[str, Function]:
    """Give a body for each method, other than those that a distribution writes for itself."""
    base = base_of(original)
    if original.name == "poisson_binom":  # Its one shape is a list.
        return {}
    return {
        name: _method(original, name)
        for name in (*OUTSIDE, "ppf", "isf")
        if hasattr(base, name) and getattr(type(original), name) is getattr(base, name)
    }


def _method(original: Any, name: str) -> Function:
    shapes = original.shapes.replace(",", " ").split() if original.shapes else []
    body: Function
    if isinstance(original, rv_continuous):
        body = _continuous if name in OUTSIDE else _quantile
        names = ["x" if name in OUTSIDE else "q", *shapes, "loc", "scale"]
    else:
        body = _discrete if name in OUTSIDE else _discrete_quantile
        names = ["k" if name in OUTSIDE else "q", *shapes, "loc"]
    form = _Form(original, name)

    def method(*args: Any, **kwargs: Any) -> Array:
        return body(form, *[x if _is_double(x) else _double(x) for x in _bind(names, args, kwargs)])

    def branchless(*args: Any, **kwargs: Any) -> tuple[Array, Array]:
        return _branchless.evaluate(original, name, *_bind(names, args, kwargs))

    return method if body is _discrete_quantile else traced_as(branchless, method)


@inspection
def _bind(names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]) -> list[Array]:
    """Give the arguments in order."""
    given = dict(zip(names, args, strict=False))
    found = {**_DEFAULTS, **given, **kwargs}
    unknown = [name for name in kwargs if name in given or name not in names]
    if len(args) > len(names) or unknown or not found.keys() >= set(names):
        raise TypeError(f"This distribution takes the arguments {', '.join(names)}.")
    return [found[name] for name in names]


@inspection
def _is_double(x: Any) -> bool:
    return type(x) is np.float64 or (type(x) is np.ndarray and x.ndim > 0 and x.dtype == np.float64)


def _double(x: Any) -> Array:
    """SciPy answers in double precision."""
    x = as_array(x) if isinstance(x, list | tuple) else x
    if not is_active(x):
        return np.asarray(x, np.float64)[()]  # It may be a range, or a column of a table.
    return x if np.ndim(x) and x.dtype == np.float64 else cast(x, np.float64)


class _Form:
    """The standard form of one method of one distribution."""

    def __init__(self, original: Any, name: str) -> None:
        self.original, self.name = original, name

    def regions(self, z: Array, scale: Array, *shapes: Array) -> tuple[Array, Array]:
        """Give where the points are inside the support, and the method's values elsewhere."""
        return _regions(self.original, self.name, z, scale, *shapes)

    def __call__(self, inside: Array, elsewhere: Array, *args: Array) -> Array:
        """Evaluate it where ``inside`` holds, which has the shape of the result."""
        if not inside.any():
            return elsewhere[()]
        is_whole = inside.all()
        formula = formula_for(self.original, self.name)
        if formula is not None and is_whole:
            return self._by_formula(formula, args)
        # SciPy's forms are written for vectors of one length.
        parts = [np.broadcast_to(x, inside.shape)[inside] for x in args]
        y = self._by_scipy(parts) if formula is None else self._by_formula(formula, parts)
        y = written(elsewhere, inside, y)
        return y if inside.ndim else y[()]

    def _by_formula(self, formula: Function, args: Sequence[Array]) -> Array:
        with np.errstate(all="ignore"):
            y = formula(*args)
        is_defined = y < np.inf
        if not is_defined.all():  # At an end of the support, where SciPy knows the limit.
            y = np.where(is_defined, y, getattr(self.original, self.name)(*stop_gradient(args)))
        return y if is_defined.ndim else y[()]

    def _by_scipy(self, args: Sequence[Array]) -> Array:
        if self.name in ("logcdf", "logsf") and is_generic(self.original, self.name):
            return self._log_tail(args)
        return getattr(self.original, f"_{self.name}")(*args)

    def _log_tail(self, args: Sequence[Array]) -> Array:
        """SciPy chooses between two formulas by the median, which may take a solver to find."""
        near, far = ("cdf", "sf") if self.name == "logcdf" else ("sf", "cdf")
        blank = np.zeros(args[0].shape)
        p = _Form(self.original, near)(blank == 0, blank, *args)
        is_large = (p > 0.5) & isinstance(self.original, rv_continuous)
        rest = _Form(self.original, far)(is_large, blank, *args)
        with np.errstate(divide="ignore"):
            return np.where(is_large, np.log1p(-rest), np.log(p))


@non_differentiable
def _regions(original: Any, name: str, z: Array, scale: Array, *shapes: Array) -> tuple[Any, Any]:
    z, shapes = np.asarray(z), tuple(map(np.asarray, shapes))
    is_valid = np.asarray(original._argcheck(*shapes), bool) & (scale > 0) & ~np.isnan(z)
    is_valid = np.broadcast_arrays(is_valid, *shapes)[0]
    inside = np.asarray(is_inside(original, name, z, shapes) & is_valid)
    if inside.all():
        return inside, np.zeros(inside.shape)
    elsewhere = np.where(is_valid, outside_value(original, name, z, shapes), np.nan)
    return inside, elsewhere


def _continuous(form: _Form, x: Array, *parameters: Array) -> Array:
    *shapes, loc, scale = parameters
    offset = x - loc
    z = offset / scale
    if not (is_active(offset) or is_nowhere(offset == 0)):
        # These points do not move with the scale, and a density may be infinitely steep at them.
        z = np.where(offset == 0, stop_gradient(z), z)
    inside, elsewhere = form.regions(z, scale, *shapes)
    y = form(inside, elsewhere, z, *shapes)
    if form.name not in DENSITIES:
        return y
    scale = scale if inside.all() else np.where(inside, scale, 1)
    return y / scale if form.name == "pdf" else y - np.log(scale)


def _quantile(form: _Form, q: Array, *parameters: Array) -> Array:
    *shapes, loc, scale = parameters
    inside, elsewhere = form.regions(q, scale, *shapes)
    z = form(inside, elsewhere, q, *shapes)
    is_end = (q == 0) | (q == 1)
    if np.any(is_end):
        is_end = is_end & form.regions(0.5, scale, *shapes)[0]
        z = np.where(is_end, _end_of_support(form, is_end, q, shapes), z)
    return z * scale + loc


def _end_of_support(form: _Form, is_end: Array, q: Array, shapes: Sequence[Array]) -> Array:
    """The quantile at 0 or 1, where its slope in ``q`` is one over the density."""
    sign = 1 if form.name == "ppf" else -1
    end = np.where((q == 0) == (sign > 0), *form.original._get_support(*shapes))
    if not is_active(q):
        return end
    change, z = sign * (q - stop_gradient(q)), end
    for share in (0.5, 1):  # The midpoint rule, which is right to second order.
        with np.errstate(all="ignore"):
            density = _Form(form.original, "pdf")(is_end, np.ones(is_end.shape), z, *shapes)
            if formula := formula_for(form.original, "pdf"):
                is_pole = formula(*stop_gradient((end, *shapes))) == np.inf  # SciPy may say 0.
                density = np.where(is_pole, np.inf, density)
        z = end + _zero_over(share * change, density)
    return z


@primitive
def _zero_over(zero: Array, x: Array) -> Array:
    """``zero / x``, which is zero even where ``x`` is."""
    return np.zeros(np.broadcast_shapes(np.shape(zero), np.shape(x)))


scalar_rule(_zero_over, lambda zero, x, y: 1 / x, lambda zero, x, y: -_zero_over(y, x))


def _discrete(form: _Form, k: Array, *parameters: Array) -> Array:
    *shapes, loc = parameters
    k = stop_gradient(k - loc)
    inside, elsewhere = form.regions(k, 1.0, *shapes)
    y = form(inside, elsewhere, np.floor(k), *shapes)
    if form.name.startswith("log") or not np.any((y < 0) | (y > 1)):
        return y
    return y - stop_gradient(y - np.clip(y, 0, 1))  # Only rounding is taken off, and no slope.


def _discrete_quantile(form: _Form, *args: Array) -> Array:
    """A count is a step function of everything but the location."""
    loc = args[-1]
    return getattr(form.original, form.name)(*stop_gradient(args)) + (loc - stop_gradient(loc))
