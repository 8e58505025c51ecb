import numpy as np
import pytest

from ...tables import assert_fails_as_numpy_does, cases, check, mistakes

MODES = "constant edge wrap reflect symmetric mean median maximum minimum linear_ramp"


@pytest.mark.parametrize("widths", [1, ((0, 2), (9, 5)), 0], ids=str)
@pytest.mark.parametrize("mode", MODES.split())
def test_every_mode(mode, widths):
    check(lambda m: np.pad(m, widths, mode), np.float32)


def mirror_ends(vector, widths, axis, options):
    vector[0] = vector[-2] * options["scale"]


@cases(
    lambda m, s: np.pad(m, (1, 2), constant_values=s),
    lambda m, s, k: np.pad(m, 1, constant_values=((s, 1.0), (2.0, k))),
    lambda m, s: np.pad(m, 2, "linear_ramp", end_values=(s, 3.0)),
    lambda m: np.pad(m, 2, "mean", stat_length=((1, 2), (3, 9))),
    lambda m: np.pad(m, ((1, 7), (9, 4)), "reflect", reflect_type="odd"),
    lambda m: np.pad(m, ((1, 7), (9, 4)), "symmetric", reflect_type="odd"),
    lambda column: np.pad(column, 2, "reflect", reflect_type="odd"),
    lambda m: np.pad(m, 1, "empty")[1:-1, 1:-1],
    lambda m: np.pad(m, 1, mirror_ends, scale=3),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@mistakes(
    lambda m: np.pad(m, -1),
    lambda m: np.pad(m, 1.5),
    lambda m: np.pad(m[:0], 1, "wrap"),
    lambda m: np.pad(m, 1, "mirror"),
    lambda m: np.pad(m, 1, "edge", constant_values=1),
    lambda m: np.pad(m, 1, stat_length=1),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
