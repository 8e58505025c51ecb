import numpy as np
import pytest

from plait import devices


class Answer:
    """A boolean on a device, which notes each time that it is read."""

    def __init__(self, value, reads):
        self.value, self.reads = value, reads

    def __and__(self, other):
        return Answer(self.value and other.value, self.reads)

    def __bool__(self):
        self.reads.append(self.value)
        return self.value


def test_a_check_outside_a_block_is_read_at_once():
    with pytest.raises(KeyError):
        devices.extend.require(Answer(False, []), KeyError)


def test_a_check_on_the_host_is_never_deferred():
    with devices.extend.deferred_checks(), pytest.raises(KeyError):
        devices.extend.require(np.False_, KeyError)


def test_the_outermost_block_reads_all_the_checks_together():
    reads = []
    with devices.extend.deferred_checks():
        devices.extend.require(Answer(True, reads), KeyError)
        with devices.extend.deferred_checks():
            devices.extend.require(Answer(True, reads), KeyError)
        assert not reads
    assert reads == [True]


def test_the_first_failure_is_raised_and_then_forgotten():
    with pytest.raises(KeyError), devices.extend.deferred_checks():
        for value, error in [(True, TypeError), (False, KeyError), (False, ValueError)]:
            devices.extend.require(Answer(value, []), error)
    with devices.extend.deferred_checks():
        assert devices.extend.checked_float(2.0) == 2.0


def test_a_value_that_is_nan_is_not_taken_for_a_failure():
    with devices.extend.deferred_checks():
        devices.extend.require(Answer(True, []), KeyError)
        assert np.isnan(devices.extend.checked_float(np.nan))
