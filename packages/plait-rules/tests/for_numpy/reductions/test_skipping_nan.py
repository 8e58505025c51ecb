import numpy as np
import pytest

from ...checks import assert_gradient, gradient
from ...tables import MASK, cases, check

HOLES = np.where(MASK, 0, np.nan).astype(np.float32)
NAMES = "nansum nanprod nanmean nanvar nanstd nanmax nanmin nanmedian nancumsum nancumprod"


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("name", NAMES.split())
def test_a_nan_is_skipped(name, axis):
    check(lambda m: getattr(np, name)(m + HOLES, axis), np.float32)


@cases(
    lambda m, s: np.nansum(m + HOLES, 1, keepdims=True, initial=s, where=MASK[::-1]),
    lambda m, row: np.nanprod(m + HOLES, 0, out=row),
    lambda m: np.nanmean(m + HOLES, where=MASK[::-1]),
    lambda m: (np.nanvar(m + HOLES, 1, ddof=1), np.nanstd(m + HOLES, where=MASK[::-1])),
    real=[
        lambda m, v: np.nanquantile(m + HOLES, np.abs(v), axis=1),
        lambda m: np.nanpercentile(m + HOLES, 30, axis=0, method="hazen", keepdims=True),
    ],
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NAMES.split())
def test_a_row_of_nan_does_not_poison_the_others(name):
    f, full = getattr(np, name), [1.0, 2.0, 4.0]
    found = gradient(lambda m: f(m, axis=1)[1], [[np.nan] * 3, full])
    np.testing.assert_allclose(found, [[0, 0, 0], gradient(f, full)])


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("f", [np.nanmax, np.nanmin])
def test_a_row_with_no_extreme_has_gradient_zero(f):
    assert_gradient(lambda x: f(x, 1), [[np.nan, np.nan], [1, np.nan]], [[0, 0], [1, 0]])
