import numpy as np

from ...tables import assert_fails_as_numpy_does, cases, check, mistakes


@cases(
    lambda m: (*np.split(m, 2, axis=-1), *np.split(m, [1, 5]), *np.array_split(m, 3, 1)),
    lambda t, v: (*np.hsplit(t, 3), *np.hsplit(v, [2]), *np.vsplit(t, 2), *np.dsplit(t, [-1])),
    lambda m, v: (*np.unstack(m, axis=1), *np.unstack(v)),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@mistakes(
    lambda m: np.split(m, 2),
    lambda m: np.array_split(m, 0),
    lambda m: np.dsplit(m, 2),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
