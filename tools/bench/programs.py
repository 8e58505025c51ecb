"""NumPy as people write it. Each program is differentiated in its first argument, in float64.

plait runs these exactly as they stand. A peer has whatever rewrite makes it fastest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any


def chain(x: Array) -> Array:
    """A long run of small elementwise operations."""
    for _ in range(100):
        x = np.sin(x) * 0.9 + x * 0.1
    return np.sum(x)


def logreg(w: Array, features: Array, signs: Array) -> Array:
    """The loss of a logistic regression: a few operations, so the call itself shows."""
    return np.sum(np.log1p(np.exp(-signs * (features @ w))))


def garch(p: Array, returns: Array) -> Array:
    """The deviance of a GARCH(1, 1) model: a scalar recurrence."""
    omega, alpha, beta = p[0], p[1], p[2]
    variance, total = 1.0, 0.0
    for t in range(1, len(returns)):
        variance = omega + alpha * returns[t - 1] ** 2 + beta * variance
        total = total + np.log(variance) + returns[t] ** 2 / variance
    return total


def ode(weights: Array, u: Array) -> Array:
    """Euler steps of a small neural differential equation."""
    for _ in range(200):
        u = u + 0.01 * np.tanh(weights @ u)
    return np.sum(u * u)


def smooth(x: Array) -> Array:
    """A filter that reads and writes one element at a time."""
    y = np.zeros_like(x)
    for t in range(1, len(x)):
        y[t] = 0.9 * y[t - 1] + np.sin(x[t])
    return np.sum(y * y)


def cases() -> dict[str, tuple[Callable[..., Array], tuple[Array, ...]]]:
    """Each case's program and arguments."""
    normal = np.random.default_rng(0).standard_normal
    return {
        "chain": (chain, (normal(10),)),
        "logreg": (logreg, (normal(25) / 10, normal((200, 25)), np.sign(normal(200)))),
        "garch": (garch, (np.array([0.1, 0.1, 0.8]), normal(1000))),
        "ode": (ode, (normal((8, 8)), normal(8))),
        "smooth": (smooth, (normal(1000),)),
    }
