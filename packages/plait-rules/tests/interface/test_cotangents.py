"""Summing the cotangents that reach a value."""

import numpy as np
import pytest

from plait.rules.engine import Scattered, Slot, Totals


def total_of(value, *parts):
    slot, totals = Slot(value), Totals()
    for part in parts:
        totals.add(slot, part)
    return totals.pop(slot)


def test_nothing_sums_to_none():
    assert total_of(np.ones(2), None, lambda: None) is None


def test_broadcast_axes_are_summed_and_the_dtype_restored():
    found = total_of(np.ones((2, 1), np.float32), np.full((4, 2, 3), 1 + 1j))
    np.testing.assert_array_equal(found, np.full((2, 1), 12, np.float32), strict=True)


def test_a_shape_that_broadcasting_does_not_explain_is_an_error():
    with pytest.raises(ValueError, match=r"\(3,\) does not fit"):
        total_of(np.ones(2), np.ones(3))


def test_the_parts_are_never_written_to():
    part = np.ones(3)
    found = total_of(part, part, Scattered(0, np.float64(5)), part, lambda: part)
    np.testing.assert_array_equal(found, [8, 3, 3])
    np.testing.assert_array_equal(part, 1)


def test_repeated_indices_accumulate():
    found = total_of(np.ones(3), Scattered([0, 0, 2], np.array([1.0, 2.0, 4.0])))
    np.testing.assert_array_equal(found, [3, 0, 4])


def test_undoing_a_write_gives_its_cotangent_to_the_last_writer():
    slot, totals = Slot(np.ones(3)), Totals()
    totals.add(slot, np.array([1.0, 2.0, 3.0]))
    np.testing.assert_array_equal(totals.take(slot, np.array([0, 0, 2])), [0, 1, 3])
    np.testing.assert_array_equal(totals.pop(slot), [0, 2, 0])
