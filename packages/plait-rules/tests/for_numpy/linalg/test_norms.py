"""Norms and condition numbers."""

import numpy as np
import pytest
from numpy import linalg

from ...cases import R, case, table
from ...checks import gradient

VECTOR_ORDERS = [None, 1, 2, 3, 0.5, -1, np.inf, -np.inf]
MATRIX_ORDERS = [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]


def condition_number(a, p):
    """Older NumPy gives it as a complex number for a complex matrix."""
    return np.real(linalg.cond(a, p))


test_norms = table(
    *[case(linalg.norm, R(4), ord=order) for order in [0, *VECTOR_ORDERS]],
    *[case(linalg.norm, R(3, 2), ord=order, axis=-2) for order in VECTOR_ORDERS],
    *[case(linalg.norm, R(3, 2), ord=order) for order in MATRIX_ORDERS],
    *[case(linalg.norm, R(3, 2, 2), ord=order, axis=(-1, 0)) for order in MATRIX_ORDERS],
    case(linalg.norm, R(2, 3), 2.5, 1, True),
    case(linalg.norm, R(2, 3, 2), 2, (0, 1), True),
    case(linalg.norm, R(2, 3, 2), keepdims=True),
    case(linalg.norm, R()),
    case(linalg.matrix_norm, R(2, 2, 3)),
    case(linalg.matrix_norm, R(2, 3), ord="nuc", keepdims=True),
    case(linalg.vector_norm, R(2, 3)),
    case(linalg.vector_norm, R(2, 3, 2), axis=(2, 0), ord=3, keepdims=True),
    case(linalg.vector_norm, R(2, 3), axis=0, ord=1),
    *[case(condition_number, R(2, 3, 3), p=order) for order in MATRIX_ORDERS],
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(
    ("shape", "order"),
    [
        *[(3, order) for order in VECTOR_ORDERS if order != -1],
        *[((2, 3), o) for o in MATRIX_ORDERS],
    ],
)
def test_a_norm_has_gradient_zero_at_zero(shape, order, power):
    found = gradient(lambda x: linalg.norm(x, order) ** power, np.zeros(shape))
    np.testing.assert_array_equal(found, 0)


def test_a_row_of_zeros_leaves_the_other_rows_right():
    found = gradient(lambda x: linalg.norm(x, axis=1).sum(), np.array([[0.0, 0], [3, 4]]))
    np.testing.assert_allclose(found, [[0, 0], [0.6, 0.8]])


def test_ties_are_split_evenly():
    found = gradient(lambda x: linalg.norm(x, np.inf), np.array([3.0, 1, -3]))
    np.testing.assert_array_equal(found, [0.5, 0, -0.5])
    np.testing.assert_allclose(gradient(lambda x: linalg.norm(x, 2), np.eye(2)), np.eye(2) / 2)
