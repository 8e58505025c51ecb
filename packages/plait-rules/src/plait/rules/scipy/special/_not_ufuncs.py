"""The functions of scipy.special that take more than elements."""

import math
from typing import Any

import numpy as np
from scipy import special as sp

from ..._define import composite, rrule
from ..._errors import NoRuleError, user_line
from ..._numpy._arguments import conj, is_complex
from ..._scalar import masked_product
from ..._types import Array, Axis, Cotangents, Pullback
from .._offer import offer


@offer(sp.logsumexp, rrule)
def logsumexp(
    a: Array, axis: Axis = None, b: Array = None, keepdims: bool = False, return_sign: bool = False
) -> tuple[Any, Pullback]:
    result = logsumexp(a, axis, b, keepdims, return_sign)
    y, sign = result if return_sign else (result, 1)
    if is_complex(sign):
        raise NoRuleError(
            f"scipy.special.logsumexp has no derivative rule for return_sign=True with the complex "
            f"arguments at {user_line()}. Leave it out: the result's imaginary part is the phase."
        )

    def kept(x: Array) -> Array:
        return x if keepdims or axis is None or not np.ndim(x) else np.expand_dims(x, axis)

    def pullback(cotangent: Any) -> Cotangents:
        dy = kept(cotangent[0] if return_sign else cotangent)
        if b is None and not is_complex(y):
            return masked_product(dy, _shares(a, axis)), None, None, None, None
        shares = kept(sign) * np.exp(a - kept(np.where(y == -np.inf, 0, y)))
        weights = 1 if b is None else b

        def da() -> Array:
            is_left_out = (weights == 0) & ~np.isfinite(shares)
            return masked_product(dy, weights * np.where(is_left_out, 0, shares))

        def db() -> Array:
            return masked_product(dy, shares + np.zeros_like(b))

        return da, None, db, None, None

    return result, pullback


def _shares(a: Array, axis: Axis) -> Array:
    """The softmax, but with zeros where every element is minus infinity."""
    if not np.ndim(a):
        return 1.0
    largest = np.max(a, axis=axis, keepdims=True)
    is_empty = largest == -np.inf
    terms = np.exp(a - np.where(is_empty, 0, largest))
    return terms / (np.sum(terms, axis=axis, keepdims=True) + is_empty)


@offer(sp.softmax, rrule)
def softmax(x: Array, axis: Axis = None) -> tuple[Array, Pullback]:
    y = softmax(x, axis)
    return y, lambda dy: (conj(y) * (dy - np.sum(dy * conj(y), axis=axis, keepdims=True)), None)


@offer(sp.log_softmax, rrule)
def log_softmax(x: Array, axis: Axis = None) -> tuple[Array, Pullback]:
    y = log_softmax(x, axis)
    return y, lambda dy: (dy - conj(np.exp(y)) * np.sum(dy, axis=axis, keepdims=True), None)


@offer(sp.multigammaln, composite)
def multigammaln(a: Array, d: int) -> Array:
    if d != int(d) or np.any(a <= (d - 1) / 2):
        raise ValueError(f"multigammaln needs an integer d and a > (d - 1) / 2, and d is {d}.")
    total = d * (d - 1) / 4 * math.log(math.pi)
    for j in range(int(d)):
        total = total + sp.gammaln(a - j / 2)
    return total


@offer(sp.lambertw, rrule)
def lambertw(z: Array, k: Any = 0, tol: float = 1e-8) -> tuple[Array, Pullback]:
    w = lambertw(z, k, tol)
    return w, lambda dw: (masked_product(dw, np.exp(-w) / (1 + w)), None, None)
