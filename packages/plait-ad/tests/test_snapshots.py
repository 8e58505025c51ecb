"""Copies of constants."""

import numpy as np
import pytest

from plait.ad.engine import Snapshots


@pytest.mark.parametrize("size", [3, 3000])
def test_a_later_write_does_not_reach_a_snapshot(size):
    x, snapshots = np.zeros(size), Snapshots()
    before = snapshots.of({"index": (slice(2), x)})["index"][1]
    x[-1] = 1
    assert (before[-1], snapshots.of(x)[-1]) == (0, 1)


def test_a_large_array_is_held_once_while_its_bits_are_unchanged():
    x, snapshots = np.zeros(3000), Snapshots()
    x[5] = np.nan
    first = snapshots.of(x)
    assert snapshots.of(x) is first
    x[7] = -0.0
    assert snapshots.of(x) is not first


def test_views_of_one_array_keep_their_own_contents():
    x, snapshots = np.arange(6000.0).reshape(2, 3000), Snapshots()
    np.testing.assert_array_equal([snapshots.of(row) for row in x], x)
