"""scipy.linalg.eigh for a part of the spectrum."""

import numpy as np
import pytest
import scipy.linalg

from plait import ad
from plait.rules import GradientError
from plait.rules.scipy import linalg

from ..cases import R, case, positive_definite, table
from ..special_values.engines import assert_matches_differences, on_each_engine

P = R(4, 4, then=positive_definite)
WEIGHTS = np.cos(np.arange(16.0) ** 1.5).reshape(4, 4)
TURN = np.linalg.qr(WEIGHTS)[0]
SCIPY = tuple(map(int, scipy.__version__.split(".")[:2]))


def projectors(a, b=None, **options):
    """The signs of the vectors may change with rounding."""
    w, v = linalg.eigh(a, b, **options)
    return w, v[..., :, None, :] * np.conjugate(v[..., None, :, :])


def positive_part(a, b=None):
    return projectors(a, b, subset_by_value=(0, np.inf))


test_subsets = table(
    case(projectors, R(4, 4), subset_by_index=[1, 2]),
    case(projectors, R(4, 4), P, subset_by_index=[0, 1], lower=False),
    case(projectors, R(3, 3), subset_by_index=[0, 2], driver="evx"),
    case(linalg.eigh, R(4, 4), subset_by_index=[3, 3]),
    case(linalg.eigh, R(4, 4), subset_by_index=[0, 1], lower=False),
    case(linalg.eigvalsh, R(4, 4), P, subset_by_index=[0, 1]),
    case(positive_part, R(4, 4)),
    case(positive_part, R(4, 4), P),
    *[case(projectors, R(2, 3, 3), subset_by_index=[0, 0])] * (SCIPY >= (1, 17)),
)


def ground_state(a):
    w, v = linalg.eigh(a, subset_by_index=[0, 0])
    return w[0] + v[:, 0] @ WEIGHTS @ v[:, 0]


def lowest_two(a):
    w, v = linalg.eigh(a, subset_by_index=[0, 1])
    return np.sum((v * np.exp(w)) @ v.T * WEIGHTS)


def with_spectrum(values):
    return (TURN * values) @ TURN.T


@on_each_engine
@pytest.mark.parametrize("b", [None, positive_definite(WEIGHTS)])
@pytest.mark.parametrize("subset", [{"subset_by_index": [1, 2]}, {"subset_by_value": [0, 9]}])
def test_the_values_and_signs_are_scipys(engine, b, subset):
    found, _ = ad.vjp(lambda a: linalg.eigh(a, b, **subset), WEIGHTS, backend=engine)
    np.testing.assert_equal(found, scipy.linalg.eigh(WEIGHTS, b, **subset))


@on_each_engine
@pytest.mark.parametrize("a", [with_spectrum([1, 2, 2, 2]), np.diag([-1.0, 0, 0, 0])])
def test_repeats_outside_the_subset_do_not_matter(engine, a):
    runs = []
    ad.grad(lambda a: runs.append(1) or ground_state(a), backend=engine)(a)
    assert len(runs) == 1
    assert_matches_differences(ground_state, a, engine)
    assert_matches_differences(
        lambda a: np.sum(ad.grad(ground_state, backend=engine)(a) * WEIGHTS), a, engine
    )


@on_each_engine
@pytest.mark.parametrize("values", [[1, 1, 2, 3], [0, 0, 2, 2]])
def test_a_smooth_function_of_repeats_inside_the_subset_has_its_slope(engine, values):
    assert_matches_differences(lowest_two, with_spectrum(values), engine)


@on_each_engine
def test_a_subset_that_cuts_through_a_repeat_is_refused(engine):
    with pytest.raises(GradientError, match="repeated values"):
        ad.grad(lowest_two, backend=engine)(with_spectrum([1, 2, 2, 3]))


@on_each_engine
def test_an_empty_subset_has_no_slope(engine):
    def total(a):
        w, v = linalg.eigh(a, subset_by_value=[50, 60])
        return w.sum() + v.sum()

    np.testing.assert_array_equal(ad.grad(total, backend=engine)(WEIGHTS), np.zeros((4, 4)))
