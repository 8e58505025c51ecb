import numpy as np
import pytest

from ...checks import check_at
from ...tables import cases, check

NAMES = "sqrt log log2 log10 arccos arcsin arctanh"


@pytest.mark.parametrize("name", NAMES.split())
@pytest.mark.parametrize("x", [[0.3, 0.6], [-3.0, -0.5, 0.5, 2.0], [-2 + 1j]], ids=str)
def test_inside_and_outside_the_real_domain(name, x):
    check_at(getattr(np.emath, name), np.array(x))


@cases(lambda m, s: np.emath.power(m, s), lambda m, s: np.emath.logn(s + 2, m))
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)
