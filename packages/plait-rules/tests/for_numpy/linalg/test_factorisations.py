"""Factorisations, including where their factors are not unique."""

import numpy as np
import pytest
from numpy import linalg

from plait.rules import GradientError

from ...cases import REAL, R, adjoint, case, positive_definite, table
from ...checks import check_at, gradient


def complete_qr(a):
    """The extra columns are arbitrary, but the projector onto them is not."""
    q, r = linalg.qr(a, "complete")
    return q[..., :2], q[..., 2:] @ adjoint(q[..., 2:]), r


def full_svd(a):
    u, s, vh = linalg.svd(a)
    count = s.shape[-1]
    left, right = u[..., count:], vh[..., count:, :]
    polar = u[..., :count] @ vh[..., :count, :]
    return polar, s, abs(u[..., 0]), left @ adjoint(left), adjoint(right) @ right


def leading_eigenvector(a):
    return linalg.eigh(a).eigenvectors[:, -1]


def real_spectrum(a):
    return 0.3 * a + np.diag([1, 3, 6])


def rotating(a):
    return 0.3 * a + np.array([[0, -4, 0], [1, 0, 0], [0, 0, 1]])


test_triangular = table(
    case(linalg.cholesky, R(3, 3, then=positive_definite)),
    case(linalg.cholesky, R(2, 3, 3, then=positive_definite), upper=True),
    *[case(linalg.qr, R(*shape)) for shape in [(3, 3), (4, 2), (2, 4), (2, 3, 2)]],
    case(linalg.qr, R(4, 2), "r"),
    case(linalg.qr, R(2, 3), mode="r"),
    case(linalg.qr, R(2, 3), "complete"),
    case(linalg.qr, R(3, 2), "complete", dtypes=REAL),
    case(complete_qr, R(4, 2)),
)

test_eigen = table(
    *[case(f, R(2, 3, 3), side) for f in (linalg.eigh, linalg.eigvalsh) for side in "LU"],
    case(linalg.eigh, R(1, 1)),
    case(leading_eigenvector, R(4, 4)),
    *[
        case(f, R(2, 3, 3, then=bend))
        for f in (linalg.eig, linalg.eigvals)
        for bend in (real_spectrum, rotating)
    ],
)

test_singular_values = table(
    *[case(linalg.svdvals, R(*shape)) for shape in [(3, 3), (4, 2), (2, 2, 3)]],
    case(linalg.svd, R(3, 3)),
    case(linalg.svd, R(2, 4, 2), full_matrices=False),
    case(linalg.svd, R(2, 4), False, dtypes=REAL),
    case(linalg.svd, R(2, 3), dtypes=REAL),
    case(linalg.svd, R(3, 2), dtypes=REAL),
    case(linalg.svd, R(4, 2), compute_uv=False),
    case(linalg.svd, R(3, 3), hermitian=True),
    case(linalg.svd, R(3, 3), compute_uv=False, hermitian=True),
    case(full_svd, R(4, 2)),
    case(full_svd, R(2, 2, 5)),
)


@pytest.mark.parametrize(
    "values",
    [
        linalg.eigvalsh,
        linalg.eigvals,
        linalg.svdvals,
        lambda a: linalg.eigh(a)[0],
        lambda a: linalg.eig(a)[0],
        lambda a: linalg.svd(a)[1],
    ],
)
def test_a_symmetric_function_of_repeated_values_is_right(values):
    a = np.diag([2.0, 2.0, 5.0])
    np.testing.assert_allclose(gradient(lambda a: np.sum(values(a) ** 3), a), 3 * a**2, atol=1e-12)


def test_a_simple_vector_is_right_beside_repeated_ones():
    v = np.array([1.0, 2.0, -2.0])
    found = gradient(lambda v: leading_eigenvector(np.outer(v, v))[0] ** 2, v)
    np.testing.assert_allclose(found, gradient(lambda v: v[0] ** 2 / (v @ v), v))


UNDEFINED = {
    "repeated values": (lambda a: linalg.eigh(a)[1][0, 1], np.eye(2)),
    "repeated values in its": (lambda a: linalg.svd(a)[0][0, 1], np.eye(2)),
    "values in its spectrum": (lambda a: linalg.eig(a)[1][0, 1], np.eye(2)),
    "defective": (lambda a: np.max(linalg.eigvals(a).real), np.array([[1.0, 1], [0, 1]])),
    "value of zero": (lambda a: linalg.svd(a, False)[0][0, 1], np.ones((3, 2))),
    "completes its basis": (lambda a: linalg.svd(a)[0][0, 2], np.array([[1.0], [2], [3]])),
    "phase": (lambda a: linalg.svd(a, False)[2][0, 1].imag, np.array([[1 + 1j, 2 - 1j, 3j]])),
    "linearly dependent": (lambda a: linalg.qr(a)[0][0, 1], np.ones((3, 2))),
    "mode='raw'": (lambda a: linalg.qr(a, "raw")[0][0, 0], np.eye(2)),
}


@pytest.mark.parametrize("reason", UNDEFINED)
def test_a_derivative_that_cannot_be_found_is_an_error(reason):
    with pytest.raises(GradientError, match=reason):
        gradient(*UNDEFINED[reason])


def test_a_gaussian_log_density_through_a_cholesky_factor():
    def log_density(root, x):
        factor = linalg.cholesky(root @ root.T)
        z = linalg.solve(factor, x)
        return -z @ z / 2 - np.sum(np.log(np.diagonal(factor)))

    check_at(log_density, np.array([[2, 0.3], [-0.5, 1]]), np.array([1.0, -2.0]))
