import tracemalloc
from unittest import mock

import numpy as np

from plait import cpu, nn
from plait.cpu._runtime import _plans
from plait.jit import _team

BUDGET = 1 << 20


def bytes_held():
    """Count all but the workers' scratch space, which they make whenever they first wake."""
    snapshot = tracemalloc.take_snapshot()
    others = tracemalloc.Filter(inclusive=False, filename_pattern=_team.__file__)
    return sum(trace.size for trace in snapshot.filter_traces([others]).traces)


def test_shapes_that_never_repeat_hold_little_memory_and_none_once_it_is_released():
    model = nn.Chain(nn.Conv((3,), 1, 1, padding=1, rng=0), nn.MaxPool((2,)), nn.Dense(1, 1, rng=0))
    signal = np.ones((1, 10_050, 1), np.float32)
    model(signal)
    cpu.release_memory()
    tracemalloc.start()
    try:
        with mock.patch.object(_plans, "_MOST_BYTES", BUDGET):
            for length in range(10_000, 10_050):  # Their tables come to twenty times the budget.
                model(signal[:, :length])
        held = bytes_held()
        cpu.release_memory()
        released = bytes_held()
    finally:
        tracemalloc.stop()
    assert held < 3 * BUDGET
    assert released < BUDGET / 2
