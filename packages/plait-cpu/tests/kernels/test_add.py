from hypothesis import given
from hypothesis import strategies as st

from plait.rules.engine import add

from ..twins import Arrays, arrays, channels, check, run


@given(arrays, st.sampled_from([1, 7, 1100]), channels)
def test_the_sum_matches_numpys(new, rows, width):
    check(add, new(new.batch(rows), width, nan=True), new(new.batch(rows), width))


def test_broadcasting_is_left_to_numpy():
    assert run(add, Arrays()(3, 4), Arrays()(4), fast=False).shape == (3, 4)
