"""Exponential, trigonometric and elliptic integrals, and the Airy functions."""

from typing import Any

import numpy as np
from scipy import special as sp

from ..._define import rrule, scalar_rule
from ..._scalar import masked_product
from ..._types import Array, Cotangents, Function, Pullback
from .._differences import POSITIVE, REAL, measured_rule
from .._limits import log1p_over


def _expn_slope(n: Array, x: Array, y: Array) -> Array:
    n = np.trunc(n).astype(np.int64) if isinstance(n, np.ndarray | np.generic) else int(n)
    return np.where(n == 0, -y - y / np.where(n == 0, x, 1), -sp.expn(np.maximum(n - 1, 0), x))


def _spence_slope(x: Array, y: Array) -> Array:
    is_near = np.abs(x - 1) < 0.5
    far = np.where(is_near, 2, x)
    return np.where(
        is_near, -log1p_over(1, np.where(is_near, x - 1, 0), 0), np.log(far) / (1 - far)
    )


scalar_rule(sp.expi, lambda x, y: np.exp(x) / x)
scalar_rule(sp.exp1, lambda x, y: -np.exp(-x) / x)
scalar_rule(sp.expn, None, _expn_slope)
scalar_rule(sp.spence, _spence_slope)


def _with_several_results(f: np.ufunc, slopes: Function) -> None:
    """``slopes`` takes the one argument and then the results, and gives the slope of each."""

    @rrule(f)
    def rule(x: Array) -> tuple[Any, Pullback]:
        results = f(x)

        def pullback(cotangents: Any) -> Cotangents:
            parts = map(masked_product, cotangents, slopes(x, *results))
            return (sum(parts),)

        return results, pullback


_with_several_results(sp.airy, lambda x, ai, aip, bi, bip: (aip, x * ai, bip, x * bi))
_with_several_results(sp.sici, lambda x, si, ci: (np.sinc(x / np.pi), np.cos(x) / x))
_with_several_results(
    sp.fresnel, lambda x, s, c: (np.sin(np.pi / 2 * x * x), np.cos(np.pi / 2 * x * x))
)

# Elliptic integrals


def _ellipk_slope(m: Array) -> Array:
    return np.pi / 8 * sp.hyp2f1(1.5, 1.5, 2, m)


def _ellipkm1_slope(p: Array, y: Array) -> Array:
    """Near zero, ``1 - p`` has lost the digits of ``p``."""
    is_near = p < 0.5
    near = np.where(is_near, p, 0.25)
    steep = (y - sp.ellipe(1 - near) / near) / (2 - 2 * near)
    return np.where(is_near, steep, -_ellipk_slope(np.where(is_near, 0, 1 - p)))


def _delta(phi: Array, m: Array) -> Array:
    return np.sqrt(1 - m * np.sin(phi) ** 2)


scalar_rule(sp.ellipk, lambda m, y: _ellipk_slope(m))
scalar_rule(sp.ellipkm1, _ellipkm1_slope)
scalar_rule(sp.ellipe, lambda m, y: -np.pi / 8 * sp.hyp2f1(0.5, 1.5, 2, m))
measured_rule(sp.ellipkinc, lambda phi, m, y: 1 / _delta(phi, m), REAL)
measured_rule(sp.ellipeinc, lambda phi, m, y: _delta(phi, m), REAL)
measured_rule(sp.elliprd, POSITIVE, POSITIVE, POSITIVE)
measured_rule(sp.elliprf, POSITIVE, POSITIVE, POSITIVE)
measured_rule(sp.elliprg, POSITIVE, POSITIVE, POSITIVE)
measured_rule(sp.elliprj, POSITIVE, POSITIVE, POSITIVE, REAL)
