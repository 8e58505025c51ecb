import numpy as np
import pytest

from ...tables import MASK, PICKS, assert_fails_as_numpy_does, cases, check, mistakes


@cases(
    lambda t: (t[1], t[:, ::-2, None], t[..., 0], t[1, 2, 3], t[[0, 0], :, [1, 1]], t[:, MASK]),
    lambda m: (np.take(m, [0, 0, -1]), m.take(PICKS, 1), np.take(m, 1, axis=-2), m.T.take(5)),
    lambda m: (np.take(m, [-5, 9], 0, mode="wrap"), np.take(m, [-5, 99], mode="clip")),
    lambda v, s: (np.take(v, []), np.take(v, [True, False]), np.take(s, [0, 0])),
    lambda m: (np.take_along_axis(m, PICKS, 1), np.take_along_axis(m, PICKS[:1], axis=-1)),
    lambda m: (np.take_along_axis(m, PICKS[1], None), np.take_along_axis(m[:1], PICKS, 1)),
    lambda m: (np.compress([0, 1], m, 0), m.compress([1, 0, 1]), np.extract(MASK, m)),
    lambda m: (np.delete(m, 1, 0), np.delete(m, [0, -1]), np.delete(m, slice(0, 4, 2), 1)),
    lambda m, row, s: (np.insert(m, 1, row, 0), np.insert(m, [0, 0, 3], s), np.insert(m, 2, 7, 1)),
    lambda m, column: (np.insert(m, [1], column, 1), np.insert(m, 1, column[:, 0], axis=1)),
    lambda v: tuple(np.trim_zeros(v * [0, 1, 0, 1, 0], trim) for trim in ("fb", "f", "B")),
    lambda m, s: (np.repeat(m, 2), m.repeat(3, -1), np.repeat(m, 0, 0), np.repeat(s, 3)),
    lambda m, column: (np.repeat(m, [2, 0, 1], 0), np.repeat(column, [1, 2, 3]), m.repeat([2], 1)),
    lambda m, x: (np.tile(m, 2), np.tile(m, (2, 1, 2)), np.tile(m, 1), np.tile(x, 3)),
    lambda m: (np.resize(m, (5, 5)), np.resize(m.T, 3)),
    lambda m: (np.roll(m, 5), np.roll(m, -1, 0), np.roll(m, (1, 2), (1, 0)), np.roll(m, 0, 1)),
    lambda row, v: np.meshgrid(row, v),
    lambda row, v, s: np.meshgrid(row, v, [s, 1.0], indexing="ij", sparse=True, copy=False),
    lambda v, m: (np.diag(v), np.diag(v, -2), np.diag(m, 1), np.diagflat(m[:2, :2], 1)),
    lambda t, v: (np.tril(t), np.triu(t, 1), np.tril(v, -1)),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.2.0", reason="needs NumPy 2.2")
def test_trim_zeros_of_a_matrix():
    border = np.pad(np.ones((1, 2)), 1)
    check(lambda m: (np.trim_zeros(m * border), np.trim_zeros(m * border, "f", 1)), np.float64)


@mistakes(
    lambda v: np.take(v, 5),
    lambda v: np.compress([[1]], v),
    lambda v: np.insert(v, 9, 1.0),
    lambda t: np.diag(t),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
