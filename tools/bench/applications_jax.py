"""The applications for JAX under jit, with their loops rewritten as scans."""

from typing import Any

import diffrax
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


def flame(u: Array, width: float) -> Array:
    k, dt = 2 * jnp.pi * jnp.fft.rfftfreq(len(u), width / len(u)), 0.02
    growth = jnp.exp(dt * (k**2 - k**4))

    def step(state: Array, _: None) -> tuple[Array, None]:
        u, spectrum = state
        spectrum = growth * (spectrum - 0.5j * dt * k * jnp.fft.rfft(u * u))
        return (jnp.fft.irfft(spectrum, len(u)), spectrum), None

    (u, _), _ = lax.scan(step, (u, jnp.fft.rfft(u)), length=300)
    return jnp.mean(u * u)


def _states(change: Any, start: Array, times: Array, rtol: float, atol: float) -> Array:
    found = diffrax.diffeqsolve(
        diffrax.ODETerm(lambda t, y, _: jnp.stack(change(y))),
        diffrax.Tsit5(),
        t0=0.0,
        t1=times[-1],
        dt0=None,
        y0=start,
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.PIDController(rtol=rtol, atol=atol),
    )
    return found.ys


def influenza(rates: Array, in_bed: Array) -> Array:
    def change(y: Array) -> list[Array]:
        infections = rates[0] * y[0] * y[1] / 763
        return [-infections, infections - rates[1] * y[1]]

    y = _states(change, jnp.array([762.0, 1.0]), jnp.arange(1.0, 15), 1e-6, 1e-6)
    return jnp.sum((y[:, 1] - in_bed) ** 2)


def outbreak(rates: Array, days: Array, cases: Array) -> Array:
    contact, onset, recovery = rates

    def change(y: Array) -> list[Array]:
        caught = contact * y[0] * y[2]
        return [-caught, caught - onset * y[1], onset * y[1] - recovery * y[2]]

    y = _states(change, jnp.array([0.99, 0, 0.01]), days, 1e-7, 1e-9)
    return jnp.sum((y[:, 2] - cases) ** 2)


def populations(p: Array, years: Array, counts: Array) -> Array:
    def change(y: Array) -> list[Array]:
        return [y[0] * (p[0] - p[1] * y[1]), y[1] * (p[3] * y[0] - p[2])]

    return jnp.sum(jnp.log(_states(change, p[4:], years, 1.49012e-8, 1.49012e-8) / counts) ** 2)


def orbit(p: Array, times: Array, speeds: Array) -> Array:
    # All the roots are found at once by Newton's method, and only its last step is differentiated.
    def improved(angle: Array, p: Array) -> Array:
        return angle - (angle - p[0] * jnp.sin(angle) - p[1] * times) / (1 - p[0] * jnp.cos(angle))

    fixed = lax.stop_gradient(p)
    angle = improved(lax.fori_loop(0, 5, lambda _, x: improved(x, fixed), fixed[1] * times), p)
    return jnp.sum((p[2] * jnp.cos(angle) / (1 - p[0] * jnp.cos(angle)) - speeds) ** 2)
