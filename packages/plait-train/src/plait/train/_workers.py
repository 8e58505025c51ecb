"""Reading batches ahead in threads, without changing what they hold."""

import pickle
import random
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from plait.functors.origins import warn_user

from . import _torch
from ._generators import Generators, states_of

T = TypeVar("T")

_AHEAD = 2  # Batches for each worker.


def prefetched(
    read: Callable[[int], T], places: range, workers: int, shared: Generators
) -> Iterator[T]:
    """Yield what is read at each place, in order. An error is raised in its turn.

    Threads would race for a generator that the reads share. So the first read is made here, and if
    it draws from one of ``shared``, or from a global one, so are the rest.
    """
    if workers and places:
        before = _draws(shared)
        first, places = read(places[0]), places[1:]
        if _draws(shared) != before:
            workers = 0
            warn_user(
                "Reading a batch draws from a shared random generator, so workers would change the "
                "batches, and none is used. Draw in collate(samples, rng), from that rng."
            )
        yield first
    if not workers:
        yield from map(read, places)
        return
    pool = ThreadPoolExecutor(workers, "plait-loader")
    waiting: deque[Future[T]] = deque()
    try:
        for at in places:
            waiting.append(pool.submit(read, at))
            if len(waiting) > _AHEAD * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _draws(shared: Generators) -> Any:
    default = _torch.default_generator()
    return (
        states_of(shared),
        random.getstate(),
        pickle.dumps(np.random.get_state(legacy=False)),  # noqa: NPY002
        default and _torch.state_of(default),
    )
