"""Lay out a little metal in a heated plate, so that the plate stays as cool as it can.

The model is ordinary SciPy: it assembles a sparse matrix, and calls spsolve. plait gives its
gradient in the density of every cell, for much less than the cost of a second solution.
"""

import argparse
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import spsolve

from plait import ad

Array = Any

METAL = 0.3  # The share of the plate that may be metal.
CONTRAST = 1e-3  # The conductivity of the rest, beside that of the metal.


def smoothed(design: Array) -> Array:
    """Average each cell with its neighbours, which rules out features of a single cell."""
    line = sparse.diags_array([1.0, 2.0, 1.0], offsets=[-1, 0, 1], shape=design.shape)
    blur = line / line.sum(axis=1)[:, None]
    return blur @ design @ blur.T


def temperatures(design: Array) -> Array:
    """Every cell is heated alike, and the heat leaves by the middle of the left side."""
    size = len(design)
    conductivity = CONTRAST + smoothed(design).ravel() ** 3  # The power makes half-measures poor.
    step = sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size)
    same = sparse.eye_array(size)
    drop = sparse.vstack([sparse.kron(step, same), sparse.kron(same, step)], format="csr")
    conductance = abs(drop) @ conductivity / 2  # Of the face between each pair of neighbours.
    outlet = np.zeros((size, size))
    outlet[size * 9 // 20 : size - size * 9 // 20, 0] = 2

    matrix = drop.T @ sparse.diags_array(conductance) @ drop
    matrix += sparse.diags_array(outlet.ravel() * conductivity)
    return spsolve(matrix, np.full(size**2, 1 / size**2)).reshape(size, size)


def mean_temperature(design: Array) -> Array:
    return temperatures(design).mean()


def improved(design: Array, gradient: Array) -> Array:
    """Move metal to the cells where it cools most, and keep its amount."""

    def at_price(log_price: float) -> Array:
        wanted = design * np.sqrt(np.maximum(-gradient, 0) / np.exp(log_price))
        return np.clip(np.clip(wanted, design - 0.1, design + 0.1), 1e-3, 1)

    return at_price(optimize.brentq(lambda price: at_price(price).mean() - METAL, -50, 50))


def optimise(size: int, steps: int) -> tuple[Array, list[float]]:
    """Give the design, and the mean temperature before each step."""
    design, history = np.full((size, size), METAL), []
    for _ in range(steps):
        value, gradient = ad.value_and_grad(mean_temperature)(design)
        design = improved(design, gradient)
        history.append(value)
    return design, history


def plot(design: Array, history: list[float], path: str) -> None:
    figure, (metal, heat, progress) = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
    metal.imshow(smoothed(design), cmap="gray_r", vmin=0, vmax=1)
    metal.set(title="metal", xticks=[], yticks=[])
    figure.colorbar(heat.imshow(temperatures(design), cmap="inferno", vmin=0))
    heat.set(title="temperature", xticks=[], yticks=[])
    progress.plot(history, color="tab:orange")
    progress.set(title="mean temperature", xlabel="step", ylim=(0, None))
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--size", type=int, default=100, help="cells along each side")
    parser.add_argument("--steps", type=int, default=80, help="steps of the optimiser")
    parser.add_argument("--plot", default="heat_sink.png", help="where to save the plot")
    options = parser.parse_args()

    design, history = optimise(options.size, options.steps)
    print(f"mean temperature: {history[0]:.3f} at first, and {history[-1]:.3f} at the end")
    plot(design, history, options.plot)


if __name__ == "__main__":
    main()
