import numpy as np
import pytest

from ..tables import ENGINE, sample


@pytest.mark.parametrize(
    "f",
    [
        lambda m: np.less(m, 0),
        lambda m: np.isclose(m, m[0]),
        lambda m: m.argmax(axis=1),
        lambda m: np.argsort(m, axis=None),
        lambda m: np.searchsorted([0.0, 0.5], m),
        lambda m: np.where(m)[1],
        lambda m: m.any(axis=0),
        lambda m: np.count_nonzero(m),
        lambda m: np.logical_and.reduce(m),
        lambda m: np.greater.outer(m[0], m[1]),
        lambda m: m.astype(int),
        lambda m: np.sum(m * 9, dtype=int),
        lambda m: np.result_type(m, 1j),
        lambda m: np.shares_memory(m, m[0]),
    ],
)
def test_the_result_is_plain(f):
    m, seen = sample("m", np.float64), []

    def loss(m):
        seen.append(f(m))
        return np.sum(m)

    ENGINE.vjp(loss, m)
    assert type(seen[0]) is type(f(m))
    np.testing.assert_array_equal(seen[0], f(m))
