"""Rules that go after an optimiser in a chain, to keep a second copy of the weights."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import functors
from plait.devices.extend import convert, is_half

from .._arrays import as_leaf, bare, narrow
from .._binding import Binding
from .._rule import Array, Memory, Rule, choose
from .._state import State


@dataclass(frozen=True)
class MasterWeights(Rule):
    """Keep float16 and bfloat16 parameters in float32 too, so that very small changes add up.

    >>> from plait.optimisers import Descent, chain, setup, step
    >>> x = np.ones(1, np.float16)
    >>> state = setup(chain(Descent(1e-4), MasterWeights()), x)
    >>> for _ in range(100):
    ...     step(state, x, np.ones_like(x))
    >>> x
    array([0.99], dtype=float16)
    """

    comes_last = True
    _widens = False

    def init(self, x: Array) -> Memory:
        return (x.astype(np.float32),) if is_half(x.dtype) else ()

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        if not is_half(x.dtype):
            return memory, dx
        wide = x.astype(np.float32)
        master = _agreeing(memory[0] if memory else wide, x, wide) - dx
        return (master,), wide - master.astype(x.dtype)

    def _master(self, memory: Memory, x: Array, wide: Array) -> Array:
        """Give the array that a kernel may step in place of ``x``."""
        if not memory:
            return wide
        # NumPy is slow to compare 16-bit floats, and nearly always they have the same bits.
        is_same = (convert(memory[0], x.dtype).view(np.uint16) == x.view(np.uint16)).all()
        return memory[0] if is_same else _agreeing(memory[0], x, wide)


def _agreeing(master: Array, x: Array, wide: Array) -> Array:
    """Weights that were written from outside, as by loading, replace their masters."""
    return np.where(master.astype(x.dtype) == x, master, wide)


@dataclass(frozen=True)
class MovingAverage(Rule):
    """Keep an exponential moving average of the weights, which `averaged` puts in a model.

    It starts as the weights after the first step.

    >>> MovingAverage()
    MovingAverage(decay=0.999)
    """

    comes_last = True

    decay: float = 0.999

    def init(self, x: Array) -> Memory:
        return (np.copy(x),)

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array]:
        weights = x - dx
        average = self.decay * memory[0] + (1 - self.decay) * weights
        return (choose(t > 1, average, weights),), dx


def averaged(state: State, model: Any) -> Any:
    """Copy a model, with the weights that a `MovingAverage` in its optimiser has kept.

    The copy has its own running statistics and random generators, as they are now in the model.

    >>> from plait.optimisers import Descent, chain, setup, update
    >>> state, x = setup(chain(Descent(1.0), MovingAverage(0.5)), 4.0), 4.0
    >>> for _ in range(2):
    ...     state, x = update(state, x, 1.0)
    >>> x, averaged(state, x)
    (2.0, 2.5)
    """
    slots = [slot for _, _, slot in state._slots() if isinstance(slot.rule, MovingAverage)]
    if not slots:
        raise ValueError(
            "This optimiser keeps no average. Set it up with chain(optimiser, MovingAverage())."
        )
    binding = Binding(state, model)
    means = {slot.index: slot.memory[0] for slot in slots if slot.count}
    flat = binding.flat
    parameters = [
        as_leaf(leaf, (narrow(means[index], x) if index in means else x).astype(x.dtype))
        for index, (leaf, x) in enumerate(zip(flat.parameters, binding.xs, strict=True))
    ]
    new = dict(zip(flat.trainable, parameters, strict=True))
    copies: dict[int, Any] = {}  # Layers that share a generator share its copy.
    return flat.rebuild(
        [new[at] if at in new else _own(leaf, copies) for at, leaf in enumerate(flat.leaves)]
    )


def _own(leaf: Any, copies: dict[int, Any]) -> Any:
    """Copy a leaf if calling the model may change it."""
    if functors.is_array(leaf):
        return as_leaf(leaf, bare(leaf).copy())
    is_random = isinstance(leaf, np.random.Generator | np.random.RandomState)
    return copy.deepcopy(leaf, copies) if is_random else leaf
