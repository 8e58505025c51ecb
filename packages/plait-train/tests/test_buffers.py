"""Packing gradients for averaging. Real ranks are in tests-integration/distributed."""

import numpy as np
from numpy.testing import assert_array_equal

from plait.train._distributed import buffers


def test_many_leaves_travel_in_a_few_buffers_of_bounded_size(monkeypatch):
    monkeypatch.setattr(buffers, "BUFFER_BYTES", 400)
    leaves = [np.full((2, 5), at, [np.float32, np.float64][at % 2]) for at in range(20)]
    sizes = []
    results = buffers.reduce_in_buffers(leaves, 0.5, lambda buffer: sizes.append(buffer.nbytes))
    assert sizes == [400, 400, 400]
    for at, result in enumerate(results):
        assert_array_equal(result, np.full((2, 5), at / 2, leaves[at].dtype), strict=True)
        assert_array_equal(leaves[at], at)


def test_an_array_larger_than_a_buffer_is_split(monkeypatch):
    def add(buffer):
        sizes.append(buffer.nbytes)
        buffer *= 3

    monkeypatch.setattr(buffers, "BUFFER_BYTES", 400)
    large, sizes = np.arange(240, dtype=np.float16).reshape(12, 20).T, []
    (result,) = buffers.reduce_in_buffers([large], 1.0, add)
    assert sizes == [400, 400, 160]
    assert_array_equal(result, 3 * large, strict=True)


def test_a_rank_with_no_samples_adds_zeros():
    assert buffers.reduce_in_buffers([np.nan], 0.0, lambda buffer: None) == [0.0]
