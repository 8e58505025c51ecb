"""Long lists of tuples, lists and dicts of numbers are read as tables."""

import os

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, Declined, build_rrule

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, normal, settled


def springs():
    return [(at % 6, np.int64(at % 5), at / 50) for at in range(70)]


def energy(x, records):
    total = sum(stiffness * (x[i] - x[j]) ** 2 for i, j, stiffness in records)
    return total * records[-1][2] / len(records)


def test_the_records_are_read_at_each_call():
    records, compiled = springs(), ad.value_and_grad(energy, backend=Cached(native=True))
    assert_tiers_agree(energy, normal(6), records)
    for change in ((0, np.int64(3), 9.0), (1, np.int64(2), 7.0)):
        records.append(change)
        expected = ad.value_and_grad(energy, backend=GENERAL)(normal(6), records)
        assert_trees_close(compiled(normal(6), records), expected)


def test_dicts_are_read_but_not_changed():
    trials = [{"choice": at % 3, "reward": at / 9} for at in range(70)]

    def reads(x):
        return sum(np.sin(x[trial["choice"]] * trial["reward"]) for trial in trials)

    def writes(x):
        for trial in trials:
            trial["reward"] = 1.0
        return x[0]

    assert_tiers_agree(reads, normal(3))
    with pytest.raises(Declined, match="is changed that was not made in the function"):
        build_rrule(writes, normal(3), native=True)


def test_a_part_gives_the_gradient_of_what_the_records_hold(runs):
    def f(x):
        records = [(i, j, k * x[i] + 0 * os.getpid()) for i, j, k in springs()]
        total = 0.0
        for i, j, stiffness in records:
            total += np.sin(stiffness * (x[i] - x[j]))
        return total

    settled(f, runs)
