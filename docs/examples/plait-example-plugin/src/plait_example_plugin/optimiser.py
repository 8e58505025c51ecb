"""An optimiser."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import optimisers


@dataclass(frozen=True)
class Signum(optimisers.Rule):
    """Steps of one size, along the sign of a moving mean of the gradient."""

    lr: float = 0.01
    beta: float = 0.5

    def init(self, x: Any) -> tuple[Any, ...]:
        return (np.zeros_like(x),)

    def apply(self, memory: tuple[Any, ...], x: Any, dx: Any, t: int) -> tuple[Any, Any]:
        mean = self.beta * memory[0] + (1 - self.beta) * dx
        return (mean,), self.lr * np.sign(mean)
