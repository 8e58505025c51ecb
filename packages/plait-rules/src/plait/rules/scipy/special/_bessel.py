"""Bessel functions, in their order and their argument."""

import numpy as np
from scipy import special as sp

from ..._define import rrule, scalar_rule
from ..._errors import NoRuleError, user_line
from ..._scalar import masked_product
from ..._types import Array, Function, Pullback
from .._differences import REAL, measured_rule
from .._limits import is_nowhere
from .._offer import offer


def _real_sign(x: Array) -> Array:
    if np.iscomplexobj(x):
        raise NoRuleError(
            f"scipy.special.ive has no derivative rule for the complex argument at {user_line()}. "
            "Write it as iv(v, z) * np.exp(-abs(z.real))."
        )
    return np.sign(x)


def _scaled_slope(sign: int, v: Array, x: Array, y: Array, near: Array) -> Array:
    """The slope of a scaled I (``sign`` is 1) or K (-1). Far out, the closed form cancels."""
    is_far = np.abs(np.real(x)) > 1000 * (1 + v * v)
    if sign < 0:
        is_far = is_far & (np.real(x) > 0)
    if is_nowhere(is_far):
        return near
    t, mu = 1 / np.where(is_far, x, 1), 4 * v * v
    side = sign * np.sign(np.real(t))
    series = t * (-0.5 + (mu - 1) / 8 * t * (side + t - side * (mu - 25) / 16 * t * t))
    return np.where(is_far, y * series, near)


def _yv_slope(v: Array, x: Array) -> Array:
    return (sp.yv(v - 1, x) - sp.yv(v + 1, x)) / 2


def _kv_slope(v: Array, x: Array) -> Array:
    return -(sp.kv(v - 1, x) + sp.kv(v + 1, x)) / 2


def _ive_slope(v: Array, x: Array, y: Array) -> Array:
    near = (sp.ive(v - 1, x) + sp.ive(v + 1, x)) / 2 - _real_sign(x) * y
    return _scaled_slope(1, v, x, y, near)


def _i1e_slope(x: Array, y: Array) -> Array:
    return _scaled_slope(1, 1, x, y, (sp.i0e(x) + sp.ive(2, x)) / 2 - np.sign(x) * y)


def _kve_slope(v: Array, x: Array, y: Array) -> Array:
    return _scaled_slope(-1, v, x, y, y - (sp.kve(v - 1, x) + sp.kve(v + 1, x)) / 2)


scalar_rule(sp.j0, lambda x, y: -sp.j1(x))
scalar_rule(sp.j1, lambda x, y: (sp.j0(x) - sp.jv(2, x)) / 2)
measured_rule(sp.jv, REAL, lambda v, x, y: (sp.jv(v - 1, x) - sp.jv(v + 1, x)) / 2)

scalar_rule(sp.y0, lambda x, y: -sp.y1(x))
scalar_rule(sp.y1, lambda x, y: sp.y0(x) - y / x)
scalar_rule(sp.yn, None, lambda n, x, y: _yv_slope(np.trunc(n), x))
measured_rule(sp.yv, REAL, lambda v, x, y: _yv_slope(v, x))

scalar_rule(sp.i0, lambda x, y: sp.i1(x))
scalar_rule(sp.i1, lambda x, y: (sp.i0(x) + sp.iv(2, x)) / 2)
measured_rule(sp.iv, REAL, lambda v, x, y: (sp.iv(v - 1, x) + sp.iv(v + 1, x)) / 2)
scalar_rule(sp.i0e, lambda x, y: _scaled_slope(1, 0, x, y, sp.i1e(x) - np.sign(x) * y))
scalar_rule(sp.i1e, _i1e_slope)
measured_rule(sp.ive, REAL, _ive_slope)

scalar_rule(sp.k0, lambda x, y: -sp.k1(x))
scalar_rule(sp.k1, lambda x, y: -sp.k0(x) - y / x)
scalar_rule(sp.kn, None, lambda n, x, y: _kv_slope(np.trunc(n), x))
measured_rule(sp.kv, REAL, lambda v, x, y: _kv_slope(v, x))
scalar_rule(sp.k0e, lambda x, y: _scaled_slope(-1, 0, x, y, y - sp.k1e(x)))
scalar_rule(sp.k1e, lambda x, y: _scaled_slope(-1, 1, x, y, y - sp.k0e(x) - y / x))
measured_rule(sp.kve, REAL, _kve_slope)

measured_rule(sp.hankel1, REAL, lambda v, x, y: (sp.hankel1(v - 1, x) - sp.hankel1(v + 1, x)) / 2)
measured_rule(sp.hankel2, REAL, lambda v, x, y: (sp.hankel2(v - 1, x) - sp.hankel2(v + 1, x)) / 2)


def _spherical(f: Function, below: int, above: int) -> Function:
    """Give the stand-in. ``below`` and ``above`` are the signs of the orders in its recurrence."""

    def slope(n: Array, z: Array, derivative: bool) -> Array:
        lower = n * stand_in(np.maximum(n - 1, 0), z, derivative)
        return (below * lower + above * (n + 1) * stand_in(n + 1, z, derivative)) / (2 * n + 1)

    def rule(n: Array, z: Array, derivative: bool = False) -> tuple[Array, Pullback]:
        y = stand_in(n, z, derivative)
        return y, lambda dy: (None, masked_product(dy, slope(n, z, derivative)), None)

    stand_in = offer(f, rrule)(rule)
    return stand_in


spherical_jn = _spherical(sp.spherical_jn, 1, -1)
spherical_yn = _spherical(sp.spherical_yn, 1, -1)
spherical_in = _spherical(sp.spherical_in, 1, 1)
spherical_kn = _spherical(sp.spherical_kn, -1, -1)
