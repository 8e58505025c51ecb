"""Formulas for rotations, as quaternions ``(x, y, z, w)`` along a last axis.

They are smooth at the zero rotation, where SciPy's own take the root of zero.
"""

import numpy as np

from ..._numpy._arguments import axes_of
from ..._stop_gradient import stop_gradient
from ..._types import Array, Axis
from .._precision import doubles

_SMALL = 1e-3  # A squared angle, below which five terms of a series are exact.


def _product_table() -> Array:
    """Give ``table``, for which a product is ``table[i, j] * p[i] * q[j]``, summed."""
    table = np.zeros((4, 4, 4))
    table[:3, :3, :3] = np.cross(np.eye(3)[:, None], np.eye(3))
    table[:3, :3, 3] = -np.eye(3)
    table[3] = table[:, 3] = np.eye(4)
    return table


_CONJUGATE = np.array([-1.0, -1.0, -1.0, 1.0])
_PRODUCT = _product_table()
# A rotation takes v to q * v * conj(q), so each element of its matrix is a quadratic form in q.
_MATRIX = np.einsum("ivm,mjr,j->ijrv", _PRODUCT, _PRODUCT, _CONJUGATE)[..., :3, :3]


def _bilinear(table: Array, p: Array, q: Array) -> Array:
    terms = p[..., :, None] * q[..., None, :]
    return np.reshape(terms, (*terms.shape[:-2], 16)) @ np.reshape(table, (16, -1))


def _squares(x: Array) -> Array:
    return np.sum(x * x, axis=-1, keepdims=True)


def from_quat(
    quat: Array, normalize: bool = True, copy: bool = True, scalar_first: bool = False
) -> Array:
    quat = np.roll(quat, -1, axis=-1) if scalar_first else quat
    return quat / np.sqrt(_squares(quat)) if normalize else quat


def from_rotvec(rotvec: Array, degrees: bool = False) -> Array:
    half = rotvec * (np.pi / 360 if degrees else 0.5)
    square = _squares(half)
    is_small = square < _SMALL
    angle = np.sqrt(np.where(is_small, 1, square))
    cosine, ratio = np.cos(angle), np.sin(angle) / angle
    if np.any(is_small):
        cosine = np.where(
            is_small, np.polyval([1 / 40320, -1 / 720, 1 / 24, -1 / 2, 1], square), cosine
        )
        ratio = np.where(
            is_small, np.polyval([1 / 362880, -1 / 5040, 1 / 120, -1 / 6, 1], square), ratio
        )
    return np.concatenate([ratio * half, cosine], axis=-1)


def from_matrix(matrix: Array, assume_valid: bool = False) -> Array:
    """SciPy takes the nearest rotation, whose quaternion makes a quadratic form largest.

    With ``assume_valid``, it reads the quaternion off the largest row of that form.
    """
    form = np.tensordot(matrix, _MATRIX, ([-2, -1], [2, 3]))
    form = (form + np.swapaxes(form, -1, -2)) / 2 + np.eye(4)
    if not assume_valid:
        return _largest_eigenvector(form)
    largest = np.argmax(np.diagonal(form, 0, -2, -1), axis=-1)
    return from_quat(np.take_along_axis(form, largest[..., None, None], -2)[..., 0, :])


def _largest_eigenvector(form: Array) -> Array:
    """The other eigenvalues of a rotation's form are equal, which `eigh`'s rule would doubt.

    So this takes two steps of Newton's method from the answer, which makes three derivatives right.
    """
    quat = np.linalg.eigh(stop_gradient(form))[1][..., -1]
    for _ in range(2):
        image = (form @ quat[..., None])[..., 0]
        level = np.sum(quat * image, axis=-1, keepdims=True)
        along = quat[..., :, None] * quat[..., None, :]
        across = np.eye(4) - along
        slope = across @ (level[..., None] * np.eye(4) - form) @ across + along
        quat = from_quat(quat + np.linalg.solve(slope, (image - level * quat)[..., None])[..., 0])
    return quat


def mean(quat: Array, weights: Array = None, axis: Axis = None) -> Array:
    terms = quat[..., :, None] * quat[..., None, :]
    if weights is not None:
        terms = terms * doubles(weights)[..., None, None]
    return _largest_eigenvector(np.sum(terms, axis=axes_of(axis, terms.ndim - 2)))


def as_matrix(quat: Array) -> Array:
    return np.reshape(_bilinear(_MATRIX, quat, quat), (*quat.shape[:-1], 3, 3))


def as_rotvec(quat: Array, degrees: bool = False) -> Array:
    vector, cosine = quat[..., :3], quat[..., 3:]
    # At half a turn, SciPy makes the first element that is not zero positive.
    leading = np.take_along_axis(vector, np.argmax(vector != 0, axis=-1)[..., None], -1)
    sign = np.sign(np.where(cosine == 0, leading, cosine))
    vector, cosine = sign * vector, sign * cosine
    square = _squares(vector)
    is_small = square < _SMALL
    sine = np.sqrt(np.where(is_small, 1, square))
    ratio = np.arctan2(sine, cosine) / sine
    if np.any(is_small):
        cosine = np.where(is_small, cosine, 1)
        series = np.polyval([1 / 9, -1 / 7, 1 / 5, -1 / 3, 1], square / cosine**2) / cosine
        ratio = np.where(is_small, series, ratio)
    return (360 / np.pi if degrees else 2) * ratio * vector


def magnitude(quat: Array) -> Array:
    return 2 * np.arctan2(np.linalg.norm(quat[..., :3], axis=-1), np.abs(quat[..., 3]))


def inv(quat: Array) -> Array:
    return quat * _CONJUGATE


def compose_quat(p: Array, q: Array) -> Array:
    return _bilinear(_PRODUCT, p, q)


def pow(quat: Array, n: Array) -> Array:
    return from_rotvec(n * as_rotvec(quat))


def apply(quat: Array, vectors: Array, inverse: bool = False) -> Array:
    matrix = as_matrix(inv(quat) if inverse else quat)
    if matrix.shape == (1, 3, 3):
        return vectors @ matrix[0].T
    return np.sum(matrix * vectors[..., None, :], axis=-1)
