import numpy as np
import pytest

from plait import rules

from ...checks import assert_gradient, check_at, gradient
from ...tables import MASK, assert_fails_as_numpy_does, cases, check, mistakes, sample

REDUCTIONS = "sum mean prod max min amax amin ptp var std"
KEYWORDS = [
    {},
    {"axis": 1},
    {"axis": (-1, 0)},
    {"axis": -2, "keepdims": True},
    {"keepdims": True},
    {"axis": ()},
]


@pytest.mark.parametrize("keywords", KEYWORDS, ids=str)
@pytest.mark.parametrize("name", REDUCTIONS.split())
def test_axes(name, keywords):
    check_at(getattr(np, name), sample("t", np.float32), **keywords)


@cases(
    lambda m: (m.sum(), m.sum(0), m.mean(1, keepdims=True), m.prod(-1), m.max(), m.min(0)),
    lambda x: (np.sum(x), np.mean(x), np.prod(x), np.max(x)),
    lambda s: (s.sum(), np.sum(s, axis=-1), s.mean(), s.prod(), s.min()),
    lambda empty, s: (np.sum(empty, 0) + s, np.prod(empty, 0), np.max(empty, 1)),
    lambda m: np.sum(m, 1, where=MASK),
    lambda m, s: np.sum(m, 0, initial=s, where=MASK[0]),
    lambda m: np.sum(m, dtype=np.complex128),
    lambda m, row: np.sum(m, 0, out=row),
    lambda m, row: m.mean(0, None, row),
    lambda m: np.mean(m, 0, where=MASK),
    lambda m: np.mean(m, where=MASK[0]),
    lambda m, s: np.prod(m, 1, initial=s, where=MASK),
    lambda m, s: np.max(m, 0, initial=s, where=MASK),
    lambda m, s: np.min(m, initial=s - 2, keepdims=True),
    lambda m, row: np.max(m, 0, out=row),
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@pytest.mark.parametrize("x", [[2, 0, 3], [0, 0, 3], [0, 0, 0]])
def test_a_product_with_zeros_is_right_to_second_order(x):
    check_at(np.prod, np.array(x, float))


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("f", [np.sum, np.mean, np.prod, np.cumsum, np.cumprod, np.var, np.std])
def test_a_real_dtype_drops_imaginary_parts(f):
    check_at(f, sample("v", np.complex128), dtype=float)


def test_a_product_that_underflows_keeps_its_gradient():
    assert_gradient(lambda x: np.prod(x) * 1e200, [1e-200, 1e-200], [1, 1])


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (np.max, [3, 1, 3], [0.5, 0, 0.5]),
        (lambda x: x.min(axis=1), [[1, 1, 1, 1], [0, 2, 0, 3]], [[0.25] * 4, [0.5, 0, 0.5, 0]]),
        (lambda x: np.max(x, initial=3), [3, 1], [0.5, 0]),
        (np.max, [-np.inf, -np.inf], [0.5, 0.5]),
        (np.max, [1, np.nan], [0, 1]),
        (np.ptp, [1, 1], [0, 0]),
    ],
)
def test_ties_are_split_evenly(f, x, expected):
    assert_gradient(f, x, expected)


def test_an_initial_value_that_is_rounded_keeps_its_gradient():
    assert_gradient(lambda x: np.max(np.zeros_like(x, np.float32), initial=x[0]), [0.1], [1])


def test_a_large_sum_does_not_fill_an_array_for_its_cotangent():
    _, pullback = rules.rule_for(np.sum)(np.ones((100, 100)), 0)
    assert pullback(np.ones(100))[0].strides == (0, 8)


def test_a_float16_mean_can_count_many_elements():
    found = gradient(lambda x: np.mean(x) * 1024, np.ones(2**17, np.float16))
    np.testing.assert_array_equal(found, 2.0**-7)


@mistakes(
    lambda m: np.sum(m, axis=2),
    lambda m, v: np.sum(m, axis=0, out=v),
    lambda empty: np.max(empty),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
