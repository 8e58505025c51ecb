"""Numerical kernels in the manner of PolyBench: six written with loops, and six with whole arrays.

Each is differentiated in its first argument, in float64.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any


def seidel(start: Array) -> Array:
    """Sweeps of Gauss-Seidel relaxation, in which each point needs its new neighbours."""
    u = start.copy()
    for _ in range(10):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.2 * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return np.sum(u * u)


def substitution(lower: Array, b: Array) -> Array:
    """A triangular system, solved one row at a time."""
    x = np.zeros(len(b))
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return np.sum(x * x)


def durbin(r: Array) -> Array:
    """The Yule-Walker equations, by the recursion of Levinson and Durbin."""
    y = np.zeros(len(r))
    y[0] = alpha = -r[0]
    beta = 1.0
    for k in range(1, len(r)):
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + r[:k][::-1] @ y[:k]) / beta
        y[:k] += alpha * y[:k][::-1]
        y[k] = alpha
    return np.sum(y * y)


def gram_schmidt(vectors: Array) -> Array:
    """Rows made orthonormal, one pair at a time."""
    q = vectors.copy()
    for i in range(len(q)):
        q[i] /= np.sqrt(q[i] @ q[i])
        for j in range(i + 1, len(q)):
            q[j] -= (q[i] @ q[j]) * q[i]
    return np.sum(q**3)


def thomas(bands: Array, b: Array) -> Array:
    """A tridiagonal system, by elimination and back substitution."""
    below, diagonal, above = bands
    n = len(b)
    ratio, x = np.zeros(n), np.zeros(n)
    ratio[0], x[0] = above[0] / diagonal[0], b[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - below[i] * ratio[i - 1]
        ratio[i] = above[i] / pivot
        x[i] = (b[i] - below[i] * x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= ratio[i] * x[i + 1]
    return np.sum(x * x)


def alignment(costs: Array) -> Array:
    """Dynamic time warping: the cheapest path across a table."""
    rows, columns = costs.shape
    best = np.full((rows + 1, columns + 1), 1e9)
    best[0, 0] = 0.0
    for i in range(rows):
        for j in range(columns):
            best[i + 1, j + 1] = costs[i, j] + min(best[i, j], best[i, j + 1], best[i + 1, j])
    return best[rows, columns]


def gesummv(x: Array, a: Array, b: Array) -> Array:
    """Two scaled matrices times a vector."""
    return np.sum((1.5 * a @ x + 1.2 * b @ x) ** 2)


def atax(a: Array, x: Array) -> Array:
    """A matrix times a vector, and then its transpose times that."""
    return np.sum(((a @ x) @ a) ** 2)


def doitgen(weights: Array, stack: Array) -> Array:
    """A stack of rows, each times one matrix."""
    return np.sum((stack @ weights) ** 2)


def correlation(data: Array) -> Array:
    """The correlations between columns."""
    centred = data - data.mean(axis=0)
    scaled = centred / np.sqrt(np.mean(centred**2, axis=0))
    return np.sum((scaled.T @ scaled / len(data)) ** 2)


def jacobi(start: Array) -> Array:
    """Steps of a stencil in two dimensions."""
    u = start.copy()
    for _ in range(40):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] = 0.2 * (u[1:-1, 1:-1] + around)
    return np.sum(u * u)


def fdtd(permittivity: Array, start: Array) -> Array:
    """Steps of Maxwell's equations on a staggered grid."""
    ex, ey, hz = np.zeros(start.shape), np.zeros(start.shape), start.copy()
    for _ in range(40):
        ey[1:] -= 0.5 * (hz[1:] - hz[:-1]) / permittivity[1:]
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1]) / permittivity[:, 1:]
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return np.sum(hz * hz)


def cases() -> dict[str, tuple[Callable[..., Array], tuple[Array, ...]]]:
    """Each case's program and arguments."""
    rng = np.random.default_rng(0)
    normal, uniform = rng.standard_normal, rng.uniform
    arguments: dict[Callable[..., Array], tuple[Array, ...]] = {
        seidel: (normal((60, 60)),),
        substitution: (np.tril(normal((400, 400))) / 40 + np.eye(400), normal(400)),
        durbin: (0.5 ** np.arange(1, 401) + normal(400) / 1000,),
        gram_schmidt: (normal((60, 80)),),
        thomas: (uniform(0, 1, (3, 5000)) + np.array([[0], [3], [0]]), normal(5000)),
        alignment: (uniform(0, 1, (150, 150)),),
        gesummv: (normal(800), normal((800, 800)), normal((800, 800))),
        atax: (normal((800, 800)), normal(800)),
        doitgen: (normal((128, 128)), normal((30, 30, 1, 128))),
        correlation: (normal((2000, 100)),),
        jacobi: (normal((250, 250)),),
        fdtd: (uniform(1, 2, (200, 240)), normal((200, 240))),
    }
    return {f.__name__: (f, args) for f, args in arguments.items()}
