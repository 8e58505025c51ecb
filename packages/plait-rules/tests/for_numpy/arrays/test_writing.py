import numpy as np
import pytest

from plait import rules

from ...checks import gradient
from ...tables import MASK, PICKS, after, assert_fails_as_numpy_does, cases, check, mistakes


@cases(
    lambda m, row: after(np.copyto, m, row),
    lambda m, s: after(np.copyto, m.T, s, where=MASK.T),
    lambda m, row: after(np.put, m.T, [0, 5, 5, -1, 2], row),
    lambda v, s: after(np.put, v, [-7, 9], s, mode="wrap"),
    lambda v, s: after(lambda a: a.put([-7, 9], [s, 1.0], "clip"), v),
    lambda m, row: after(np.place, m, MASK, row),
    lambda m, v: after(np.putmask, m, MASK, v),
    lambda m, column: after(np.put_along_axis, m, PICKS, column, 1),
    lambda m, s: after(np.put_along_axis, m, PICKS[0], s, None),
    lambda m, v: after(np.fill_diagonal, m, v),
    lambda square: after(np.fill_diagonal, square, 0),
    lambda m, v: after(np.fill_diagonal, m.reshape(6, 2), v, wrap=True),
    lambda t, s: after(np.fill_diagonal, t[:, :2, :2], s),
    lambda m, s: after(lambda a: a[1].fill(s), m),
    lambda m: after(lambda a: a.sort(axis=0), m),
    lambda m: after(lambda a: a[1:].partition(2), m),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


def test_resizing_in_place_is_refused():
    with pytest.raises(rules.GradientError, match=r"np\.resize"):
        gradient(lambda x: x.resize(3), [1.0])


@mistakes(
    lambda m: np.copyto(m, m * 1j),
    lambda m: np.put(m, 12, 0.0),
    lambda m: np.place(m, [True], 0.0),
    lambda m: np.place(m, MASK, []),
    lambda m: np.put_along_axis(m, PICKS[0], 0.0, 1),
    lambda t: np.fill_diagonal(t, 0.0),
    lambda m, row: m.fill(row),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
