"""Derivatives for the methods of a distribution that cannot be followed. Values stay SciPy's."""

from typing import Any

from ..._define import scalar_rule
from ..._primitive import primitive
from ..._scalar import Formula
from ..._types import Array, Function
from .._differences import Range, measured
from ..special._cumulative import slopes_of


def _with_slopes(f: Function, name: str, formulas: list[Formula]) -> Function:
    def call(*args: Array) -> Array:
        return f(*args)

    call.__qualname__, call.__module__ = name, "scipy.stats"  # For messages.
    function = primitive(call)
    scalar_rule(function, *formulas)
    return function


def _by_differences(f: Function, name: str, *ranges: Range | None) -> Function:
    return _with_slopes(f, name, measured(f"scipy.stats.{name}", f, *ranges))


def by_differences(original: Any, method: str, *ranges: Range | None) -> Function:
    """A method whose slopes are all measured. Give each argument's range, or None for a count."""
    return _by_differences(getattr(original, method), f"{original.name}.{method}", *ranges)


def moments_by_differences(original: Any, *shapes: Range) -> Function:
    """The mean, variance, skewness and kurtosis, with measured slopes."""

    def moment(letter: str) -> Function:
        name = f"{original.name}.stats"
        return _by_differences(lambda *args: original.stats(*args, moments=letter), name, *shapes)

    moments = [moment(letter) for letter in "mvsk"]
    return lambda *args: tuple([f(*args) for f in moments])


def by_density(
    original: Any, pdf: Function, *shapes: Range, tails: tuple[Function, Function] | None = None
) -> dict[str, Function]:
    """Give ``cdf``, ``sf``, ``ppf`` and ``isf``, whose slopes in the point follow from ``pdf``.

    Those in the shapes are measured on ``tails``, which are SciPy's ``cdf`` and ``sf`` by default.
    """
    cdf, sf = tails or (original.cdf, original.sf)
    cdf, sf, pdf = map(_point_last, (cdf, sf, pdf))
    slopes = slopes_of(f"scipy.stats.{original.name}.cdf", cdf, sf, pdf, *shapes)

    def form(name: str) -> Function:
        method = _point_last(getattr(original, name))
        function = _with_slopes(method, f"{original.name}.{name}", getattr(slopes, name))
        return lambda z, *args: function(*args, z)

    return {name: form(name) for name in ("cdf", "sf", "ppf", "isf")}


def _point_last(f: Function) -> Function:
    return lambda *args: f(args[-1], *args[:-1])
