"""Matrix products, the other products, and traces."""

import tracemalloc

import numpy as np
import pytest

from ...cases import R, case, table
from ...checks import check_at, gradient

PAIRS = [
    (R(3), R(3)),
    (R(2, 3), R(3)),
    (R(3), R(3, 4)),
    (R(2, 3), R(3, 4)),
    (R(2, 3, real=True), R(3, 4)),
    (R(2, 2, 3), R(3, 4)),
    (R(2, 3), R(2, 3, 4)),
    (R(2, 2, 3), R(3)),
    (R(3), R(2, 3, 4)),
    (R(2, 1, 2, 3), R(3, 3, 2)),
    (R(2, 0), R(0, 3)),
    (R(2, 0, 3), R(3, 2)),
]

test_matrix_products = table(
    *[case(f, a, b) for f in (np.matmul, np.dot) for a, b in PAIRS],
    case(np.dot, 2.0, R(2, 3)),
    case(np.dot, R(3), R()),
    case(np.dot, [1.0, 2.0], R(2)),
    case(np.matmul, R(2, 2), [[1.0], [2.0]]),
    case(np.matmul, np.arange(6).reshape(2, 3), R(3)),
    case(np.matmul, R(3, 2, 2), R(2, 3), axes=[(2, 0), (1, 0), (0, 1)]),
    case(np.matmul, R(3, 2, 2), R(3), axes=[(2, 0), 0, 0]),
    case(np.linalg.matmul, R(2, 3), R(3)),
    case(np.linalg.multi_dot, [R(2, 3), R(3, 2)]),
    case(np.linalg.multi_dot, [R(2, 3), R(3, 1), R(1, 4), R(4, 2)]),
    case(np.linalg.multi_dot, [R(3), R(3, 2), R(2)]),
    case(np.linalg.multi_dot, [R(3), R(3, 2), R(2, 4)]),
)

test_other_products = table(
    case(np.tensordot, R(2, 3, 4), R(3, 4, 2)),
    case(np.tensordot, R(2, 3), R(2), 0),
    case(np.tensordot, R(2, 3), R(2, 3)),
    case(np.tensordot, R(2, 3, 4), R(4, 2, 2), axes=([-1, 0], [0, 2])),
    case(np.tensordot, R(2, 3), R(4, 2), (0, 1)),
    case(np.tensordot, R(), R(2), 0),
    case(np.linalg.tensordot, R(2, 3), R(3, 2), axes=1),
    case(np.inner, R(3), R(3)),
    case(np.inner, R(2, 3), R(2, 2, 3)),
    case(np.inner, R(2, 3), 1.5),
    case(np.outer, R(2, 2), R(3)),
    case(np.outer, 1.5, R(3)),
    case(np.linalg.outer, R(2), R(3)),
    case(np.vdot, R(2, 3), R(3, 2)),
    case(np.vecdot, R(2, 3), R(3)),
    case(np.vecdot, R(3, 2), R(3, 2, 1), axis=0),
    case(np.vecdot, R(3, 2), R(3, 1), axis=0, keepdims=True),
    case(np.linalg.vecdot, R(3), R(3, 2), axis=0),
    case(np.kron, R(2, 3), R(3, 2)),
    case(np.kron, R(2), R(2, 1, 3)),
    case(np.kron, R(2, 2), R(3)),
    case(np.kron, 1.5, R(2)),
    case(np.cross, R(3), R(3)),
    case(np.cross, R(2, 3), R(3)),
    case(np.cross, R(3, 2), R(3, 2, 1), axis=0),
    case(np.cross, R(3, 2), R(2, 3), 0, 1, 0),
    case(np.linalg.cross, R(3, 2), R(3, 1), axis=0),
    case(np.trace, R(3, 3)),
    case(np.trace, R(3, 4), 1),
    case(np.trace, R(3, 2, 4), offset=-1, axis1=-1, axis2=0),
    case(np.linalg.trace, R(2, 3, 3), offset=1),
    case(np.linalg.diagonal, R(2, 3, 3), offset=-1),
    case(np.linalg.matrix_transpose, R(2, 3, 2)),
)

if hasattr(np, "matvec"):
    test_products_of_a_matrix_and_a_vector = table(
        case(np.matvec, R(2, 3), R(3)),
        case(np.matvec, R(2, 3), R(4, 3)),
        case(np.matvec, R(2, 2, 3), R(3)),
        case(np.vecmat, R(2), R(2, 3)),
        case(np.vecmat, R(4, 2), R(2, 3)),
        case(np.vecmat, R(3, 1, 2), R(2, 2, 3)),
    )


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.5.0", reason="NumPy refuses them")
@pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")
@pytest.mark.parametrize("sizes", [(2, 2), (2, 3), (3, 2)])
def test_cross_products_in_the_plane(sizes):
    rng = np.random.default_rng(0)
    check_at(np.cross, rng.standard_normal((4, sizes[0])), rng.standard_normal(sizes[1]))


@pytest.mark.parametrize("product", [lambda w, x: x @ w, lambda w, x: w @ x.mT])
def test_a_matrix_that_serves_a_stack_gets_no_gradient_for_each_member(product):
    x, w = np.ones((500, 1, 100)), np.ones((100, 100))
    gradient(lambda w: product(w, x).sum(), w)
    tracemalloc.start()
    found = gradient(lambda w: product(w, x).sum(), w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(found, 500)
    assert peak < 10 * x.nbytes


def test_a_large_matrix_times_a_thin_one():
    rng = np.random.default_rng(0)
    x, dy = rng.random((600, 1000)), rng.random((600, 3))
    found = gradient(lambda w: np.sum(x @ w * dy), np.ones((1000, 3)))
    np.testing.assert_allclose(found, x.T @ dy)


def test_mismatched_shapes_are_refused_as_numpy_refuses_them():
    with pytest.raises(ValueError, match="mismatch"):
        gradient(lambda x: (x @ np.ones((2, 2))).sum(), np.ones((2, 2, 4)))
    with pytest.raises(ValueError, match="not aligned"):
        gradient(lambda x: np.linalg.multi_dot([x, x, x]).sum(), np.ones((3, 1)))
