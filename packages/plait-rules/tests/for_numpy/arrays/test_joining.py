import numpy as np

from ...tables import assert_fails_as_numpy_does, cases, check, mistakes


@cases(
    lambda m, n: (np.concatenate([m, n, m]), np.concat((m, n), -1)),
    lambda m, column: np.concatenate([column, np.ones((3, 2)), m], axis=1),
    lambda m, v, s: np.concatenate([m.T, v, s], axis=None),
    lambda t: (np.concatenate(t), np.stack(t, 1), np.vstack(t), np.hstack(t)),
    lambda v, s: np.concatenate([[s, 0.0], v, (s * s,)]),
    lambda m, empty: np.concatenate([m.T, empty], dtype=np.complex128),
    lambda m, n: np.concatenate([m[:1], m[1:] ** 2], out=n),
    lambda m, n: (np.stack([m, n]), np.stack((m, n, m), axis=-2)),
    lambda s, x: np.stack([s, x, 1.0]),
    lambda m, column, v, s: (np.hstack([m, column]), np.hstack([v, s, [1.0, s]])),
    lambda m, row: np.vstack([m, row]),
    lambda m, n, u, v: (np.dstack([m, n]), np.dstack([u, v])),
    lambda m, row: np.column_stack([m.T, row]),
    lambda m, row, s: (np.append(m, row), np.append(m, [row], axis=0), np.append(row, s)),
    lambda m, column, row, s: np.block([[m, column], [row, s]]),
    lambda v: (np.block(v), np.block([v]), np.block([[[v]], [[v]]])),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@mistakes(
    lambda m, v: np.concatenate([m, v]),
    lambda m, v: np.stack([m, v]),
    lambda v: np.block([[v], v]),
    lambda v: np.block([v, (v,)]),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
