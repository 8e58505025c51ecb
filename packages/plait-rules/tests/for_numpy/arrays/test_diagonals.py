import numpy as np

from ...tables import assert_fails_as_numpy_does, cases, check, mistakes


@cases(
    lambda v, m: (np.diag(v), np.diag(v, -2), np.diag(m, 1), np.diagflat(m[:2, :2], 1)),
    lambda t, v: (np.tril(t), np.triu(t, 1), np.tril(v, -1)),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@mistakes(lambda t: np.diag(t))
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
