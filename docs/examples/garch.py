"""Fit a GARCH(1, 1) model by maximum likelihood, with standard errors, and plot the fit.

pip install matplotlib
python docs/examples/garch.py [--days 4000] [--plot garch.png]
"""

import argparse
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from scipy import optimize

from plait import ad
from plait.cached import Cached

Array = Any
NAMES = ("omega", "alpha", "beta")
TRUTH = np.array([0.05, 0.1, 0.85])


def simulate(parameters: Array, days: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Daily returns, and the variance with which each was drawn."""
    omega, alpha, beta = parameters
    returns, variances = np.empty(days), np.empty(days)
    variance = omega / (1 - alpha - beta)
    for day in range(days):
        variances[day], returns[day] = variance, rng.normal(scale=np.sqrt(variance))
        variance = omega + alpha * returns[day] ** 2 + beta * variance
    return returns, variances


def filtered_variances(parameters: Array, returns: Array) -> Array:
    """The variance of each day's return, given the days before it."""
    omega, alpha, beta = parameters
    variances = np.empty(len(returns))
    variances[0] = np.var(returns)
    for day in range(1, len(returns)):
        variances[day] = omega + alpha * returns[day - 1] ** 2 + beta * variances[day - 1]
    return variances


def negative_log_likelihood(parameters: Array, returns: Array) -> Array:
    variances = filtered_variances(parameters, returns)
    return 0.5 * np.sum(np.log(2 * np.pi * variances) + returns**2 / variances)


def fit(returns: Array) -> tuple[Array, Array]:
    """The estimates, and their standard errors."""
    objective = ad.value_and_grad(negative_log_likelihood, backend=Cached(native=True))
    bounds = [(1e-6, None), (0, 1), (0, 0.999)]
    best = optimize.minimize(objective, [0.2, 0.2, 0.6], (returns,), jac=True, bounds=bounds)
    if not best.success:
        raise RuntimeError(best.message)
    # Machine code is not differentiated again, so second derivatives use the general tier.
    information = ad.hessian(negative_log_likelihood, backend=Cached(native=False))(best.x, returns)
    return best.x, np.sqrt(np.diag(np.linalg.inv(information)))


def plot(returns: Array, true_variances: Array, fitted_variances: Array, path: str) -> None:
    figure, axes = plt.subplots(figsize=(9, 3.5), layout="constrained")
    axes.plot(np.abs(returns), ".", color="0.75", markersize=2, label="size of the return")
    axes.plot(np.sqrt(true_variances), color="black", linewidth=1.5, label="true volatility")
    axes.plot(np.sqrt(fitted_variances), color="tab:orange", linewidth=0.8, label="fitted")
    axes.set(xlabel="day", ylabel="per cent", xlim=(0, len(returns)), ylim=(0, None))
    axes.legend(loc="upper right", ncols=3)
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--days", type=int, default=4000, help="how many returns to simulate")
    parser.add_argument("--plot", default="garch.png", help="where to save the plot")
    options = parser.parse_args()

    returns, variances = simulate(TRUTH, options.days, np.random.default_rng(0))
    estimates, errors = fit(returns)
    for name, truth, estimate, error in zip(NAMES, TRUTH, estimates, errors, strict=True):
        print(f"{name:5}  true {truth:.4f}  estimate {estimate:.4f}  standard error {error:.4f}")
    plot(returns, variances, filtered_variances(estimates, returns), options.plot)


if __name__ == "__main__":
    main()
