"""Adam and its variants, which all keep moving means of the gradient and of its size."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import zeros_like
from .._kernels import take_adam_step
from .._rule import Array, Arrays, Fused, Memory, Rate, Rule, choose, is_recording


@dataclass(frozen=True)
class Moments(Rule):
    """The settings and the arithmetic that the family shares."""

    lr: Rate = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    def init(self, x: Array) -> Memory:
        return zeros_like(x), zeros_like(x)

    def _moments(self, memory: Memory, dx: Array) -> tuple[Array, Array]:
        beta1, beta2 = self.betas
        return beta1 * memory[0] + (1 - beta1) * dx, beta2 * memory[1] + (1 - beta2) * dx * dx

    def _scale(self, square: Array, t: int) -> Array:
        return np.sqrt(_unbiased(square, self.betas[1], t)) + self.eps

    def _direction(self, mean: Array, square: Array, t: int) -> Array:
        return _unbiased(mean, self.betas[0], t) / self._scale(square, t)


def _unbiased(moment: Array, beta: float, t: Array) -> Array:
    """In a queued step ``t`` is an array of float64, which must not promote the moment."""
    share = 1 - beta**t
    return moment / (share.astype(moment.dtype) if hasattr(t, "dtype") else share)


@dataclass(frozen=True)
class Adam(Moments, Fused):
    """Descent along the moving mean of the gradient, divided by its moving root mean square.

    >>> from plait.optimisers import setup, update
    >>> round(update(setup(Adam(0.5), 3.0), 3.0, 100.0)[1], 6)
    2.5
    """

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        mean, square = self._moments(memory, dx)
        return (mean, square), self.lr * self._direction(mean, square, t)

    def _descend(
        self, memories: list[Memory], xs: Arrays, dxs: Arrays, t: int, allowed: Array = None
    ) -> None:
        means, squares = [pair[0] for pair in memories], [pair[1] for pair in memories]
        take_adam_step(allowed, xs, dxs, means, squares, self.lr, *self.betas, self.eps, 0.0, t)


@dataclass(frozen=True)
class AdamW(Moments, Fused):
    """`Adam` that also shrinks each parameter by the fraction ``lr * weight_decay``.

    >>> AdamW()
    AdamW(lr=0.001, betas=(0.9, 0.999), eps=1e-08, weight_decay=0.01)
    """

    weight_decay: float = 0.01

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        mean, square = self._moments(memory, dx)
        return (mean, square), self.lr * (self._direction(mean, square, t) + self.weight_decay * x)

    def _descend(
        self, memories: list[Memory], xs: Arrays, dxs: Arrays, t: int, allowed: Array = None
    ) -> None:
        means, squares = [pair[0] for pair in memories], [pair[1] for pair in memories]
        take_adam_step(
            allowed, xs, dxs, means, squares, self.lr, *self.betas, self.eps, self.weight_decay, t
        )


@dataclass(frozen=True)
class AMSGrad(Moments):
    """`Adam` that divides by the greatest mean square so far, as PyTorch's ``amsgrad=True``.

    >>> AMSGrad()
    AMSGrad(lr=0.001, betas=(0.9, 0.999), eps=1e-08)
    """

    def init(self, x: Array) -> Memory:
        return zeros_like(x), zeros_like(x), zeros_like(x)

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        mean, square = self._moments(memory, dx)
        greatest = np.maximum(memory[2], square)
        return (mean, square, greatest), self.lr * self._direction(mean, greatest, t)


@dataclass(frozen=True)
class AdaMax(Moments):
    """`Adam` that divides by a decaying maximum of the gradient's size.

    >>> AdaMax()
    AdaMax(lr=0.002, betas=(0.9, 0.999), eps=1e-08)
    """

    lr: Rate = 2e-3

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        (mean, size), (beta1, beta2) = memory, self.betas
        mean = beta1 * mean + (1 - beta1) * dx
        size = np.maximum(beta2 * size, np.abs(dx) + self.eps)
        return (mean, size), self.lr / (1 - beta1**t) * mean / size


@dataclass(frozen=True)
class NAdam(Moments):
    """`Adam` with Nesterov's momentum, which warms up at the pace ``momentum_decay``.

    >>> NAdam()
    NAdam(lr=0.002, betas=(0.9, 0.999), eps=1e-08, momentum_decay=0.004)
    """

    lr: Rate = 2e-3
    momentum_decay: float = 4e-3

    def init(self, x: Array) -> Memory:
        return zeros_like(x), zeros_like(x), 1.0

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        mean, square = self._moments(memory, dx)
        now, ahead = self._momentum(t), self._momentum(t + 1)
        product = memory[2] * now
        blend = (1 - now) / (1 - product) * dx + ahead / (1 - product * ahead) * mean
        return (mean, square, product), self.lr * blend / self._scale(square, t)

    def _momentum(self, t: int) -> Array:
        return self.betas[0] * (1 - 0.5 * 0.96 ** (t * self.momentum_decay))


@dataclass(frozen=True)
class RAdam(Moments):
    """Rectified `Adam`, which damps the early steps, while the mean square is still noisy.

    >>> RAdam()
    RAdam(lr=0.001, betas=(0.9, 0.999), eps=1e-08)
    """

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        mean, square = self._moments(memory, dx)
        beta1, beta2 = self.betas
        change = self.lr / (1 - beta1**t) * mean
        limit = 2 / (1 - beta2) - 1
        length = limit - 2 * t * beta2**t / (1 - beta2**t)
        is_queued = hasattr(t, "dtype")
        if is_queued or length > 5:
            trust = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
            # On a Python float, NumPy's root would promote.
            root: Any = np.sqrt if is_queued or is_recording(trust) else math.sqrt
            trusted = change * root(trust * (1 - beta2**t)) / (np.sqrt(square) + self.eps)
            change = choose(length > 5, trusted, change)
        return (mean, square), change


@dataclass(frozen=True)
class OAdam(Moments):
    """Optimistic `Adam`, for adversarial training: take this step twice, and undo the last.

    >>> OAdam()
    OAdam(lr=0.001, betas=(0.5, 0.9), eps=1e-08)
    """

    betas: tuple[float, float] = (0.5, 0.9)

    def init(self, x: Array) -> Memory:
        return zeros_like(x), zeros_like(x), zeros_like(x)

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        mean, square = self._moments(memory, dx)
        change = self.lr * self._direction(mean, square, t)
        return (mean, square, change), 2 * change - memory[2]


@dataclass(frozen=True)
class AdaBelief(Moments):
    """`Adam` that divides by how far gradients stray from their mean.

    >>> AdaBelief()
    AdaBelief(lr=0.001, betas=(0.9, 0.999), eps=1e-16)
    """

    eps: float = 1e-16

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        (mean, spread), (beta1, beta2) = memory, self.betas
        mean = beta1 * mean + (1 - beta1) * dx
        spread = beta2 * spread + (1 - beta2) * (dx - mean) ** 2 + self.eps
        return (mean, spread), self.lr * self._direction(mean, spread, t)
