"""Gradient descent, and the rules that add momentum to it or keep only its sign."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import quietly, zeros_like
from .._kernels import take_momentum_step
from .._rule import Array, Arrays, Fused, Memory, Rate, Rule, choose


@dataclass(frozen=True)
class Descent(Fused):
    """Gradient descent: subtract ``lr`` times the gradient.

    >>> from plait.optimisers import setup, update
    >>> update(setup(Descent(0.5), 3.0), 3.0, 2.0)[1]
    2.0
    """

    lr: Rate = 0.1

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        return memory, self.lr * dx

    @quietly
    def _descend(
        self, memories: list[Memory], xs: Arrays, dxs: Arrays, t: int, allowed: Array = None
    ) -> None:
        lr: Any = self.lr
        for x, dx in zip(xs, dxs, strict=True):
            x -= lr * dx if allowed is None else np.where(allowed, lr.astype(dx.dtype) * dx, 0)


@dataclass(frozen=True)
class Momentum(Fused):
    """Descent along a decaying sum of gradients, as PyTorch's ``SGD(momentum=...)``.

    >>> Momentum(0.1)
    Momentum(lr=0.1, momentum=0.9)
    """

    lr: Rate = 0.01
    momentum: float = 0.9

    def init(self, x: Array) -> Memory:
        return (zeros_like(x),)

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        velocity = self.momentum * memory[0] + dx
        return (velocity,), self.lr * velocity

    def _descend(
        self, memories: list[Memory], xs: Arrays, dxs: Arrays, t: int, allowed: Array = None
    ) -> None:
        velocities = [memory[0] for memory in memories]
        take_momentum_step(allowed, xs, dxs, velocities, self.lr, self.momentum, False)


@dataclass(frozen=True)
class Nesterov(Momentum):
    """`Momentum` that looks one step ahead, as PyTorch's ``SGD(nesterov=True)``.

    >>> Nesterov(0.1)
    Nesterov(lr=0.1, momentum=0.9)
    """

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        velocity = self.momentum * memory[0] + dx
        return (velocity,), self.lr * (dx + self.momentum * velocity)

    def _descend(
        self, memories: list[Memory], xs: Arrays, dxs: Arrays, t: int, allowed: Array = None
    ) -> None:
        velocities = [memory[0] for memory in memories]
        take_momentum_step(allowed, xs, dxs, velocities, self.lr, self.momentum, True)


@dataclass(frozen=True)
class Lion(Rule):
    """Steps of one size, along the sign of a moving mean, with decoupled weight decay.

    >>> Lion()
    Lion(lr=0.0001, betas=(0.9, 0.99), weight_decay=0.0)
    """

    lr: Rate = 1e-4
    betas: tuple[float, float] = (0.9, 0.99)
    weight_decay: float = 0.0

    def init(self, x: Array) -> Memory:
        return (zeros_like(x),)

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        (mean,), (beta1, beta2) = memory, self.betas
        direction = np.sign(beta1 * mean + (1 - beta1) * dx)
        mean = beta2 * mean + (1 - beta2) * dx
        return (mean,), self.lr * (direction + self.weight_decay * x)


@dataclass(frozen=True)
class Rprop(Rule):
    """A step size for each element, which grows while its gradient keeps its sign.

    ``lr`` is the first size. ``etas`` shrink and grow it, between the two ``step_sizes``.

    >>> Rprop()
    Rprop(lr=0.01, etas=(0.5, 1.2), step_sizes=(1e-06, 50.0))
    """

    lr: Rate = 0.01
    etas: tuple[float, float] = (0.5, 1.2)
    step_sizes: tuple[float, float] = (1e-6, 50.0)

    def init(self, x: Array) -> Memory:
        return zeros_like(x), zeros_like(x)

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        (previous, size), (shrink, grow) = memory, self.etas
        if hasattr(t, "dtype") or t == 1:  # In a queued step, only the device knows.
            size = choose(t == 1, size + self.lr, size)
        agreement = np.sign(dx) * previous
        size = np.where(agreement < 0, shrink * size, np.where(agreement > 0, grow * size, size))
        size = np.clip(size, *self.step_sizes)
        direction = np.sign(dx) * (agreement >= 0)
        return (direction, size), direction * size
