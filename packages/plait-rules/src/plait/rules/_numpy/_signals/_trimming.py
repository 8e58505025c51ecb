"""Where NumPy trims coefficients that are zero, and would trim their slopes with them."""

from typing import Any

import numpy as np
from numpy.polynomial import (
    chebyshev,
    hermite,
    hermite_e,
    laguerre,
    legendre,
    polynomial,
    polyutils,
)

from ..._context import is_active
from ..._define import composite, without_rule
from ..._doubts import Risk, current_nudge, doubt
from ..._stop_gradient import stop_gradient
from ..._types import Array, Function
from .._arguments import axes_of, ensure_array
from .._matrices import epsilon, largest
from .._nudges import random_step

_TRIMMED = (
    "NumPy trimmed a zero that needs a gradient, such as the leading coefficient of a polynomial. "
    "Use np.polyval and np.convolve, which keep every coefficient, or trim with a slice."
)


def trimmed(x: Array, index: Any) -> Array:
    """Give ``x[index]``, which leaves out only zeros. A nudge keeps them."""
    kept = x[index]
    if np.size(kept) == np.size(x) or not is_active(x):
        return kept
    is_cut = np.ones_like(x, dtype=bool)
    is_cut[index] = False
    return kept if (nudged := _off_zero(x, is_cut)) is x else nudged


def _off_zero(x: Array, is_cut: Array) -> Array:
    """Move some zeros if there is a nudge. If not, record a doubt and give ``x`` itself."""
    if not (is_active(x) and np.any(is_cut)):
        return x
    plain = ensure_array(stop_gradient(x))
    if (nudge := current_nudge()) is None or not nudge.keeps_zeros:
        doubt(Risk.TRIMMED, _TRIMMED, epsilon(plain))
        return x
    # Nothing cancels here, so a step that is lost in rounding gives the limit itself.
    scale = epsilon(plain) ** 2 if nudge.scale.startswith("own") else 1.0
    if nudge.scale != "unit" and np.any(plain):
        scale = scale * largest(plain, None)
    return x + np.where(is_cut, scale * random_step(nudge, plain, plain.shape), 0)


@composite(np.trim_zeros)
def trim_zeros(filt: Any, trim: Any = "fb", axis: Any = None) -> Any:
    kept = stop_gradient(ensure_array(filt)) != 0
    np.trim_zeros(np.zeros(1), trim)  # NumPy checks the letters.
    index = [slice(None)] * kept.ndim
    for at in axes_of(axis, kept.ndim):
        others = tuple([other for other in range(kept.ndim) if other != at])
        found = np.flatnonzero(np.any(kept, axis=others)).tolist()
        start = found[0] if found and "f" in trim.lower() else None
        stop = 0 if not found else found[-1] + 1 if "b" in trim.lower() else None
        index[at] = slice(start, stop)
    if isinstance(filt, list | tuple):  # NumPy gives back a sequence of the same type.
        return filt[index[0]] if len(trim_zeros(ensure_array(filt), trim)) < len(filt) else filt
    return trimmed(filt, index[0] if kept.ndim == 1 else tuple(index))


def _trailing_zeros(c: Array) -> Array:
    return (np.cumsum((c != 0)[::-1]) == 0)[::-1]


def _lone_zero(c: Array) -> Array:
    return np.shape(c)[:1] in ((), (1,)) and np.all(c == 0)


def guard_zeros(f: Function, name: str, is_cut: Function) -> None:
    """Follow the code of ``f``, which takes a short cut for some zeros in one argument."""
    unguarded, at = without_rule(f), f.__code__.co_varnames.index(name)

    @composite(f)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        given = args[at] if at < len(args) else kwargs[name]
        x = given if given is None else ensure_array(given)
        if (nudged := _off_zero(x, is_cut(x))) is not x:
            if at < len(args):
                args = (*args[:at], nudged, *args[at + 1 :])
            else:
                kwargs[name] = nudged
        return unguarded(*args, **kwargs)


guard_zeros(polyutils.trimseq, "seq", _trailing_zeros)
for _prefix, _module in {
    "poly": polynomial,
    "cheb": chebyshev,
    "leg": legendre,
    "lag": laguerre,
    "herm": hermite,
    "herme": hermite_e,
}.items():
    guard_zeros(getattr(_module, f"{_prefix}int"), "c", _lone_zero)
    guard_zeros(getattr(_module, f"{_prefix}line"), "scl", _lone_zero)
