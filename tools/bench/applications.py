"""Programs that log, catch errors, build objects and call SciPy, as real ones do.

Each is differentiated in its first argument.
"""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft
import scipy.linalg
from scipy import stats
from scipy.integrate import odeint, solve_ivp
from scipy.optimize import brentq

from ..demo import influenza

Array = Any

logger = logging.getLogger(__name__)


class Belief:
    """What a Kalman filter knows of a position and a velocity, when it sees only the position."""

    def __init__(self, dynamics: Array, drift: Array) -> None:
        self.dynamics, self.drift = dynamics, drift
        self.state, self.covariance = np.zeros(2), np.eye(2)

    def predict(self) -> None:
        self.state = self.dynamics @ self.state
        self.covariance = self.dynamics @ self.covariance @ self.dynamics.T + self.drift

    def update(self, seen: Array, noise: Array) -> Array:
        """Give the deviance of what was seen."""
        self.predict()
        surprise, spread = seen - self.state[0], self.covariance[0, 0] + noise
        gain = self.covariance[:, 0] / spread
        self.state = self.state + surprise * gain
        self.covariance = self.covariance - np.outer(gain, self.covariance[0])
        return surprise**2 / spread + np.log(spread)


def tracking(p: Array, positions: Array) -> Array:
    """The deviance of a damped spring that is seen through noise."""
    stiffness, damping, drift, noise = p
    logger.debug("stiffness %s, damping %s", stiffness, damping)
    try:
        dynamics = scipy.linalg.expm(np.array([[0.0, 1.0], [-stiffness, -damping]]) / 10)
    except ValueError:
        return np.inf
    belief = Belief(dynamics, drift * np.eye(2))
    return sum(belief.update(seen, noise) for seen in positions)


def gate(amplitudes: Array, energies: Array, coupling: Array) -> Array:
    """How far a pulse falls short of taking a quantum state to its top level."""
    state, dt = np.zeros(len(energies), complex), 0.02
    state[0] = 1
    for amplitude in amplitudes:
        hamiltonian = energies + amplitude * coupling
        a = -1j * (hamiltonian @ state)
        b = -1j * (hamiltonian @ (state + 0.5 * dt * a))
        c = -1j * (hamiltonian @ (state + 0.5 * dt * b))
        d = -1j * (hamiltonian @ (state + dt * c))
        state = state + dt * (a + 2 * (b + c) + d) / 6
    return 1 - np.abs(state[-1]) ** 2


def wave(velocity: Array, source: Array) -> Array:
    """The energy of a wave after it has crossed an uneven membrane."""
    previous, u = np.zeros_like(source), source
    for _ in range(400):
        laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
        following = 2 * u - previous
        following[1:-1, 1:-1] += 0.2 * velocity[1:-1, 1:-1] ** 2 * laplacian
        previous, u = u, following
    return np.sum(u * u)


def pooling(p: Array, clinic: Array, dose: Array, visits: Array) -> Array:
    """The log posterior of a negative binomial regression, with a level for each clinic."""
    centre, effect, spread, dispersion, levels = p[0], p[1], np.exp(p[2]), np.exp(p[3]), p[4:]
    prior = stats.norm.logpdf(centre, 0, 5) + stats.t.logpdf(effect, 3) + stats.expon.logpdf(spread)
    prior += stats.gamma.logpdf(dispersion, 2, scale=4)
    prior += stats.norm(centre, spread).logpdf(levels).sum()
    mean = np.exp(levels[clinic] + effect * dose)
    return prior + stats.nbinom.logpmf(visits, dispersion, dispersion / (dispersion + mean)).sum()


def outbreak(rates: Array, days: Array, cases: Array) -> Array:
    """The misfit of an epidemic with a latent stage."""
    contact, onset, recovery = rates

    def change(t: float, y: Array) -> list[Array]:
        caught = contact * y[0] * y[2]
        return [-caught, caught - onset * y[1], onset * y[1] - recovery * y[2]]

    found = solve_ivp(change, (0, days[-1]), [0.99, 0, 0.01], t_eval=days, rtol=1e-7, atol=1e-9)
    return np.sum((found.y[2] - cases) ** 2)


def hunting(
    y: Array, t: float, birth: Array, eaten: Array, death: Array, fed: Array
) -> list[Array]:
    hares, lynxes = y
    return [hares * (birth - eaten * lynxes), lynxes * (fed * hares - death)]


def populations(p: Array, years: Array, counts: Array) -> Array:
    """The misfit of a predator and its prey, whose first numbers are unknown too."""
    return np.sum(np.log(odeint(hunting, p[4:], years, args=tuple(p[:4])) / counts) ** 2)


def orbit(p: Array, times: Array, speeds: Array) -> Array:
    """The misfit of a star's velocities, with Kepler's equation solved for each."""
    eccentricity, frequency, amplitude = p

    def kepler(angle: float, mean: float) -> Array:
        return angle - eccentricity * np.sin(angle) - mean

    total = 0.0
    for t, speed in zip(times, speeds, strict=True):
        angle = brentq(kepler, 0, 2 * np.pi, args=(frequency * t,))
        total += (amplitude * np.cos(angle) / (1 - eccentricity * np.cos(angle)) - speed) ** 2
    return total


def flame(u: Array, width: float) -> Array:
    """The roughness of a flame front, after spectral steps of the Kuramoto-Sivashinsky equation."""
    k, dt = 2 * np.pi * scipy.fft.rfftfreq(len(u), width / len(u)), 0.02
    growth, spectrum = np.exp(dt * (k**2 - k**4)), scipy.fft.rfft(u)
    for _ in range(300):
        spectrum = growth * (spectrum - 0.5j * dt * k * scipy.fft.rfft(u * u))
        u = scipy.fft.irfft(spectrum, len(u))
    return np.mean(u * u)


def cases() -> dict[str, tuple[Callable[..., Array], tuple[Array, ...]]]:
    """Each case's program and arguments."""
    rng, source = np.random.default_rng(0), np.zeros((256, 256))
    source[100, 140] = 1
    ladder = np.eye(4, k=1, dtype=complex)
    energies = np.diag(np.arange(4, dtype=complex))
    trial = np.random.default_rng(1)
    patients = trial.integers(60, size=2000), trial.standard_normal(2000), trial.poisson(3, 2000)
    seen = np.random.default_rng(2).uniform(0.1, 1, 120)
    ecology = np.array([0.55, 0.028, 0.8, 0.024, 33.0, 6.0])
    return {
        "tracking": (tracking, (np.array([2.0, 0.3, 0.05, 0.5]), rng.standard_normal(1000))),
        "flame": (flame, (np.cos(np.arange(384) * np.pi / 96), 100.0)),
        "gate": (gate, (rng.standard_normal(200), energies, ladder + ladder.T)),
        "pooling": (pooling, (trial.standard_normal(64) / 3, *patients)),
        "influenza": (influenza.misfit, (influenza.GUESS, influenza.IN_BED)),
        "outbreak": (outbreak, (np.array([0.6, 0.25, 0.15]), np.arange(1.0, 121), seen / 10)),
        "populations": (populations, (ecology, np.arange(21.0), 40 * seen[:42].reshape(21, 2))),
        "orbit": (orbit, (np.array([0.4, 1.0, 2.0]), np.linspace(0.1, 6, 50), seen[:50])),
        "wave": (wave, (rng.uniform(0.8, 1.2, source.shape), source)),
    }
