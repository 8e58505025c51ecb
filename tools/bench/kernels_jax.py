"""The kernels for JAX under jit, with scans for loops, and a library routine where there is one."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular

Array = Any


def seidel(start: Array) -> Array:
    # Along a row the update is a linear recurrence, which is one product with a fixed matrix.
    places = jnp.arange(start.shape[1] - 2)
    carried = jnp.tril(0.2 ** jnp.abs(places[:, None] - places))

    def row(above: Array, old: tuple[Array, Array]) -> tuple[Array, Array]:
        here, below = old
        known = (here[1:-1] + above + below[1:-1] + here[2:]).at[0].add(here[0])
        new = carried @ (0.2 * known)
        return new, new

    def sweep(u: Array, _: None) -> tuple[Array, None]:
        return u.at[1:-1, 1:-1].set(lax.scan(row, u[0, 1:-1], (u[1:-1], u[2:]))[1]), None

    u, _ = lax.scan(sweep, start, length=10)
    return jnp.sum(u * u)


def substitution(lower: Array, b: Array) -> Array:
    return jnp.sum(solve_triangular(lower, b, lower=True) ** 2)


def durbin(r: Array) -> Array:
    def step(state: Array, k: Array) -> tuple[Array, None]:
        y, backward, alpha, beta = state  # `backward` is `y[:k][::-1]`, and then zeros.
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + r @ backward) / beta
        shifted = jnp.concatenate([alpha[None], (backward + alpha * y)[:-1]])
        return ((y + alpha * backward).at[k].set(alpha), shifted, alpha, beta), None

    first = jnp.zeros(len(r)).at[0].set(-r[0])
    (y, *_), _ = lax.scan(step, (first, first, -r[0], jnp.ones(())), jnp.arange(1, len(r)))
    return jnp.sum(y * y)


def gram_schmidt(vectors: Array) -> Array:
    q, r = jnp.linalg.qr(vectors.T)
    return jnp.sum((q * jnp.sign(jnp.diag(r))) ** 3)


def thomas(bands: Array, b: Array) -> Array:
    def eliminate(last: Array, row: Array) -> tuple[Array, Array]:
        below, diagonal, above, value = row
        pivot = diagonal - below * last[0]
        new = above / pivot, (value - below * last[1]) / pivot
        return new, new

    def substitute(following: Array, row: Array) -> tuple[Array, Array]:
        x = row[1] - row[0] * following
        return x, x

    zero = jnp.zeros(())
    _, rows = lax.scan(eliminate, (zero, zero), (*bands, b))
    _, x = lax.scan(substitute, zero, rows, reverse=True)
    return jnp.sum(x * x)


def alignment(costs: Array) -> Array:
    # The cells of an antidiagonal are independent, so each is one step.
    rows, columns = costs.shape
    padded = jnp.pad(costs, ((0, 0), (0, rows)), constant_values=1e9)
    skewed = padded.ravel()[:-rows].reshape(rows, rows + columns - 1).T

    def step(state: Array, cost: Array) -> tuple[Array, None]:
        older, last = state
        best = cost + jnp.minimum(jnp.minimum(older[:-1], last[:-1]), last[1:])
        return (last, jnp.pad(best, (1, 0), constant_values=1e9)), None

    far = jnp.full(rows + 1, 1e9)
    (_, last), _ = lax.scan(step, (far.at[0].set(0.0), far), skewed)
    return last[-1]


def gesummv(x: Array, a: Array, b: Array) -> Array:
    return jnp.sum((1.5 * (a @ x) + 1.2 * (b @ x)) ** 2)


def atax(a: Array, x: Array) -> Array:
    return jnp.sum(((a @ x) @ a) ** 2)


def doitgen(weights: Array, stack: Array) -> Array:
    return jnp.sum((stack.reshape(-1, len(weights)) @ weights) ** 2)


def correlation(data: Array) -> Array:
    centred = data - data.mean(axis=0)
    scaled = centred * lax.rsqrt(jnp.mean(centred**2, axis=0))
    return jnp.sum((scaled.T @ scaled / len(data)) ** 2)


def jacobi(start: Array) -> Array:
    def step(u: Array, _: None) -> tuple[Array, None]:
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        return u + jnp.pad(0.2 * around - 0.8 * u[1:-1, 1:-1], 1), None

    u, _ = lax.scan(step, start, length=40)
    return jnp.sum(u * u)


def fdtd(permittivity: Array, start: Array) -> Array:
    rate = 0.5 / permittivity

    def step(fields: Array, _: None) -> tuple[Array, None]:
        ex, ey, hz = fields
        ey -= rate * jnp.pad(hz[1:] - hz[:-1], ((1, 0), (0, 0)))
        ex -= rate * jnp.pad(hz[:, 1:] - hz[:, :-1], ((0, 0), (1, 0)))
        curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
        return (ex, ey, hz - 0.7 * jnp.pad(curl, (0, 1))), None

    zeros = jnp.zeros(start.shape)
    (_, _, hz), _ = lax.scan(step, (zeros, zeros, start), length=40)
    return jnp.sum(hz * hz)
