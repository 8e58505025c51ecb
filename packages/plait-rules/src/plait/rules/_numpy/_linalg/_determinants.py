"""Determinants. `det` is a polynomial, so its derivatives of every order exist at any matrix."""

import contextlib

import numpy as np

from ..._define import rrule
from ..._primitive import primitive
from ..._types import Array, Cotangents, Pullback
from .._arguments import conj, is_complex
from .._matrices import adjoint, diagonal_mask, epsilon, transpose


@rrule(np.linalg.det)
def det_rule(a: Array) -> tuple[Array, Pullback]:
    return np.linalg.det(a), lambda dy: (dy[..., None, None] * conj(cofactors(a)),)


@rrule(np.linalg.slogdet)
def slogdet_rule(a: Array) -> tuple[tuple[Array, Array], Pullback]:
    result = np.linalg.slogdet(a)

    def pullback(cotangents: tuple[Array, Array]) -> Cotangents:
        dsign, dlog = cotangents
        if is_complex(a):
            dlog = dlog + 1j * np.imag(dsign * np.conjugate(result[0]))
        return (dlog[..., None, None] * adjoint(np.linalg.inv(a)),)

    return result, pullback


@primitive
def cofactors(a: Array) -> Array:
    """The derivative of the determinant in each element."""
    with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
        determinant = np.linalg.det(a)[..., None, None]
        found = determinant * transpose(np.linalg.inv(a))
        is_normal = np.abs(determinant) >= np.finfo(found.dtype).tiny
        if (np.isfinite(found) & is_normal).all() or not np.isfinite(a).all():
            return found
    u, s, vh = np.linalg.svd(a)
    others = np.where(diagonal_mask(s, s.shape[-1]), 1, s[..., None, :]).prod(axis=-1)
    phase = np.linalg.det(u) * np.linalg.det(vh)
    return phase[..., None, None] * conj((u * others[..., None, :]) @ vh)


@rrule(cofactors)
def cofactors_rule(a: Array) -> tuple[Array, Pullback]:
    c = cofactors(a)
    # A Hessian is symmetric, so pulling back is differentiating along the cotangent.
    return c, lambda dc: (conj(_along(a, c, conj(dc))),)


def _along(a: Array, c: Array, direction: Array) -> Array:
    """The derivative of the cofactors in one direction."""
    axes = (-2, -1)
    determinant = np.linalg.det(a)[..., None, None]
    scale = np.sum(np.abs(a * c), axis=axes, keepdims=True)
    if np.all(np.abs(determinant) > scale * epsilon(c) ** 0.25 + np.finfo(c.dtype).tiny):
        along = np.sum(c * direction, axis=axes, keepdims=True)
        return (along / determinant) * c - (c / determinant) @ transpose(direction) @ c
    # That would cancel to nothing here. But a cofactor is linear in each row other than its own.
    is_replaced = diagonal_mask(a, a.shape[-1])[:, :, None]
    variants = np.where(is_replaced, direction[..., None, :, :], a[..., None, :, :])
    return np.sum(np.where(is_replaced, 0, cofactors(variants)), axis=-3)
