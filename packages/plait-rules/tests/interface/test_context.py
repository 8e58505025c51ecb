"""What is true inside a gradient call, and the replaying of side effects."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from plait.rules import GradientError, once, within_gradient
from plait.rules.context import Journal, differentiating


def test_within_gradient_belongs_to_one_thread_and_ends_with_an_exception():
    with pytest.raises(KeyError), differentiating(), ThreadPoolExecutor(1) as pool:
        with differentiating():
            pass
        assert within_gradient()
        assert not pool.submit(within_gradient).result()
        raise KeyError
    assert not within_gradient()


def test_a_journal_replays_results_without_running_their_effects():
    draw, journal = itertools.count().__next__, Journal()
    with journal.recording():
        first = [once(draw), once(lambda: once(draw))]
    for _ in range(2):
        with journal.replaying():
            assert [once(draw), once(draw)] == first
    assert once(draw) == 2


def test_a_journal_made_during_a_replay_gets_the_replayed_results():
    draw, outer, inner = itertools.count().__next__, Journal(), Journal()
    with outer.recording():
        once(draw)
    with outer.replaying(), inner.recording():
        once(draw)
    with inner.replaying():
        assert once(draw) == 0


def test_an_effect_that_was_not_recorded_is_an_error():
    with pytest.raises(GradientError, match="more often"), Journal().replaying():
        once(int)
