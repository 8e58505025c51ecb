"""The functions of scipy.linalg whose mathematics is that of one in NumPy."""

from typing import Any

import numpy as np
from scipy import linalg as la

from ..._define import composite, rrule
from ..._numpy._arguments import arrays_in, conj
from ..._numpy._linalg._norms import norm_pullback
from ..._types import Array, Axis, Pullback
from .._offer import offer

_QR_MODES: dict[str, Any] = {"full": "complete", "r": "complete", "economic": "reduced"}


@offer(la.det, composite)
def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.det(a)


@offer(la.norm, rrule)
def norm(
    a: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False, check_finite: bool = True
) -> tuple[Array, Pullback]:
    y = norm(a, ord, axis, keepdims, check_finite)  # Unlike NumPy's, it does not overflow.
    pullback = norm_pullback(a, y, ord, axis, keepdims)
    return y, lambda dy: (*pullback(dy), None)


@offer(la.svd, composite)
def svd(
    a: Array,
    full_matrices: Any = True,
    compute_uv: Any = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Any:
    result = np.linalg.svd(a, full_matrices, compute_uv)
    return tuple(result) if compute_uv else result


@offer(la.qr, composite)
def qr(
    a: Array,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    *,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    q, r = np.linalg.qr(a, _QR_MODES.get(mode, mode))
    return (r,) if mode == "r" else (q, r)


@offer(la.svdvals, composite)
def svdvals(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.svdvals(a)


@offer(la.pinv, composite)
def pinv(a: Array, *, rtol: Any = None, check_finite: bool = True) -> Array:
    return np.linalg.pinv(a, rtol=rtol)


@offer(la.block_diag, composite)
def block_diag(*arrs: Any) -> Array:
    blocks = [np.atleast_2d(x) for x in arrays_in(arrs)]
    stack = np.broadcast_shapes(*[block.shape[:-2] for block in blocks])
    width, before, rows = sum([block.shape[-1] for block in blocks]), 0, []
    for block in blocks:
        block = np.broadcast_to(block, stack + block.shape[-2:])
        after = width - before - block.shape[-1]
        rows.append(np.pad(block, [(0, 0)] * (block.ndim - 1) + [(before, after)]))
        before += block.shape[-1]
    return np.concatenate(rows, axis=-2)


@offer(la.toeplitz, composite)
def toeplitz(c: Array, r: Array = None) -> Array:
    c = np.atleast_1d(c)
    r = conj(c) if r is None else np.atleast_1d(r)
    values = np.concatenate([r[..., :0:-1], c], axis=-1)
    return values[..., np.arange(c.shape[-1])[:, None] + np.arange(r.shape[-1])[::-1]]
