"""The README's model: ordinary SciPy, with nothing of plait's in it.

The counts are those of an outbreak among 763 boys at an English boarding school in 1978, as the
R package outbreaks gives them.
"""

from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

Array = Any

IN_BED = np.array([3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4])
GUESS = np.array([1.5, 0.5])


def change(t: float, y: Array, contact: Array, recovery: Array) -> list[Array]:
    infections = contact * y[0] * y[1] / 763
    return [-infections, infections - recovery * y[1]]


def misfit(rates: Array, in_bed: Array) -> Array:
    days = np.arange(1, 15)
    solution = solve_ivp(change, (0, 14), [762, 1], t_eval=days, args=tuple(rates), rtol=1e-6)
    return np.sum((solution.y[1] - in_bed) ** 2)
