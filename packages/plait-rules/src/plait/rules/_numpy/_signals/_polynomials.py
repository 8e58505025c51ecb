"""The polynomial functions of the main namespace, whose highest power comes first."""

import warnings
from typing import Any

import numpy as np

from ..._define import composite, rrule
from ..._doubts import Risk, current_nudge, doubt
from ..._stop_gradient import stop_gradient
from ..._types import Array, Cotangents, Pullback
from ...native import native_method
from .._arguments import beside, conj, is_complex
from .._matrices import epsilon, scale_of
from .._nudges import made_real, random_step
from ._trimming import trimmed


@composite(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    p, y = _coefficients(p), np.zeros_like(x)[()]
    for at in range(len(p)):
        y = y * x + p[at]
    return y


@native_method([np.poly1d], "__call__", lambda p: (p.coeffs,))
def _call_of_poly1d(held: tuple[Array], val: Array) -> Array:
    return np.polyval(held[0], val)


def _coefficients(p: Any) -> Array:
    return np.atleast_1d(p.coeffs if isinstance(p, np.poly1d) else p)


@composite(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    if np.ndim(x) != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    count = len(x) if N is None else N
    powers = [np.ones_like(x, dtype=np.promote_types(x.dtype, int))]
    for _ in range(count - 1):
        powers.append(powers[-1] * x)
    return np.stack(powers if increasing else powers[::-1], axis=1)[:, :count]


def _of_one_degree(a1: Array, a2: Array) -> list[Array]:
    both = [_coefficients(a1), _coefficients(a2)]
    return [np.pad(p, (max(map(len, both)) - len(p), 0)) for p in both]


@composite(np.polyadd)
def polyadd(a1: Array, a2: Array) -> Array:
    return np.add(*_of_one_degree(a1, a2))


@composite(np.polysub)
def polysub(a1: Array, a2: Array) -> Array:
    return np.subtract(*_of_one_degree(a1, a2))


@composite(np.polymul)
def polymul(a1: Array, a2: Array) -> Array:
    return np.convolve(_trimmed(_coefficients(a1), 0), _trimmed(_coefficients(a2), 0))


@composite(np.polydiv)
def polydiv(u: Array, v: Array) -> tuple[Array, Array]:
    u, v = _coefficients(u) + 0.0, _coefficients(v) + 0.0
    rest, quotient = u + np.zeros_like(v[0]), []
    while len(rest) >= len(v):
        quotient.append(rest[0] / v[0])
        rest = rest[1:] - np.pad(quotient[-1] * v[1:], (0, len(rest) - len(v)))
    zero = np.zeros_like(rest, shape=1)
    return np.stack(quotient) if quotient else zero, _trimmed(rest, 1e-8) if len(rest) else zero


@composite(np.polydiv.__wrapped__)  # type: ignore[attr-defined]
def polydiv_of_objects(u: Array, v: Array) -> tuple[np.poly1d, np.poly1d]:
    """An engine that follows NumPy's code for a ``poly1d`` would lose a trimmed remainder."""
    quotient, rest = polydiv(u, v)
    return np.poly1d(quotient), np.poly1d(rest)


def _trimmed(p: Array, tolerance: float) -> Array:
    count = 0
    while count < len(p) - 1 and np.abs(p[count]) <= tolerance:
        count += 1
    return trimmed(p, slice(count, None))


@composite(np.polyder)
def polyder(p: Array, m: int = 1) -> Array:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    for _ in range(int(m)):
        p = p[:-1] * beside(p, np.arange(len(p) - 1, 0, -1))
    return p


@composite(np.polyint)
def polyint(p: Array, m: int = 1, k: Array = None) -> Array:
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    p = _coefficients(p)
    constants = beside(p, np.zeros(1)) if k is None else np.atleast_1d(k)
    if len(constants) != 1 and len(constants) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for at in range(int(m)):
        constant = constants[at : at + 1] if len(constants) > 1 else constants
        p = np.concatenate([p / beside(p, np.arange(len(p), 0, -1)), constant])
    return p


@composite(np.poly)
def poly(seq_of_zeros: Array) -> Array:
    given = np.atleast_1d(seq_of_zeros)
    zeros = np.linalg.eigvals(given) if given.ndim == 2 else given
    if not len(zeros):
        return 1.0
    p = one = np.ones_like(zeros, shape=1)
    for at in range(len(zeros)):
        p = np.convolve(p, np.concatenate([one, -zeros[at : at + 1]]))
    if is_complex(p) and np.all(np.sort(zeros) == np.sort(conj(zeros))):
        return made_real(p) if is_complex(given) else np.real(p)  # A real matrix keeps it real.
    return p


@rrule(np.roots)
def roots_rule(p: Array) -> tuple[Array, Pullback]:
    roots = np.roots(p)
    if (nudge := current_nudge()) and np.any(_slopes_at(roots, p)[2]):
        plain = stop_gradient(p)
        sizes = np.abs(plain) if nudge.scale == "own" else scale_of(plain, None)
        is_kept = np.cumsum(plain != 0) > 0
        p = p + is_kept * sizes * random_step(nudge, plain, plain.shape)
        roots = np.roots(p)

    def pullback(droots: Array) -> Cotangents:
        powers, slopes, is_repeated = _slopes_at(roots, p)
        if np.any(is_repeated & (droots != 0)):
            message = "np.roots found a repeated root, which has no derivative. Use simple roots."
            doubt(Risk.WRONG, message, epsilon(p))
        return (-(droots / conj(np.where(is_repeated, 1, slopes))) @ conj(powers),)

    return roots, pullback


def _slopes_at(roots: Array, p: Array) -> tuple[Array, Array, Array]:
    """The slopes of a polynomial in its coefficients and in x, and where the latter is zero."""
    powers = np.vander(roots, len(p))
    terms = powers[:, 1:] * p[:-1] * beside(p, np.arange(len(p) - 1, 0, -1))
    slopes = np.sum(terms, axis=1)
    return powers, slopes, np.abs(slopes) <= 8 * epsilon(p) ** 0.5 * np.sum(np.abs(terms), axis=1)


@composite(np.polyfit)
def polyfit(
    x: Array,
    y: Array,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Array = None,
    cov: Any = False,
) -> Any:
    _check_fit(x, y, deg, w)
    x, y, count = x + 0.0, y + 0.0, int(deg) + 1
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    design = np.vander(x, count)
    if w is not None:
        design, y = design * w[:, None], (y.T * w).T
    # Columns of one length are better conditioned.
    scale = np.sqrt(np.sum(design * design, axis=0))
    design = design / scale
    scaled, residuals, rank, singular_values = np.linalg.lstsq(design, y, rcond)
    p = (scaled.T / scale).T
    if full:
        return p, residuals, rank, singular_values, rcond
    if rank != count:
        warnings.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=2)
    if not cov:
        return p
    if cov != "unscaled" and len(x) <= count:
        raise ValueError("the number of data points must exceed order to scale the covariance")
    covariance = np.linalg.inv(design.T @ design) / np.outer(scale, scale)
    covariance = covariance if y.ndim == 1 else covariance[:, :, None]
    return p, covariance if cov == "unscaled" else covariance * residuals / (len(x) - count)


def _check_fit(x: Array, y: Array, deg: int, w: Array) -> None:
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if np.ndim(x) != 1 or not len(x) or np.ndim(y) not in (1, 2) or len(y) != len(x):
        raise TypeError(f"polyfit needs x (n,) and y (n,) or (n, k): {np.shape(x)}, {np.shape(y)}.")
    if w is not None and np.shape(w) != x.shape:
        raise TypeError(f"polyfit needs weights of shape {x.shape}, and got {np.shape(w)}.")
