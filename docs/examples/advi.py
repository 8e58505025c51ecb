"""Automatic differentiation variational inference, on a model whose posterior is known.

    python docs/examples/advi.py [--backend tracker]

Each step draws a minibatch of a new size, and makes a new closure over it. Cached looks up a
derived function by its code and its arguments' types, so it derives only one for each family.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from plait import ad, functors, optimisers
from plait.rules import stop_gradient

Array = Any


@dataclass
class MeanField:
    """A Gaussian whose coordinates are independent."""

    mean: np.ndarray
    log_scale: np.ndarray

    @classmethod
    def standard(cls, size: int) -> Self:
        return cls(np.zeros(size), np.zeros(size))

    @property
    def factor(self) -> Array:
        """The Cholesky factor of the covariance."""
        return np.diag(np.exp(self.log_scale))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return self.mean + rng.standard_normal((count, len(self.mean))) @ self.factor.T

    def log_density(self, weights: Array) -> Array:
        """Up to a constant, for each row."""
        whitened = np.linalg.solve(self.factor, (weights - self.mean).T)
        return -0.5 * np.sum(whitened**2, axis=0) - np.sum(self.log_scale)


@dataclass
class FullRank(MeanField):
    """A Gaussian with any covariance. Only the part of ``shear`` below the diagonal is used."""

    shear: np.ndarray

    @classmethod
    def standard(cls, size: int) -> Self:
        return cls(np.zeros(size), np.zeros(size), np.zeros((size, size)))

    @property
    def factor(self) -> Array:
        return super().factor @ (np.eye(len(self.mean)) + np.tril(self.shear, -1))


@dataclass
class Regression:
    """``targets = features @ weights + noise``, with a standard normal prior on the weights."""

    features: np.ndarray
    targets: np.ndarray
    noise: float

    @classmethod
    def simulated(cls, rng: np.random.Generator, rows: int = 200) -> Self:
        mixing = np.array([[1.0, 0.7, 0.0], [0.0, 0.7, -0.5], [0.0, 0.0, 1.0]])
        features, noise = rng.standard_normal((rows, 3)) @ mixing, 2.0
        return cls(features, features @ [1.5, -2.0, 0.5] + noise * rng.standard_normal(rows), noise)

    def posterior(self) -> tuple[Array, Array]:
        """The exact mean and precision."""
        precision = np.eye(3) + self.features.T @ self.features / self.noise**2
        return np.linalg.solve(precision, self.features.T @ self.targets / self.noise**2), precision

    def log_joint(self, weights: Array, rows: Array) -> Array:
        """An unbiased estimate from some rows, up to a constant, for each row of ``weights``."""
        errors = (self.targets[rows] - weights @ self.features[rows].T) / self.noise
        share = len(rows) / len(self.targets)
        return -0.5 * (np.sum(errors**2, axis=1) / share + np.sum(weights**2, axis=1))


def negative_elbo(
    model: Regression, rows: Array, rng: np.random.Generator
) -> Callable[[MeanField], Array]:
    """The objective for one minibatch, as a function of the approximation."""

    def objective(q: MeanField) -> Array:
        weights = q.sample(rng, 16)
        # Sticking the landing: the score term has mean zero, so leaving it out only removes noise.
        return np.mean(stop_gradient(q).log_density(weights) - model.log_joint(weights, rows))

    return objective


def iterates(
    q: MeanField, model: Regression, backend: Any, rng: np.random.Generator, steps: int
) -> Iterator[MeanField]:
    """Yield the approximation after each step of Adam."""
    state = optimisers.setup(optimisers.Adam(lambda step: 0.1 / (1 + step / 60)), q)
    for _ in range(steps):
        rows = rng.choice(len(model.targets), rng.integers(60, 160), replace=False)
        gradient = ad.grad(negative_elbo(model, rows, rng), backend=backend)(q)
        state, q = optimisers.update(state, q, gradient)
        yield q


def average(trees: list[MeanField]) -> Any:
    return functors.fmap(lambda *leaves: np.mean(leaves, axis=0), *trees)


def fit(
    family: type[MeanField],
    model: Regression,
    backend: Any,
    rng: np.random.Generator,
    steps: int = 1000,
) -> Any:
    """The mean of the later iterates, which is steadier than the last one."""
    return average(list(iterates(family.standard(3), model, backend, rng, steps))[steps // 2 :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--backend", default="cached", help="the name of an installed engine")
    backend = parser.parse_args().backend

    rng = np.random.default_rng(0)
    model = Regression.simulated(rng)
    mean, precision = model.posterior()
    np.set_printoptions(precision=3, suppress=True)
    print("Exact     mean", mean, " deviation", np.sqrt(np.diag(np.linalg.inv(precision))))
    for family in (FullRank, MeanField):
        q = fit(family, model, backend, rng)
        print(f"{family.__name__:9} mean", q.mean, " deviation", np.linalg.norm(q.factor, axis=1))


if __name__ == "__main__":
    main()
