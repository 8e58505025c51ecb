"""Rules that go before an optimiser in a chain, to change or hold back the gradient."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from plait import devices

from .._arrays import zeros_like
from .._rule import Array, Gate, Memory, Rule

_TINY = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class WeightDecay(Rule):
    """Add ``strength * x``, the gradient of the L2 penalty ``strength / 2 * sum(x**2)``.

    >>> from plait.optimisers import Descent, chain, setup, update
    >>> update(setup(chain(WeightDecay(0.5), Descent(1.0)), 4.0), 4.0, 0.0)[1]
    2.0
    """

    strength: float = 5e-4

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        return memory, dx + self.strength * x


@dataclass(frozen=True)
class SignDecay(Rule):
    """Add ``strength * sign(x)``, the gradient of the L1 penalty ``strength * sum(abs(x))``.

    >>> from plait.optimisers import Descent, chain, setup, update
    >>> update(setup(chain(SignDecay(0.5), Descent(1.0)), 4.0), 4.0, 0.0)[1]
    3.5
    """

    strength: float = 1e-3

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        return memory, dx + self.strength * np.sign(x)


@dataclass(frozen=True)
class ClipValue(Rule):
    """Keep each element of the gradient between ``-limit`` and ``limit``.

    >>> from plait.optimisers import Descent, chain, setup, update
    >>> update(setup(chain(ClipValue(1.0), Descent(1.0)), 4.0), 4.0, 100.0)[1]
    3.0
    """

    _takes_rows = True

    limit: float

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        return memory, np.clip(dx, -self.limit, self.limit)


@dataclass(frozen=True)
class ClipNorm(Rule):
    """Scale the gradient down so that its norm, over all parameters, is at most ``max_norm``.

    >>> from plait.optimisers import Descent, chain, setup, update
    >>> state = setup(chain(ClipNorm(5.0), Descent(1.0)), [0.0, 0.0])
    >>> update(state, [0.0, 0.0], [6.0, 8.0])[1]
    [-3.0, -4.0]
    """

    _takes_rows = True

    max_norm: float

    def given(self, dxs: Sequence[Array]) -> Rule:
        limit = max(self.max_norm, _TINY)
        with np.errstate(over="ignore"):
            norm = _norm(dx.astype(np.float64) for dx in dxs)
        if isinstance(norm, np.float64) and norm * _TINY < limit:
            return _Scale(limit / np.maximum(norm, limit))
        # The norm overflowed, or one factor would underflow. Asking a device would make it wait.
        dxs = [dx.astype(np.float64) for dx in dxs if dx.size]
        peaks = [np.maximum(np.max(np.abs(dx)), _TINY) for dx in dxs]
        unit = functools.reduce(np.maximum, peaks, np.float64(_TINY))
        norm = _norm(
            _norm([dx / peak]) * (peak / unit) for dx, peak in zip(dxs, peaks, strict=True)
        )
        root = np.minimum(limit**0.5 / np.sqrt(unit) / np.sqrt(np.maximum(norm, _TINY)), 1.0)
        return _Scale(root, root)

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        return self.given([dx]).apply(memory, x, dx, t)


def _norm(arrays: Iterable[Array]) -> Array:
    return np.sqrt(sum(np.sum(np.square(array)) for array in arrays))


class _Scale(Rule):
    def __init__(self, *factors: Array) -> None:
        self.factors = factors

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        for factor in self.factors:
            factor = factor.astype(dx.dtype)
            if isinstance(dx, np.ndarray | np.generic) and devices.device_of(factor) != "cpu":
                factor = devices.cpu(factor)  # A parameter that is a number stays on the host.
            dx = dx * factor
        return memory, dx


@dataclass(frozen=True)
class Accumulate(Gate):
    """Average ``steps`` gradients, and run the rest of the chain once, on their mean.

    >>> from plait.optimisers import Descent, chain, setup, update
    >>> state, x = update(setup(chain(Accumulate(2), Descent(1.0)), 4.0), 4.0, 1.0)
    >>> x, update(state, x, 3.0)[1]
    (4.0, 2.0)
    """

    steps: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.steps, int) or self.steps < 1:
            raise ValueError(f"Accumulate got steps={self.steps!r}. It must be a positive integer.")

    def init(self, x: Array) -> Memory:
        return zeros_like(x), 0

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array | None]:
        total, count = memory[0] + dx, memory[1] + 1
        if hasattr(count, "dtype"):  # The step is queued.
            is_due = count >= self.steps
            memory = np.where(is_due, 0, total), np.where(is_due, 0, count)
            return memory, total / count.astype(total.dtype)
        if count < self.steps:
            return (total, count), None
        return self.init(x), total / count

    def _opens(self, memory: Memory, dxs: Sequence[Array]) -> Array:
        return memory[1] + 1 >= self.steps


@dataclass(frozen=True)
class SkipNonFinite(Gate):
    """Drop the whole step if any gradient holds an infinity or a NaN. Nothing after it runs.

    >>> from plait.optimisers import Descent, chain, setup, update
    >>> state = setup(chain(SkipNonFinite(), Descent(1.0)), [4.0, 4.0])
    >>> update(state, [4.0, 4.0], [1.0, np.inf])[1]
    [4.0, 4.0]
    """

    _takes_rows = True

    def given(self, dxs: Sequence[Array]) -> Rule:
        return self if self._opens((), dxs) else _Drop()

    def _opens(self, memory: Memory, dxs: Sequence[Array]) -> Array:
        return sum(np.any(~np.isfinite(dx)) for dx in dxs) == 0

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        return memory, dx


class _Drop(Rule):
    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, None]:
        return memory, None
