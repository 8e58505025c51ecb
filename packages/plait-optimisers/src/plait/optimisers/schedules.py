"""Learning rates that change with the step number, which counts from 0.

Any function of the step number is a schedule, and any optimiser takes one as its ``lr``.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

__all__ = ["Cosine", "Exponential", "OneCycle", "Step", "Warmup"]


@dataclass(frozen=True)
class Warmup:
    """Rise in a straight line to ``lr`` over ``steps`` steps. A schedule starts after that.

    >>> [Warmup(1.0, 4)(step) for step in range(5)]
    [0.25, 0.5, 0.75, 1.0, 1.0]
    """

    lr: float | Callable[[int], float]
    steps: int

    def __post_init__(self) -> None:
        _require(self, "steps", self.steps >= 0, "at least 0")

    def __call__(self, step: int) -> float:
        lr = self.lr(max(step - self.steps, 0)) if callable(self.lr) else self.lr
        return lr * (step + 1) / self.steps if step < self.steps else lr


@dataclass(frozen=True)
class Cosine:
    """Fall from ``lr`` to ``final`` along half a cosine, over ``steps`` steps, and stay there.

    >>> [round(Cosine(1.0, 2)(step), 6) for step in range(4)]
    [1.0, 0.5, 0.0, 0.0]
    """

    lr: float
    steps: int
    final: float = 0.0

    def __post_init__(self) -> None:
        _require(self, "steps", self.steps > 0, "positive")

    def __call__(self, step: int) -> float:
        return _ease(self.lr, self.final, step, self.steps)


@dataclass(frozen=True)
class Step:
    """Multiply ``lr`` by ``factor`` after every ``every`` steps.

    >>> [Step(1.0, 2, 0.5)(step) for step in range(5)]
    [1.0, 1.0, 0.5, 0.5, 0.25]
    """

    lr: float
    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        _require(self, "every", self.every > 0, "positive")

    def __call__(self, step: int) -> float:
        return self.lr * self.factor ** (step // self.every)


@dataclass(frozen=True)
class Exponential:
    """Multiply ``lr`` by ``factor`` after each step.

    >>> [Exponential(1.0, 0.5)(step) for step in range(3)]
    [1.0, 0.5, 0.25]
    """

    lr: float
    factor: float

    def __call__(self, step: int) -> float:
        return self.lr * self.factor**step


@dataclass(frozen=True)
class OneCycle:
    """Rise to ``lr`` over the fraction ``rise`` of ``steps``, then fall, both along cosines.

    It begins at ``start * lr`` and ends at ``final * lr``, as PyTorch's ``OneCycleLR``.

    >>> [round(OneCycle(1.0, 10)(step), 2) for step in (0, 2, 9)]
    [0.04, 1.0, 0.0]
    """

    lr: float
    steps: int
    rise: float = 0.3
    start: float = 1 / 25
    final: float = 1 / 25e4

    def __post_init__(self) -> None:
        _require(self, "steps", self.steps > 0, "positive")
        _require(self, "rise", 0 <= self.rise <= 1, "a fraction of the steps, from 0 to 1")

    def __call__(self, step: int) -> float:
        peak = self.rise * self.steps - 1
        if step <= peak:
            return _ease(self.start * self.lr, self.lr, step, peak)
        return _ease(self.lr, self.final * self.lr, step - peak, self.steps - 1 - peak)


def _ease(start: float, stop: float, done: float, length: float) -> float:
    if done >= length:
        return stop
    return stop + (start - stop) * (1 + math.cos(math.pi * done / length)) / 2


def _require(schedule: object, name: str, holds: bool, wanted: str) -> None:
    if not holds:
        value = getattr(schedule, name)
        raise ValueError(f"{type(schedule).__name__} got {name}={value!r}. It must be {wanted}.")
