import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait import cpu
from plait.cpu._runtime import _buffers
from plait.cpu._runtime._buffers import empty

from .test_threads import train

SHAPE = (100, 300)


@pytest.fixture(autouse=True)
def arena():
    with mock.patch.object(_buffers, "_arena", _buffers._Arena()) as fresh:
        yield fresh


def test_the_memory_of_a_dead_array_is_used_again():
    address = empty(SHAPE).ctypes.data
    assert empty(SHAPE).ctypes.data == address


@pytest.mark.parametrize(
    "hold",
    [
        lambda x: x[3:5].T[1],
        lambda x: x.view(np.uint8),
        memoryview,
        np.from_dlpack,
        lambda x: np.broadcast_to(x, (2, *SHAPE)),
        pickle.PickleBuffer,
        lambda x: x.base,
        lambda x: x.base[3:5],
        lambda x: np.asarray(x.base),
    ],
)
def test_memory_is_not_reused_while_anything_refers_to_it(hold):
    x = empty(SHAPE)
    address, held = x.ctypes.data, hold(x)
    del x
    while_held = empty(SHAPE).ctypes.data
    assert while_held != address
    del held
    assert empty(SHAPE).ctypes.data == address


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(8_000, 70_000)), max_size=40))
def test_live_arrays_keep_their_contents_and_all_memory_comes_back(requests):
    with mock.patch.object(_buffers, "_SLAB", 1 << 18):
        live = {}
        for slot, size in requests:
            live[slot] = empty((size,))
            live[slot][:] = slot
            if slot == 0:
                cpu.release_memory()
            assert all((array == slot).all() for slot, array in live.items())
        live.clear()
        cpu.release_memory()
        assert _buffers._arena.slabs == []


def test_training_reaches_no_further_into_memory_as_it_goes_on(arena):
    with mock.patch.object(_buffers, "_IDLE_SECONDS", np.inf):  # A trim would reset the reach.
        train(steps=3)
        reach = [slab.reach for slab in arena.slabs]
        train(steps=100)
    assert [slab.reach for slab in arena.slabs] == reach


def test_memory_that_is_no_longer_needed_goes_back_unasked(arena):
    with mock.patch.multiple(_buffers, _SLAB=1 << 18, _IDLE_SECONDS=-1):
        kept = empty(SHAPE)
        empty((1_000_000,))
        for _ in range(2):
            empty(SHAPE)
    assert [slab.size for slab in arena.slabs] == [1 << 18]
    assert kept.shape == SHAPE


def test_a_call_in_the_middle_of_a_loan_neither_waits_nor_shares_its_memory(arena):
    inner = []

    def as_a_finaliser_might():
        cpu.release_memory()
        inner.append(empty(SHAPE))

    with mock.patch.object(arena, "collect", as_a_finaliser_might):
        outer = empty(SHAPE)
    assert not np.shares_memory(outer, *inner)


def test_an_interrupted_loan_leaves_the_arena_usable(arena):
    interrupted = mock.patch.object(arena, "collect", side_effect=KeyboardInterrupt)
    with interrupted, pytest.raises(KeyboardInterrupt):
        empty(SHAPE)
    assert isinstance(empty(SHAPE).base, memoryview)


def test_a_request_that_cannot_be_met_is_a_memory_error():
    with pytest.raises(MemoryError):
        empty((1 << 58,))
