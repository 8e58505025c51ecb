"""Seeds that a device reads from its own memory, so that a launch is the same at every step."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from ._placement import array_device, to

_SEEDS_AHEAD = 4096
_LIMIT = 2**63


class _Supply:
    """The seeds that a generator will give next, if nothing else draws from it meanwhile."""

    def __init__(self, first: int, rng: "np.random.Generator", device: str) -> None:
        self._seeds = np.append(first, copy.deepcopy(rng).integers(_LIMIT, size=_SEEDS_AHEAD))
        self._used = 0
        self._there, self._used_there = to((self._seeds, np.zeros((), np.intp)), device)

    def begins_with(self, seed: int) -> bool:
        return self._used < len(self._seeds) and self._seeds[self._used] == seed

    def take(self) -> Any:
        seed = self._there.take(self._used_there)
        self._used_there += 1
        self._used += 1
        return seed


class Seeds:
    """Copies the coming seeds of some generators to a device, thousands at a time.

    Each generator is still advanced once for each seed, so its state is all that need be saved.

    >>> rng = np.random.default_rng(0)
    >>> with Seeds([rng]).supplying():
    ...     print(next_seed(rng, np.ones(1)) == np.random.default_rng(0).integers(2**63))
    True
    """

    def __init__(self, generators: Iterable[Any]) -> None:
        self._generators = {id(rng): rng for rng in generators}
        self._supplies: dict[tuple[int, str], _Supply] = {}

    @contextmanager
    def supplying(self) -> Iterator[None]:
        """Serve `next_seed` inside the block."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def _there(self, seed: int, rng: "np.random.Generator", device: str) -> Any:
        key = id(rng), device
        if key not in self._supplies or not self._supplies[key].begins_with(seed):
            self._supplies[key] = _Supply(seed, rng, device)
        return self._supplies[key].take()


_current: ContextVar[Seeds | None] = ContextVar("seeds", default=None)


def next_seed(rng: "np.random.Generator", like: Any) -> Any:
    """Draw a seed for a kernel: an int, or where `Seeds` supplies it, an int64 beside ``like``.

    >>> type(next_seed(np.random.default_rng(0), np.ones(1)))
    <class 'int'>
    """
    seed, seeds = int(rng.integers(_LIMIT)), _current.get()
    if seeds is None or id(rng) not in seeds._generators:
        return seed
    return seeds._there(seed, rng, array_device(like))
