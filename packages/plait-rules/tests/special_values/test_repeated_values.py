"""Smooth functions of a matrix, written through vectors that have no derivative there."""

import numpy as np
import pytest
import scipy.linalg
from numpy import linalg

from plait import ad
from plait.rules import GradientError
from plait.rules.scipy import linalg as la

from .engines import CACHED, assert_close, assert_matches_differences, named, on_each_engine

WEIGHTS = np.cos(np.arange(25.0) ** 1.5).reshape(5, 5)
TURN = linalg.qr(WEIGHTS[:3, :3])[0]
TWICE = np.diag([1.0, 1.0, 2.0])
ZERO_COLUMN = np.array([[3.0, 0], [1, 0], [2, 0]])


def weighed(a):
    return np.sum(a * WEIGHTS[: a.shape[-2], : a.shape[-1]]).real


def by_eigh(f, a):
    w, v = linalg.eigh((a + np.conj(a.mT)) / 2)
    return (v * f(w)[..., None, :]) @ np.conj(v.mT)


def by_eig(f, a):
    w, v = linalg.eig(a)
    return (v * f(w)) @ linalg.inv(v)


def by_svd(f, a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return (u * f(s)) @ vh


def exponential(a):
    return weighed(by_eigh(np.exp, a))


def ridge(a):
    return weighed(by_svd(lambda s: s / (s * s + 0.5), a))


def in_a_measure(a):
    w, v = la.eigh(a + a.T, np.eye(3) + a @ a.T)
    return weighed((v * np.exp(w)) @ v.T)


def whitened_on_a_plane(x):
    w, v = linalg.eigh(x @ x.T)
    kept = w > 1e-9
    return weighed((v[:, kept] / np.sqrt(w[kept])) @ v[:, kept].T)


SMOOTH = {
    "exp": (exponential, TWICE),
    "exp, turned": (exponential, TURN @ TWICE @ TURN.T),
    "exp, nearly repeated": (exponential, TURN @ np.diag([1, 1 + 1e-11, 2]) @ TURN.T),
    "exp of zeros": (exponential, np.zeros((3, 3))),
    "exp of tiny numbers": (exponential, 1e-12 * TWICE),
    "exp, complex": (exponential, TWICE + 0j),
    "exp of a stack": (exponential, [TWICE, WEIGHTS[:3, :3], np.eye(3)]),
    "exp of a pair and a triple": (exponential, np.diag([1, 1, 2, 2, 2])),
    "log, whose cotangents are zero": (lambda a: by_eigh(np.log, a)[0, 1], np.eye(3)),
    "log of small values": (lambda a: weighed(by_eigh(np.log, a * 1e-6)), TWICE),
    "one after another": (lambda a: weighed(by_eigh(np.sqrt, by_eigh(np.exp, a))), TWICE),
    "two functions": (lambda a: exponential(a) * by_eigh(np.sin, a)[0, 0], TWICE),
    "generalised": (in_a_measure, TWICE),
    "beside a threshold": (whitened_on_a_plane, np.eye(4, 2)),
    "defective": (lambda a: np.sum(linalg.eigvals(a) ** 3).real, [[1, 1], [0, 1]]),
    "a double root": (lambda p: np.sum(np.exp(np.roots(p))).real, [1, -2, 1]),
    "a double root at zero": (lambda p: np.sum(np.exp(np.roots(p))).real, [1, 2, 0, 0]),
    "a power of the identity": (lambda a: weighed(la.fractional_matrix_power(a, 0.3)), np.eye(3)),
    "a power, in its exponent": (lambda t: weighed(la.fractional_matrix_power(TWICE, t)), 2),
    "a whole power of zeros": (lambda a: weighed(la.fractional_matrix_power(a, 1)), 0 * TWICE),
    "polar factor of a rotation": (lambda a: weighed(by_svd(np.ones_like, a)), TURN),
    "zero column": (ridge, ZERO_COLUMN),
    "zero row": (ridge, ZERO_COLUMN.T),
    "zero column, complex": (ridge, ZERO_COLUMN * (1 + 1j)),
    "equal columns": (ridge, np.ones((3, 2))),
    "zero matrix": (ridge, np.zeros((3, 2))),
    "square of rank one": (ridge, np.ones((3, 3))),
    "zero cotangents": (lambda a: by_svd(np.sin, a)[2, 1], [[1, 0], [0, 0], [0, 0]]),
}


@on_each_engine
@named(SMOOTH)
def test_the_gradient_is_that_of_the_whole_function(f, x, engine):
    assert_matches_differences(f, x, engine)


@on_each_engine
@pytest.mark.parametrize("a", [TWICE, np.array([[1.0, 0, 1], [0, 1, 2], [0, 0, 3]])])
def test_an_exponential_by_eig(a, engine):
    """Differences would meet defective matrices, at which the value itself is wrong."""
    found = ad.grad(lambda a: weighed(by_eig(np.exp, a)), backend=engine)(a)
    assert_close(found, scipy.linalg.expm_frechet(a.T, WEIGHTS[:3, :3])[1], 1e-7)


@on_each_engine
def test_single_precision_is_kept(engine):
    found = ad.grad(exponential, backend=engine)(TWICE.astype(np.float32))
    assert found.dtype == np.float32
    assert_close(found, ad.grad(exponential, backend=ad.FiniteDiff())(TWICE), 1e-3)


@on_each_engine
def test_the_square_root_of_a_matrix_whose_rank_cannot_rise(engine):
    found = ad.grad(lambda x: weighed(la.sqrtm(x @ x.T)), backend=engine)(np.eye(3, 2))

    def by_its_factor(x):
        return weighed(x @ linalg.solve(la.sqrtm(x.T @ x), x.T))

    assert_close(found, ad.grad(by_its_factor, backend=ad.FiniteDiff())(np.eye(3, 2)), 1e-7)


def test_scipy_code_that_is_written_through_svd():
    assert_matches_differences(lambda a: weighed(scipy.linalg.polar(a)[1]), np.eye(3), CACHED)


@on_each_engine
def test_every_derivative_of_the_interface_is_settled(engine):
    def log(a):
        return by_eigh(np.log, a)

    a, direction = np.eye(2), WEIGHTS[:2, :2]
    expected = (direction + direction.T) / 2
    matrix = ad.jacobian(log, backend=engine)(a)
    assert_close(np.tensordot(matrix, direction), expected, 1e-8)
    assert_close(ad.jvp(log, (a,), (direction,), backend=engine)[1], expected, 1e-8)
    assert_close(ad.vjp(log, a, backend=engine)[1](direction)[0], expected, 1e-8)
    gradient, _ = ad.grad(lambda a: (weighed(log(a)), linalg.eigh(a)), has_aux=True)(a)
    assert_close(gradient, expected, 1e-8)


@on_each_engine
def test_the_stiffness_of_a_material_at_rest(engine):
    def energy(f):
        return np.sum(np.log(linalg.eigvalsh(f.T @ f)) ** 2) / 8

    direction = WEIGHTS[:2, :2]
    expected = (direction + direction.T) / 2
    stiffness = ad.hessian(energy, backend=engine)(np.eye(2))
    assert_close(np.tensordot(stiffness, direction), expected, 1e-6)
    assert_close(ad.hvp(energy, np.eye(2), direction, backend=engine), expected, 1e-6)


@on_each_engine
def test_a_second_derivative_through_the_vectors(engine):
    found = ad.hvp(exponential, TWICE, WEIGHTS[:3, :3], backend=engine)
    expected = ad.hvp(lambda a: weighed(la.expm((a + a.T) / 2)), TWICE, WEIGHTS[:3, :3])
    assert_close(found, expected, 1e-5)


NOT_SMOOTH = {
    "the least value": (lambda a: linalg.eigh(a)[0][0], TWICE),
    "the middle value": (lambda a: linalg.eigh(a)[0][1], np.eye(3)),
    "a faint kink": (lambda a: exponential(a) + 1e-3 * linalg.eigh(a)[0][0], TWICE),
    "a vector": (lambda a: linalg.eigh(a)[1][0, 0] ** 2, TWICE),
    "a singular vector": (lambda a: linalg.svd(a)[0][0, 0] ** 2, np.eye(2)),
    "polar factor of low rank": (lambda a: weighed(by_svd(np.ones_like, a)), ZERO_COLUMN),
    "an even function at zero": (
        lambda a: weighed(by_svd(np.cos, a)),
        ZERO_COLUMN,
    ),
    "a defective value": (lambda a: np.max(linalg.eigvals(a).real), [[1, 1], [0, 1]]),
}


@on_each_engine
@named(NOT_SMOOTH)
def test_a_function_with_no_derivative_is_an_error(f, x, engine):
    with pytest.raises(GradientError, match="have no limit, at test_repeated_values"):
        ad.grad(f, backend=engine)(np.array(x, float))


@on_each_engine
def test_a_function_that_does_not_repeat_itself_is_an_error(engine):
    rng = np.random.default_rng(0)
    with pytest.raises(GradientError, match="another value"):
        ad.grad(lambda a: exponential(a) * rng.random(), backend=engine)(TWICE)


@on_each_engine
def test_further_runs_leave_the_arguments_alone(engine):
    def counted(a, calls):
        calls += 1
        return exponential(a)

    calls = np.zeros(1, int)
    ad.grad(counted, backend=engine)(TWICE, calls)
    assert calls == 1


@on_each_engine
def test_unused_vectors_of_values_that_differ_by_rounding_cost_no_further_run(engine):
    runs = []

    def leading(v):
        runs.append(1)
        return linalg.eigh(np.outer(v, v))[1][0, -1] ** 2

    ad.grad(leading, backend=engine)(WEIGHTS[1])
    assert len(runs) == 1
