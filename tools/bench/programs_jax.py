"""The programs for JAX under jit, with their loops rewritten as scans."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.nn import logsumexp

Array = Any


def chain(x: Array) -> Array:
    x, _ = lax.scan(lambda x, _: (jnp.sin(x) * 0.9 + x * 0.1, None), x, length=100)
    return jnp.sum(x)


def logreg(w: Array, features: Array, signs: Array) -> Array:
    return jnp.sum(jnp.log1p(jnp.exp(-signs * (features @ w))))


def garch(p: Array, returns: Array) -> Array:
    def step(variance: Array, previous: Array) -> tuple[Array, Array]:
        variance = p[0] + p[1] * previous**2 + p[2] * variance
        return variance, variance

    _, variances = lax.scan(step, jnp.ones(()), returns[:-1])
    return jnp.sum(jnp.log(variances) + returns[1:] ** 2 / variances)


def ode(weights: Array, u: Array) -> Array:
    u, _ = lax.scan(lambda u, _: (u + 0.01 * jnp.tanh(weights @ u), None), u, length=200)
    return jnp.sum(u * u)


def smooth(x: Array) -> Array:
    def step(y: Array, drive: Array) -> tuple[Array, Array]:
        y = 0.9 * y + drive
        return y, y

    _, y = lax.scan(step, jnp.zeros(()), jnp.sin(x[1:]))
    return jnp.sum(y * y)


def kalman(transition: Array, sensor: Array, observations: Array) -> Array:
    states, outputs = len(transition), len(sensor)

    def step(belief: Array, observed: Array) -> tuple[Array, Array]:
        mean = transition @ belief[0]
        covariance = transition @ belief[1] @ transition.T + 0.1 * jnp.eye(states)
        surprise, seen = observed - sensor @ mean, sensor @ covariance
        spread = seen @ sensor.T + 0.5 * jnp.eye(outputs)
        gain = jnp.linalg.solve(spread, seen).T
        return (mean + gain @ surprise, covariance - gain @ seen), (surprise, spread)

    _, (surprises, spreads) = lax.scan(step, (jnp.zeros(states), jnp.eye(states)), observations)
    weighted = jnp.linalg.solve(spreads, surprises[..., None])[..., 0]
    return jnp.sum(surprises * weighted) + jnp.sum(jnp.linalg.slogdet(spreads)[1])


def nbody(velocities: Array, positions: Array, masses: Array) -> Array:
    def step(state: Array, _: None) -> tuple[Array, None]:
        velocities, positions = state
        gaps = positions[:, None, :] - positions[:, :, None]  # The long axes are innermost.
        weights = masses * lax.rsqrt(jnp.sum(gaps**2, axis=0) + 0.1) ** 3
        velocities = velocities + 0.01 * jnp.sum(weights * gaps, axis=2)
        return (velocities, positions + 0.01 * velocities), None

    (_, positions), _ = lax.scan(step, (velocities.T, positions.T), length=20)
    return jnp.sum(positions**2)


def mixture(components: Array, points: Array) -> Array:
    width = points.shape[1]
    logits = components[:, 0]
    means, log_scales = components[:, 1 : 1 + width], components[:, 1 + width :]
    z = (points[:, None, :] - means) * jnp.exp(-log_scales)
    scores = logits - jnp.sum(log_scales, axis=1) - 0.5 * jnp.sum(z**2, axis=2)
    return len(points) * logsumexp(logits) - jnp.sum(logsumexp(scores, axis=1))


def heat(conductivity: Array, start: Array) -> Array:
    def step(u: Array, _: None) -> tuple[Array, None]:
        return u + jnp.pad(0.1 * conductivity[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2]), 1), None

    u, _ = lax.scan(step, start, length=100)
    return jnp.sum(u * u)


heat_by_element = heat


def pairs(positions: Array) -> Array:
    gaps = positions.T[:, None, :] - positions.T[:, :, None]
    with_itself = len(positions) / 0.1**0.5
    return (jnp.sum(lax.rsqrt(jnp.sum(gaps**2, axis=0) + 0.1)) - with_itself) / 2
