import numpy as np

from ...checks import assert_gradient
from ...tables import MASK, assert_fails_as_numpy_does, cases, check, mistakes

NOT_FINITE = np.array([np.nan, np.inf, -np.inf])


@cases(
    lambda m, row: np.where(MASK, m, row),
    lambda m, x: np.where(m, x, 0.0),
    lambda column, s: np.where([True, False], column, [s, 2.0]),
    lambda m, row, s: np.select([MASK, MASK[::-1]], [m, row], s),
    lambda m: np.select([MASK], [m]),
    lambda m, row, s: np.choose([0, 1, 2, 1], [m, row, s]),
    lambda m: np.choose([-1, 0, 4, 2], m, mode="wrap"),
    lambda m: np.choose([-1, 0, 4, 2], m, mode="clip"),
    lambda m, s: np.piecewise(m, [MASK, MASK[::-1]], [np.sin, s, lambda part: part * s]),
    lambda v: np.piecewise(v, v.real > 0, [np.multiply, np.add], 3),
    lambda s: np.piecewise(s, [False, True], [0, np.exp]),
    lambda m: np.nan_to_num(m),
    lambda m: np.nan_to_num(m + np.where(MASK, 0, np.float32("nan")), nan=2),
    lambda m: np.nan_to_num(m, copy=False),
    real=[
        lambda m: (np.clip(m, -0.5, 0.5), m.clip(0), m.clip(max=0), np.clip(m, None, None)),
        lambda m, row, s: (np.clip(m, row, s), np.clip(m, min=row)),
        lambda m, n: np.clip(m, -0.5, 0.5, n, where=MASK),
        lambda m: m.clip(-0.5, 0.5, out=m),
        lambda row: np.arange(4.0).clip(row, row + 2),
        lambda s, k: np.nan_to_num(s + NOT_FINITE, nan=s, posinf=k, neginf=-k),
    ],
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


def test_clip_is_a_maximum_and_then_a_minimum_at_its_bounds():
    assert_gradient(lambda x: np.clip(x, 0, 2), [-1, 0, 1, 2, 3], [0, 0.5, 1, 0.5, 0])


def test_replaced_values_have_no_gradient():
    assert_gradient(lambda x: np.nan_to_num(x, posinf=0), [np.nan, np.inf, 1], [0, 0, 1])


@mistakes(
    lambda m: np.where(MASK, m),
    lambda m: np.clip(m, 0),
    lambda m: np.select([MASK], [m, m]),
    lambda m: np.select([m], [m]),
    lambda m: np.choose([3, 0, 0, 0], m),
    lambda m: np.piecewise(m, [MASK], [1, 2, 3]),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
