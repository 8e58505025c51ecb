"""Fit an SEIR epidemic with a lockdown to daily counts, with standard errors.

The model is ordinary SciPy. plait gives its gradient to the optimiser, and its Hessian for the
errors. The counts are simulated, so that the estimates can be compared with the truth.
"""

import argparse
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

from plait import ad

Array = Any

POPULATION, LOCKDOWN, DAYS = 1e6, 30, 80
INCUBATION, RECOVERY = 1 / 4, 1 / 6  # Rates for a day, known from other studies.
NAMES = ("contact rate before", "contact rate after", "first exposed")
TRUTH = np.array([0.55, 0.11, 40.0])


def daily_cases(logs: Array) -> Array:
    """The expected new cases on each day, from the logarithms of the parameters."""
    before, after, first = np.exp(logs)

    def rates(t: float, y: Array) -> list[Array]:
        susceptible, exposed, infectious = y
        infections = (before if t < LOCKDOWN else after) * susceptible * infectious / POPULATION
        onsets = INCUBATION * exposed
        return [-infections, infections - onsets, onsets - RECOVERY * infectious]

    start, days = [POPULATION - first, first, 0.0], np.arange(1, DAYS + 1)
    return INCUBATION * solve_ivp(rates, (0, DAYS), start, t_eval=days, rtol=1e-6).y[1]


def misfit(logs: Array, counts: Array) -> Array:
    """The negative log-likelihood of Poisson counts, above that of a perfect fit."""
    expected = daily_cases(logs)
    return np.sum(expected - counts - counts * np.log(expected / np.maximum(counts, 1)))


def fit(counts: Array) -> tuple[Array, Array]:
    """Give the logarithms of the parameters, and their covariance."""
    objective = ad.value_and_grad(misfit)
    best = minimize(objective, np.log([0.4, 0.2, 20]), (counts,), "L-BFGS-B", jac=True, tol=1e-6)
    return best.x, np.linalg.inv(ad.hessian(misfit)(best.x, counts))


def plot(counts: Array, logs: Array, covariance: Array, path: str) -> None:
    draws = np.random.default_rng(0).multivariate_normal(logs, covariance, 100)
    low, high = np.quantile([daily_cases(draw) for draw in draws], [0.025, 0.975], axis=0)
    days = np.arange(1, DAYS + 1)
    figure, axes = plt.subplots(figsize=(8, 3.5), layout="constrained")
    axes.plot(days, counts, ".", color="0.4", label="counts")
    axes.plot(days, daily_cases(logs), color="tab:orange", linewidth=1, label="fitted")
    axes.fill_between(days, low, high, color="tab:orange", alpha=0.3, label="95% band")
    axes.axvline(LOCKDOWN, color="black", linestyle=":", label="lockdown")
    axes.set(xlabel="day", ylabel="new cases", xlim=(0, DAYS), ylim=(0, None))
    axes.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--plot", default="seir.png", help="where to save the plot")
    options = parser.parse_args()

    counts = np.random.default_rng(1).poisson(daily_cases(np.log(TRUTH)))
    logs, covariance = fit(counts)
    errors = np.exp(logs) * np.sqrt(np.diag(covariance))
    for name, truth, estimate, error in zip(NAMES, TRUTH, np.exp(logs), errors, strict=True):
        print(f"{name:20} true {truth:8.5f}  estimate {estimate:8.5f}  standard error {error:.5f}")
    plot(counts, logs, covariance, options.plot)


if __name__ == "__main__":
    main()
