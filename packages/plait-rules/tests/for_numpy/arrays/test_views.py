import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from ...tables import assert_fails_as_numpy_does, cases, check, mistakes


@cases(
    lambda t: (np.reshape(t, (4, -1)), t.reshape(6, 4), t.reshape((24,), order="F")),
    lambda m: (m.T.reshape(-1), m.T.reshape(2, 6, order="A"), np.reshape(m, 12, copy=True)),
    lambda t: tuple(t.transpose(1, 2, 0).ravel(order) for order in "CFAK"),
    lambda t: tuple(t.T.flatten(order) for order in "CFAK"),
    lambda row: np.broadcast_to(row[::-1], (3, 4)).ravel("K"),
    lambda x: (np.reshape(x, (1, 1)), np.ravel(x), np.transpose(x), np.expand_dims(x, 0)),
    lambda s: (s.reshape(1), s.ravel("K"), s.T, s.squeeze(), s.flatten()),
    lambda m: (np.expand_dims(m, (0, -1)), np.squeeze(m)),
    lambda column: (np.squeeze(column), column[None].squeeze(-1)),
    lambda v, s, m: (*np.atleast_1d(s, v), np.atleast_2d(v), *np.atleast_3d(s, v, m)),
    lambda t: (t.T, t.mT, t.transpose(), t.transpose((-1, 0, 1)), np.permute_dims(t, (1, 0, 2))),
    lambda v: (v.transpose(0), np.transpose(v, [0])),
    lambda t: (t.swapaxes(0, -1), np.moveaxis(t, 0, -1), np.moveaxis(t, [0, 1], [2, 0])),
    lambda t: (np.rollaxis(t, 2), np.rollaxis(t, 0, 3), np.rollaxis(t, -1, -2)),
    lambda t: (np.flip(t), np.flip(t, -1), np.flip(t, (0, 2)), np.flipud(t), np.fliplr(t)),
    lambda t: (*[np.rot90(t, k) for k in range(-1, 3)], np.rot90(t, 1, (2, 0))),
    lambda column, x: (np.broadcast_to(column, (2, 3, 4)), np.broadcast_to(x, 3)),
    lambda column, row, m: np.broadcast_arrays(column, row, m, 1.0),
    lambda m: (np.diagonal(m), m.diagonal(2), m.diagonal(-1), m.diagonal(1, 1, 0), m.diagonal(9)),
    lambda t: (t.diagonal(1, 0, 2), t.diagonal(0, -1, -2), t.diagonal(-1, 0, 1)),
    lambda v: (sliding_window_view(v, 2), sliding_window_view(v, 4)),
    lambda m: (sliding_window_view(m, (2, 3)), sliding_window_view(m, (2, 2), (-1, 1))),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@pytest.mark.parametrize(
    "view",
    [
        np.ravel,
        np.squeeze,
        np.flip,
        np.rot90,
        np.atleast_3d,
        np.matrix_transpose,
        lambda m: np.moveaxis(m, 0, 1),
        lambda m: np.expand_dims(m, 1),
        lambda m: np.split(m, 3)[1],
        lambda m: np.unstack(m)[2],
        lambda m: m.astype(m.dtype, copy=False),
        lambda m: m.view(),
    ],
)
def test_a_write_through_a_view_reaches_the_array(view):
    def write(m, s):
        view(m)[0] *= s
        return m

    check(write, np.float64)


@mistakes(
    lambda m: m.reshape(5),
    lambda m: np.squeeze(m, 0),
    lambda v: np.fliplr(v),
    lambda v: np.rot90(v),
    lambda v: v.mT,
    lambda m: np.rollaxis(m, 0, 3),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
