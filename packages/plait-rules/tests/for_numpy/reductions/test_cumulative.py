import numpy as np
import pytest

from ...checks import assert_gradient, check_at
from ...tables import assert_fails_as_numpy_does, cases, check, mistakes


@cases(
    lambda t: (np.cumsum(t), t.cumsum(1), np.cumsum(t, -1, np.complex128)),
    lambda m: (np.cumprod(m), m.cumprod(0), np.cumprod(m, -1)),
    lambda x: (np.cumsum(x), np.cumprod(x)),
    lambda s, empty: (np.cumsum(empty, 0), np.cumprod(empty, 0), s.cumprod(0)),
    lambda m, n: np.cumsum(m, 0, out=n),
    lambda v: (np.cumulative_sum(v), np.cumulative_prod(v, include_initial=True)),
    lambda m: np.cumulative_sum(m, axis=-1, include_initial=True),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@pytest.mark.parametrize("length", range(1, 10))
def test_a_running_product_through_zeros_is_right_to_second_order(length):
    check_at(np.cumprod, np.array([2, 0, 3, -1, 0, 0, 2, 1, 3], float)[:length])


def test_unused_infinite_products_do_not_poison_the_rest():
    assert_gradient(lambda x: np.cumprod(x)[1], [2, 3, np.inf, 5], [3, 2, 0, 0])


@mistakes(lambda m: np.cumulative_sum(m))
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
