import numpy as np

from ...tables import cases, check


@cases(
    lambda t: np.apply_along_axis(np.prod, 1, t),
    lambda t, s: np.apply_along_axis(lambda v, scale: np.diag(v) * scale, -2, t, scale=s),
    lambda m: np.apply_along_axis(lambda v: [v[0] * v[1], 1.0], 0, m),
    lambda v: np.apply_along_axis(np.sum, 0, v),
    lambda t: (np.apply_over_axes(np.sum, t, [0, -1]), np.apply_over_axes(np.cumsum, t, 1)),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)
