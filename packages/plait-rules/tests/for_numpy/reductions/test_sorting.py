import numpy as np
import pytest

from ...checks import assert_gradient
from ...tables import cases, check

REPEATS = np.array([0, 3, 1, 3, 0, 4])


@cases(
    lambda m: (np.sort(m), np.sort(m, 0), np.sort(m.T, None), np.sort(m, stable=True)),
    lambda t: (np.partition(t, 1), np.partition(t, [3, 17], None), np.partition(t, -1, 1)),
    lambda v: np.sort_complex(v),
    lambda v: np.unique(v[REPEATS]),
    lambda v: np.unique(v[REPEATS], True, True, True),
    lambda m: np.unique(m[[2, 0, 2]], return_counts=True, axis=0),
    lambda v: (np.unique_all(v[REPEATS]), np.unique_counts(v[REPEATS]), np.unique_inverse(v)),
    lambda v: np.sort(np.unique_values(v[REPEATS])),
    lambda v: (np.union1d(v[:3], v[1:]), np.intersect1d(v[:3], v[1:], return_indices=True)),
    lambda v: (np.setdiff1d(v, v[:2]), np.setdiff1d(v, v[:2], True), np.setxor1d(v[:3], v[1:])),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@pytest.mark.skipif(not hasattr(np, "top_k"), reason="They are new in NumPy 2.6.")
@cases(
    real=[
        lambda m: (np.top_k(m, 2), np.top_k(m, 2, axis=0, mode="smallest")),
        lambda m: (np.top_k(m, 3, axis=None), np.minmax(m), np.minmax(m, 1, keepdims=True)),
    ]
)
def test_the_extremes(f, dtype):
    check(f, dtype)


def test_equal_elements_keep_their_order():
    assert_gradient(lambda x: np.sort(x) * [1, 2, 3, 4], [5, 0, 5, 0], [3, 1, 4, 2])


def test_partition_follows_its_own_arrangement_of_a_long_array():
    x = np.random.default_rng(0).standard_normal(500)
    assert_gradient(lambda x: np.partition(x, 100) ** 2, x, 2 * x)
