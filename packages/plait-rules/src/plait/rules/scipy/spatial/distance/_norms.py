"""The derivatives of a norm of ``a[i] - b[j]``, for every pair of rows.

No array has an axis for each of ``i``, ``j`` and the features. Where two points coincide, the slope
of their distance is zero, as that of any norm of zeros is. The norms are a matrix, or the vector
that ``pdist`` gives when ``a`` is ``b``.
"""

from collections.abc import Iterable

import numpy as np

from ...._define import rrule
from ...._numpy._matrices import divided, reciprocal_or_zero
from ...._primitive import primitive
from ...._stop_gradient import stop_gradient
from ...._types import Array, Cotangents, Pullback
from ._square import squareform

_CLOSE = 1e-5  # Matrix products lose five digits on a pair so close, beside the points' spread.


@primitive
def p_norms(value: Array, a: Array, b: Array, w: Array, p: float, is_squared: bool) -> Array:
    """Give ``value``, which is ``sum(w * abs(a[i] - b[j]) ** p) ** (1 / p)`` or its square."""
    return value.copy()


@rrule(p_norms)
def p_norms_rule(
    value: Array, a: Array, b: Array, w: Array, p: float, is_squared: bool
) -> tuple[Array, Pullback]:
    y = p_norms(value, a, b, w, p, is_squared)

    def pullback(dy: Array) -> Cotangents:
        if p == 2:
            stiffness = 2 * dy if is_squared else divided(dy, y)
            da, db, (a0, b0) = _springs(stiffness, a, b, y, is_squared)
            return None, da * w, db * w, lambda: (_dots(da, a0) + _dots(db, b0)) / 2, None, None
        dy, lengths = _for_each_pair(dy), squareform(y) if y.ndim == 1 else y
        if p == np.inf:
            return None, *_of_largest(dy, lengths, a, b, w), None, None, None
        return None, *_of_powers(dy, lengths, a, b, w, p), None, None

    return y, pullback


@primitive
def form_norms(value: Array, a: Array, b: Array, form: Array) -> Array:
    """Give ``value``, which is the root of ``d @ form @ d`` for each ``d = a[i] - b[j]``."""
    return value.copy()


@rrule(form_norms)
def form_norms_rule(value: Array, a: Array, b: Array, form: Array) -> tuple[Array, Pullback]:
    y = form_norms(value, a, b, form)

    def pullback(dy: Array) -> Cotangents:
        da, db, (a0, b0) = _springs(divided(dy, y), a, b, y, False)
        symmetric = (form + form.T) / 2
        return None, da @ symmetric, db @ symmetric, lambda: (da.T @ a0 + db.T @ b0) / 2

    return y, pullback


def _for_each_pair(dy: Array) -> Array:
    """A vector has each pair once, and a matrix has it in both orders."""
    return squareform(dy / 2) if dy.ndim == 1 else dy


def _dots(x: Array, y: Array) -> Array:
    return np.sum(x * y, axis=0)


def _springs(
    stiffness: Array, a: Array, b: Array, lengths: Array, is_squared: bool
) -> tuple[Array, Array, tuple[Array, Array]]:
    """Sum ``stiffness[i, j] * (a[i] - b[j])`` over each index. Give the centred points too."""
    stiffness, centre = _for_each_pair(stiffness), np.mean(stop_gradient(b), axis=0)
    centred = a - centre, b - centre
    if not is_squared and np.any((lengths > 0) & (lengths < _CLOSE * np.max(lengths))):
        pulls = (stiffness * (a[:, at, None] - b[:, at]) for at in range(a.shape[1]))
        return *_summed(pulls), centred
    da = np.sum(stiffness, axis=1)[:, None] * centred[0] - stiffness @ centred[1]
    db = np.sum(stiffness, axis=0)[:, None] * centred[1] - stiffness.T @ centred[0]
    return da, db, centred


def _summed(pulls: Iterable[Array]) -> tuple[Array, Array]:
    """Give the cotangents of both sets of points, from those of each feature's differences."""
    da, db = zip(*[(np.sum(pull, axis=1), -np.sum(pull, axis=0)) for pull in pulls], strict=True)
    return np.stack(da, axis=1), np.stack(db, axis=1)


def _of_powers(dy: Array, y: Array, a: Array, b: Array, w: Array, p: float) -> Cotangents:
    inverse = reciprocal_or_zero(y, y == 0)

    def pull(at: int) -> Array:
        difference = a[:, at, None] - b[:, at]
        if p == 1:
            return dy * np.sign(difference)
        ratio = np.abs(difference) * inverse
        return dy * np.sign(difference) * np.where(ratio == 0, 1, ratio) ** (p - 1)

    da, db = _summed(map(pull, range(a.shape[1])))
    centre = np.mean(stop_gradient(b), axis=0)
    return da * w, db * w, lambda: (_dots(da, a - centre) + _dots(db, b - centre)) / p


def _of_largest(dy: Array, y: Array, a: Array, b: Array, w: Array) -> Cotangents:
    """Features that tie for the largest difference share the cotangent, as in `np.max`."""
    features = range(a.shape[1])

    def signs(at: int) -> Array:
        difference = a[:, at, None] - b[:, at]
        return np.sign(difference) * ((np.abs(difference) == y) & (w[at] != 0))

    share = divided(dy, sum(np.abs(signs(at)) for at in features))
    return _summed(share * signs(at) for at in features)
