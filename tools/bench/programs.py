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


def kalman(transition: Array, sensor: Array, observations: Array) -> Array:
    """The deviance of a Kalman filter: a loop of small matrix products and solves."""
    states, outputs = len(transition), len(sensor)
    mean, covariance = np.zeros(states), np.eye(states)
    drift, noise = 0.1 * np.eye(states), 0.5 * np.eye(outputs)
    total = 0.0
    for observed in observations:
        mean = transition @ mean
        covariance = transition @ covariance @ transition.T + drift
        surprise = observed - sensor @ mean
        spread = sensor @ covariance @ sensor.T + noise
        gain = np.linalg.solve(spread, sensor @ covariance).T
        total += surprise @ np.linalg.solve(spread, surprise) + np.linalg.slogdet(spread)[1]
        mean = mean + gain @ surprise
        covariance = covariance - gain @ sensor @ covariance
    return total


def nbody(velocities: Array, positions: Array, masses: Array) -> Array:
    """Steps of gravitating bodies, with every pair at once."""
    for _ in range(20):
        gaps = positions[None, :, :] - positions[:, None, :]
        weights = masses * (np.sum(gaps**2, axis=-1) + 0.1) ** -1.5
        velocities = velocities + 0.01 * np.sum(weights[:, :, None] * gaps, axis=1)
        positions = positions + 0.01 * velocities
    return np.sum(positions**2)


def mixture(components: Array, points: Array) -> Array:
    """The deviance of a Gaussian mixture. A component is a logit, a mean and log scales."""
    width = points.shape[1]
    logits = components[:, 0]
    means, log_scales = components[:, 1 : 1 + width], components[:, 1 + width :]
    z = (points[:, None, :] - means) * np.exp(-log_scales)
    scores = logits - np.sum(log_scales, axis=1) - 0.5 * np.sum(z**2, axis=2)
    best = np.max(scores, axis=1)
    likelihoods = best + np.log(np.sum(np.exp(scores - best[:, None]), axis=1))
    return len(points) * np.log(np.sum(np.exp(logits))) - np.sum(likelihoods)


def heat(conductivity: Array, start: Array) -> Array:
    """Explicit steps of diffusion along a rod: a stencil, updated in place."""
    u = start * np.ones_like(conductivity)
    for _ in range(100):
        u[1:-1] += 0.1 * conductivity[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.sum(u * u)


def heat_by_element(conductivity: Array, start: Array) -> Array:
    """The same diffusion, one element at a time."""
    u = start * np.ones_like(conductivity)
    for _ in range(100):
        old = u.copy()
        for i in range(1, len(u) - 1):
            u[i] += 0.1 * conductivity[i] * (old[i + 1] - 2 * old[i] + old[i - 1])
    return np.sum(u * u)


def pairs(positions: Array) -> Array:
    """The energy of softened charges, one pair at a time."""
    energy = 0.0
    for i in range(len(positions)):
        for j in range(i):
            energy += 1 / np.sqrt(np.sum((positions[i] - positions[j]) ** 2) + 0.1)
    return energy


def cases() -> dict[str, tuple[Callable[..., Array], tuple[Array, ...]]]:
    """Each case's program and arguments."""
    normal = np.random.default_rng(0).standard_normal
    return {
        "chain": (chain, (normal(10),)),
        "logreg": (logreg, (normal(25) / 10, normal((200, 25)), np.sign(normal(200)))),
        "garch": (garch, (np.array([0.1, 0.1, 0.8]), normal(1000))),
        "ode": (ode, (normal((8, 8)), normal(8))),
        "smooth": (smooth, (normal(1000),)),
        "logreg_5000": (logreg, (normal(25) / 10, normal((5000, 25)), np.sign(normal(5000)))),
        "kalman": (kalman, (normal((4, 4)) / 4, normal((2, 4)), normal((200, 2)))),
        "nbody": (nbody, (normal((32, 3)), normal((32, 3)), 1 + normal(32) ** 2)),
        "mixture": (mixture, (normal((5, 9)) / 2, normal((1000, 4)))),
        "heat": (heat, (1 + normal(500) / 10, normal(500))),
        "ode_256": (ode, (normal((256, 256)) / 16, normal(256))),
        "heat_by_element": (heat_by_element, (1 + normal(500) / 10, normal(500))),
        "pairs": (pairs, (normal((100, 3)),)),
    }
