"""The applications for JAX under jit, with their loops rewritten as scans."""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.scipy import stats
from jax.scipy.linalg import expm

Array = Any


def tracking(p: Array, positions: Array) -> Array:
    stiffness, damping, drift, noise = p
    dynamics = expm(jnp.array([[0.0, 1.0], [-stiffness, -damping]]) / 10)

    def step(belief: Array, seen: Array) -> tuple[Array, Array]:
        state = dynamics @ belief[0]
        covariance = dynamics @ belief[1] @ dynamics.T + drift * jnp.eye(2)
        surprise, spread = seen - state[0], covariance[0, 0] + noise
        gain = covariance[:, 0] / spread
        belief = state + surprise * gain, covariance - jnp.outer(gain, covariance[0])
        return belief, (surprise, spread)

    _, (surprises, spreads) = lax.scan(step, (jnp.zeros(2), jnp.eye(2)), positions)
    return jnp.sum(surprises**2 / spreads + jnp.log(spreads))


def gate(amplitudes: Array, energies: Array, coupling: Array) -> Array:
    dt = 0.02

    def step(state: Array, amplitude: Array) -> tuple[Array, None]:
        generator = -1j * (energies + amplitude * coupling)
        a = generator @ state
        b = generator @ (state + 0.5 * dt * a)
        c = generator @ (state + 0.5 * dt * b)
        d = generator @ (state + dt * c)
        return state + dt * (a + 2 * (b + c) + d) / 6, None

    state, _ = lax.scan(step, jnp.zeros(len(energies), complex).at[0].set(1), amplitudes)
    return 1 - jnp.abs(state[-1]) ** 2


def wave(velocity: Array, source: Array) -> Array:
    rate = 0.2 * velocity[1:-1, 1:-1] ** 2

    def step(state: Array, _: None) -> tuple[Array, None]:
        previous, u = state
        laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
        return (u, 2 * u - previous + jnp.pad(rate * laplacian, 1)), None

    (_, u), _ = lax.scan(step, (jnp.zeros_like(source), source), length=400)
    return jnp.sum(u * u)


def pooling(p: Array, clinic: Array, dose: Array, visits: Array) -> Array:
    centre, effect, spread, dispersion, levels = p[0], p[1], jnp.exp(p[2]), jnp.exp(p[3]), p[4:]
    prior = stats.norm.logpdf(centre, 0, 5) + stats.t.logpdf(effect, 3) + stats.expon.logpdf(spread)
    prior += stats.gamma.logpdf(dispersion, 2, scale=4)
    prior += stats.norm.logpdf(levels, centre, spread).sum()
    mean = jnp.exp(levels[clinic] + effect * dose)
    return prior + stats.nbinom.logpmf(visits, dispersion, dispersion / (dispersion + mean)).sum()
