import tracemalloc

import numpy as np
import pytest

from ...checks import assert_gradient, gradient
from ...tables import MASK, PICKS, assert_fails_as_numpy_does, cases, check, mistakes


@cases(
    lambda t: (t[1], t[:, ::-2, None], t[..., 0], t[1, 2, 3], t[[0, 0], :, [1, 1]], t[:, MASK]),
    lambda m: (np.take(m, [0, 0, -1]), m.take(PICKS, 1), np.take(m, 1, axis=-2), m.T.take(5)),
    lambda m: (np.take(m, [-5, 9], 0, mode="wrap"), np.take(m, [-5, 99], mode="clip")),
    lambda v, s: (np.take(v, []), np.take(v, [True, False]), np.take(s, [0, 0])),
    lambda s: np.take(s, []),
    lambda m: (np.take_along_axis(m, PICKS, 1), np.take_along_axis(m, PICKS[:1], axis=-1)),
    lambda m: (np.take_along_axis(m, PICKS[1], None), np.take_along_axis(m[:1], PICKS, 1)),
    lambda m: (np.compress([0, 1], m, 0), m.compress([1, 0, 1]), np.extract(MASK, m)),
    lambda m: (np.delete(m, 1, 0), np.delete(m, [0, -1]), np.delete(m, slice(0, 4, 2), 1)),
    lambda m, row, s: (np.insert(m, 1, row, 0), np.insert(m, [0, 0, 3], s), np.insert(m, 2, 7, 1)),
    lambda m, column: (np.insert(m, [1], column, 1), np.insert(m, 1, column[:, 0], axis=1)),
    lambda v: tuple(np.trim_zeros(v * [0, 1, 0, 1, 0], trim) for trim in ("fb", "f", "B")),
    lambda m: (np.roll(m, 5), np.roll(m, -1, 0), np.roll(m, (1, 2), (1, 0)), np.roll(m, 0, 1)),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@cases(
    lambda m: (np.take(wide(m), 7), np.take(wide(m), [-1, 5, 5]), wide(m).take(np.int64(2), 0)),
    lambda m: (np.take(wide(m), [-1, 9999], 1, mode="wrap"), np.take(wide(m), [], 0)),
    lambda m: np.take(wide(m), [-1, 9999], mode="clip"),
)
def test_taking_a_little_of_a_large_array(f, dtype):
    check(f, dtype)


def wide(m):
    return np.tile(m, 200)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint8])
def test_many_rows_that_repeat_are_summed(dtype):
    rng = np.random.default_rng(0)
    rows, dy = rng.integers(-128, 128, (20, 9)).astype(dtype), rng.random((20, 9, 2, 3))
    expected = np.tensordot(np.eye(300)[rows], dy, ((0, 1), (0, 1)))
    assert_gradient(lambda table: table[rows] * dy, np.ones((300, 2, 3)), expected)


def test_taking_between_writes_does_not_copy_the_whole_array():
    def recur(x):
        np.put(x, 1, x[0] / 2)  # The first write makes the one copy that is needed.
        tracemalloc.start()
        for at in range(2, 20):
            np.put(x, at, np.take(x, at - 1) / 2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return x[19]

    x, peaks = np.ones(1_000_000), []
    assert gradient(recur, x)[0] == 2.0**-19
    assert peaks[0] < x.nbytes / 2


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.2.0", reason="needs NumPy 2.2")
def test_trim_zeros_of_a_matrix():
    border = np.pad(np.ones((1, 2)), 1)
    check(lambda m: (np.trim_zeros(m * border), np.trim_zeros(m * border, "f", 1)), np.float64)


@mistakes(
    lambda v: np.take(v, 5),
    lambda m: np.take(wide(m), 9999),
    lambda m: np.take(wide(m), np.array([0.5])),
    lambda v: np.compress([[1]], v),
    lambda v: np.insert(v, 9, 1.0),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
