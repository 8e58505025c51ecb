"""The programs for JAX under jit, with their loops rewritten as scans."""

from typing import Any

import jax.numpy as jnp
from jax import lax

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
