"""Fit the model of influenza, and print its rates with their standard errors."""

import time

import numpy as np
from scipy.optimize import minimize

from plait import ad

from .influenza import GUESS, IN_BED, misfit


def fit_influenza() -> None:
    print("Fitting an epidemic through SciPy's solve_ivp (tools/demo/influenza.py)", flush=True)
    start = time.perf_counter()
    fit = minimize(ad.value_and_grad(misfit), GUESS, args=(IN_BED,), jac=True, method="L-BFGS-B")
    variance = fit.fun / (len(IN_BED) - len(fit.x))
    covariance = 2 * variance * np.linalg.inv(ad.hessian(misfit)(fit.x, IN_BED))
    errors = np.sqrt(np.diag(covariance))
    for name, rate, error in zip(("Contact", "Recovery"), fit.x, errors, strict=True):
        print(f"{name} rate: {rate:.3f} a day, standard error {error:.3f}")
    seconds = time.perf_counter() - start
    print(f"{fit.njev} gradients and a Hessian took {seconds:.1f} s, compiling included.\n")
