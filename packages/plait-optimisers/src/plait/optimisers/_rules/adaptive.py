"""Rules that scale each element of the gradient by its own history."""

from dataclasses import dataclass

import numpy as np

from .._arrays import zeros_like
from .._rule import Array, Memory, Rate, Rule


@dataclass(frozen=True)
class AdaGrad(Rule):
    """Divide by the root of the sum of all squared gradients so far.

    >>> AdaGrad()
    AdaGrad(lr=0.01, eps=1e-10)
    """

    lr: Rate = 0.01
    eps: float = 1e-10

    def init(self, x: Array) -> Memory:
        return (zeros_like(x),)

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        total = memory[0] + dx * dx
        return (total,), self.lr * dx / (np.sqrt(total) + self.eps)


@dataclass(frozen=True)
class RMSProp(Rule):
    """Divide by the root of a moving mean of squared gradients, whose decay is ``rho``.

    ``centred`` divides by the moving standard deviation instead.

    >>> RMSProp()
    RMSProp(lr=0.01, rho=0.99, eps=1e-08, momentum=0.0, centred=False)
    """

    lr: Rate = 0.01
    rho: float = 0.99
    eps: float = 1e-8
    momentum: float = 0.0
    centred: bool = False

    def init(self, x: Array) -> Memory:
        return zeros_like(x), zeros_like(x), zeros_like(x)

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        mean, square, velocity = memory
        square = variance = self.rho * square + (1 - self.rho) * dx * dx
        if self.centred:
            mean = self.rho * mean + (1 - self.rho) * dx
            variance = np.maximum(square - mean * mean, 0)
        velocity = self.momentum * velocity + dx / (np.sqrt(variance) + self.eps)
        return (mean, square, velocity), self.lr * velocity


@dataclass(frozen=True)
class AdaDelta(Rule):
    """Scale by the ratio of the sizes of recent changes and recent gradients.

    >>> AdaDelta()
    AdaDelta(lr=1.0, rho=0.9, eps=1e-06)
    """

    lr: Rate = 1.0
    rho: float = 0.9
    eps: float = 1e-6

    def init(self, x: Array) -> Memory:
        return zeros_like(x), zeros_like(x)

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        square, square_change = memory
        square = self.rho * square + (1 - self.rho) * dx * dx
        change = dx * np.sqrt(square_change + self.eps) / np.sqrt(square + self.eps)
        square_change = self.rho * square_change + (1 - self.rho) * change * change
        return (square, square_change), self.lr * change
