"""The notation of matrix calculus, for stacks of matrices on any device."""

import numpy as np

from plait import devices

from .._context import is_active
from .._stop_gradient import stop_gradient
from .._types import Array, Axis
from ._arguments import beside, conj, real

_MODERATE = {"d": 1e280, "f": 1e28, "e": 1e2}


def transpose(a: Array) -> Array:
    return a.T if a.ndim == 2 else np.swapaxes(a, -1, -2)


def adjoint(a: Array) -> Array:
    return conj(transpose(a))


def product(a: Array, b: Array) -> Array:
    """``a @ b``, turned round where BLAS is slow: a large transposed matrix times a thin one."""
    is_large = type(a) is np.ndarray and a.size > 2**19 and a.ndim == b.ndim == 2
    if is_large and b.shape[1] <= 32 and a.strides[0] < a.strides[1]:
        return np.copy((b.T @ a.T).T, order="C")
    return a @ b


def diagonal(a: Array) -> Array:
    return np.diagonal(a, 0, -2, -1)


def diagonal_mask(like: Array, size: int) -> Array:
    return beside(like, np.eye(size, dtype=bool))


def from_diagonal(d: Array) -> Array:
    """Make a diagonal matrix of each vector."""
    return np.where(diagonal_mask(d, d.shape[-1]), d[..., None, :], 0)


def triangle(a: Array, lower: bool, *, strict: bool = False) -> Array:
    """The lower or upper triangle of each matrix. A strict one leaves out the diagonal."""
    return np.tril(a, -int(strict)) if lower else np.triu(a, int(strict))


def hermitian_from(a: Array, *, lower: bool) -> Array:
    """The matrix that LAPACK takes ``a`` for, when it reads only one triangle."""
    strict = triangle(a, lower, strict=True)
    return strict + adjoint(strict) + from_diagonal(real(diagonal(a)))


def onto_triangle(da: Array, *, lower: bool) -> Array:
    """Pull back through `hermitian_from`."""
    return triangle(da + adjoint(da), lower, strict=True) + from_diagonal(real(diagonal(da)))


def reciprocal_or_zero(x: Array, ignored: Array) -> Array:
    """``1 / x``, with zero and no warning at the ignored places."""
    return np.where(ignored, 0, 1 / np.where(ignored, 1, x))


def divided(x: Array, size: Array) -> Array:
    """``x / size``, which is zero where the size is."""
    if type(size) is np.float64 and size:
        return x / size
    return x / np.where(size == 0, np.inf, size)


def largest(x: Array, axis: Axis = (-2, -1)) -> Array:
    """The greatest magnitude, with the axes kept. It is 0 if there is none, on any device."""
    return (np.max if x.size else np.sum)(np.abs(x), axis=axis, keepdims=True)


def is_known_moderate(sizes: Array, power: float = 2) -> bool:
    """Tell that a power of some sizes is far from overflow and underflow. A device is not asked."""
    sizes = devices.unwrap(sizes)
    if not isinstance(sizes, np.ndarray | np.generic):
        return False
    limit = _MODERATE.get(sizes.dtype.char, 1.0) ** (1 / max(abs(float(devices.unwrap(power))), 1))
    if not sizes.ndim:
        return bool(1 / limit < float(sizes) < limit)
    return bool(1 / limit < sizes.min(initial=1) and sizes.max(initial=1) < limit)


def scale_of(x: Array, axis: Axis = (-2, -1)) -> Array:
    """A constant of the size of the largest element, by which it is safe to divide."""
    size = largest(stop_gradient(x), axis)
    return np.where((size > 0) & (size < np.inf), size, 1)


def epsilon(x: Array) -> float:
    return float(np.finfo(x.dtype).eps)


def is_unused(dy: Array) -> bool:
    """Tell whether a cotangent is zero, and stays so for any enclosing derivative."""
    return not is_active(dy) and not np.any(dy != 0)
