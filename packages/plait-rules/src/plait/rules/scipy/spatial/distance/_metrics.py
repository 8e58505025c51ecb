"""Distances between all pairs of points. SciPy gives the values, and each metric the slopes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import spatial
from scipy.spatial import distance

from ...._context import is_active
from ...._define import composite
from ...._errors import unserved
from ...._numpy._arguments import is_complex
from ...._numpy._borrowed_slopes import evaluate, with_derivatives_of
from ...._types import Array, Function
from ..._offer import in_place_of, offer
from ..._precision import doubles
from ._norms import form_norms, p_norms
from ._square import squareform


def _minkowski(
    value: Array, a: Array, b: Array, p: float = 2, w: Any = None, is_squared: bool = False
) -> Array:
    if is_active(p):
        raise unserved(distance.minkowski, "the power p needs a gradient", "Write out the formula")
    w = np.ones(a.shape[1]) if w is None else doubles(w)
    return p_norms(value, a, b, w, p, is_squared)


def _like_matrix(matrix: Array, value: Array) -> Array:
    """Give distances the derivatives of a matrix of them, or of its upper triangle."""
    formula = squareform(matrix, checks=False) if value.ndim == 1 else matrix
    return with_derivatives_of(formula, value)


def _cosine(value: Array, a: Array, b: Array, w: Any = None) -> Array:
    w = 1.0 if w is None else doubles(w)
    a, b = [x / np.sqrt(np.sum(w * x * x, axis=1, keepdims=True)) for x in (a, b)]
    return _like_matrix((-w * a) @ b.T, value)


def _correlation(value: Array, a: Array, b: Array, w: Any = None) -> Array:
    a, b = [x - np.average(x, axis=1, weights=w, keepdims=True) for x in (a, b)]
    return _cosine(value, a, b, w)


def _braycurtis(value: Array, a: Array, b: Array, w: Any = None) -> Array:
    apart, together = cdist(a, b, "cityblock", w=w), cdist(a, -b, "cityblock", w=w)
    return _like_matrix(apart / together, value)


# Each metric under all of its names. It takes the distances, both sets of points, and its options.
_METRICS: dict[str, Callable[..., Array]] = {
    "euclidean euclid eu e minkowski mi m pnorm": _minkowski,
    "sqeuclidean sqeuclid sqe": lambda value, a, b, w=None: _minkowski(value, a, b, 2, w, True),
    "cityblock cblock cb c": lambda value, a, b, w=None: _minkowski(value, a, b, 1, w),
    "chebyshev chebychev cheby cheb ch": lambda y, a, b, w=None: _minkowski(y, a, b, np.inf, w),
    "seuclidean se s": lambda value, a, b, V: _minkowski(value, a, b, 2, 1 / doubles(V)),
    "mahalanobis mahal mah": lambda value, a, b, VI: form_norms(value, a, b, doubles(VI)),
    "cosine cos": _cosine,
    "correlation co": _correlation,
    "braycurtis": _braycurtis,
}
_NAMES = {name: names for names in _METRICS for name in names.split()}


def _varying(f: Function, value: Array, sets: list[Array], metric: str, options: Any) -> Array:
    """Give derivatives to the distances between the first of some sets of points and the last."""
    if (names := _NAMES.get(metric.lower())) is None or any(map(is_complex, sets)):
        reason = f"the metric {metric!r} has no rule for these points"
        raise unserved(f, reason, "Pass a function of two points as the metric")
    if not value.size or not sets[0].size:
        return value
    sets = [*map(doubles, sets)]
    if names.startswith("seuclidean") and options.get("V") is None:
        options = {"V": np.var(np.concatenate(sets), axis=0, ddof=1)}
    if names.startswith("mahalanobis") and options.get("VI") is None:
        options = {"VI": np.linalg.inv(np.atleast_2d(np.cov(np.concatenate(sets).T)))}
    return _METRICS[names](value, sets[0], sets[-1], **options)


@offer(distance.cdist, composite)
def cdist(
    XA: Array, XB: Array, metric: Any = "euclidean", *, out: None = None, **kwargs: Any
) -> Array:
    if callable(metric):
        pairs = [metric(u, v, **kwargs) for u in XA for v in XB]
        return np.reshape(doubles(pairs), (len(XA), len(XB)))
    value = evaluate(distance.cdist, XA, XB, metric, **kwargs)
    return _varying(cdist, value, [XA, XB], metric, kwargs)


@offer(distance.pdist, composite)
def pdist(X: Array, metric: Any = "euclidean", *, out: None = None, **kwargs: Any) -> Array:
    if callable(metric):
        return doubles([metric(u, v, **kwargs) for at, u in enumerate(X) for v in X[at + 1 :]])
    value = evaluate(distance.pdist, X, metric, **kwargs)
    return _varying(pdist, value, [X], metric, kwargs)


@in_place_of(getattr(spatial, "distance_matrix", None))  # SciPy 1.18 deprecates it.
def _distance_matrix(x: Array, y: Array, p: float = 2.0, threshold: int = 1000000) -> Array:
    value = evaluate(spatial.distance_matrix, x, y, p, threshold)
    return _varying(spatial.distance_matrix, value, [x, y], "minkowski", {"p": p})
