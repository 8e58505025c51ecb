import numpy as np

from ...tables import assert_fails_as_numpy_does, cases, check, mistakes


@cases(
    lambda m: (np.diff(m), np.diff(m, 2, 0), np.diff(m, 0)),
    lambda m, s, column: np.diff(m, prepend=s, append=column),
    lambda m, s, row: (np.ediff1d(m), np.ediff1d(m, to_end=s, to_begin=row)),
    lambda m, v: (np.gradient(v), *np.gradient(m), *np.gradient(m, 0.5, edge_order=2)),
    lambda m, v: (np.trapezoid(v, range(5)), np.trapezoid(m, dx=0.1, axis=0)),
    lambda m, n, row, s: (np.trapezoid(m, row), np.trapezoid(m, n, axis=0), np.trapezoid(m, dx=s)),
    real=[
        lambda m, s, row: np.gradient(m, s, np.cumsum(row + 1)),
        lambda m, row: np.gradient(m, np.cumsum(row + 1), axis=-1, edge_order=2),
        lambda v, s: np.gradient(v, np.arange(5) * s),
        lambda m, s: (np.unwrap(m * 9), np.unwrap(m * 9, axis=0, period=s + 2)),
    ],
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@mistakes(lambda v: np.diff(v, -1), lambda s: np.diff(s), lambda m: np.gradient(m, 1, 2, 3))
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
