import numpy as np

from ...tables import cases, check


@cases(
    lambda m, s: (np.repeat(m, 2), m.repeat(3, -1), np.repeat(m, 0, 0), np.repeat(s, 3)),
    lambda m, column: (np.repeat(m, [2, 0, 1], 0), np.repeat(column, [1, 2, 3]), m.repeat([2], 1)),
    lambda m, x: (np.tile(m, 2), np.tile(m, (2, 1, 2)), np.tile(m, 1), np.tile(x, 3)),
    lambda m: (np.resize(m, (5, 5)), np.resize(m.T, 3)),
    lambda row, v: np.meshgrid(row, v),
    lambda row, v, s: np.meshgrid(row, v, [s, 1.0], indexing="ij", sparse=True, copy=False),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)
