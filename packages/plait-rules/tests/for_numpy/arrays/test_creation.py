import numpy as np
import pytest

from ...tables import MASK, after, cases, check


@cases(
    lambda m, s, row: (np.full_like(m, s), np.full_like(m, row), np.full_like(m, 2.0) * m),
    lambda m, x: np.full_like(m, x, np.complex128, shape=(2,)),
    lambda m, row: after(np.copyto, np.full_like(m, 1.0), row, where=MASK),
    lambda s, k: (np.linspace(s, k, 4), np.linspace(0, k, 3, endpoint=False), np.linspace(s, k, 1)),
    lambda column, row: np.linspace(column, row, 3, retstep=True, axis=-1),
    lambda s, row: (np.logspace(s, 1, 3), np.logspace(row, s, 3, base=s + 2, axis=1)),
    lambda row: np.logspace(0, 1, 3, False, row + 2),
    lambda s, row: (np.geomspace(s + 2, row + 3, 4), np.geomspace(-3, s - 2, 3, endpoint=False)),
    lambda s: np.geomspace(s - 2, s + 2, 3, dtype=complex),
    real=[lambda s: np.linspace(s, 9.5, 3, dtype=int) * s],
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_the_real_parts_of_a_complex_geometric_sequence():
    check(lambda s: np.geomspace(s + 2 + 1j, s + 3 + 2j, 3, dtype=float), np.float64)
