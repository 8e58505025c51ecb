"""Distances between points, and rotations."""

import tracemalloc

import numpy as np
import pytest
from scipy import spatial
from scipy.spatial import distance
from scipy.spatial.transform import Rotation, Slerp

from plait import ad
from plait.rules import NoRuleError
from plait.rules.scipy.spatial import distance as stand_ins

from ..checks import ENGINE
from .directions import GENERAL, check_along, random

A, B, WEIGHTS = random(5, 3), random(4, 3), np.array([0.5, 1.0, 2.5])


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        *[(name, {}) for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev")],
        *[(name, {}) for name in ("cosine", "correlation", "braycurtis")],
        *[("minkowski", {"p": p}) for p in (0.7, 3)],
    ],
)
def test_metrics_with_weights(metric, options):
    def f(a, b, w):
        return stand_ins.cdist(a, b, metric, w=w, **options), stand_ins.pdist(a, metric, **options)

    check_along(f, A, B, WEIGHTS, backend=ENGINE)


def into_a_buffer(a, b):
    buffer = np.empty((5, 4))
    distance.cdist(a, b, out=buffer)
    return buffer


DISTANCES = {
    "seuclidean": lambda a, b: (distance.cdist(a, b, "se"), distance.pdist(a, "se", V=b[0] ** 2)),
    "mahalanobis": lambda a, b: (
        distance.pdist(a, "mahalanobis"),
        distance.cdist(a, a, "mahalanobis", VI=4 * np.eye(3) + b[:3] / 2),
    ),
    "a function": lambda a, b: distance.pdist(a, lambda u, v: np.sum(b[0] * (u - v) ** 2)),
    "squareform": lambda a, b: (
        distance.squareform(distance.pdist(a)),
        distance.squareform(b[:3], checks=False),
    ),
    "coincident": lambda a, _: [
        distance.cdist(a, a, "minkowski", p=p) for p in (1, 1.5, 2, np.inf)
    ],
    "distance_matrix": lambda a, b: (
        spatial.distance_matrix(a, a),
        spatial.distance_matrix(a, b, 3),
    ),
    "two points": lambda a, b: distance.euclidean(a[0], b[0]) * distance.cosine(a[1], b[1]),
    "out": into_a_buffer,
    "none": lambda a, b: (distance.cdist(a[:0], b), distance.pdist(a[:1]), a + b[0]),
}


@pytest.mark.filterwarnings("ignore:.*deprecated in favor:DeprecationWarning")
@pytest.mark.parametrize("name", DISTANCES)
def test_scipys_own_distances(name):
    check_along(DISTANCES[name], A, B, order=1 + (name == "mahalanobis"))


@pytest.mark.parametrize("gap", [1e-3, 1e-12])
def test_close_points_far_from_the_origin_keep_their_digits(gap):
    points = np.concatenate([A, A[:1] + gap * B[:1]]) + (1e6 if gap > 1e-6 else 0)
    differences = points[:, None] - points
    lengths = np.linalg.norm(differences, axis=-1, keepdims=True)
    expected = np.sum(differences / np.where(lengths, lengths, 1), axis=1)
    found = ad.grad(lambda x: distance.pdist(x).sum(), backend=GENERAL)(points)
    np.testing.assert_allclose(found, expected, atol=1e-11)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_memory_does_not_grow_with_the_features(metric):
    gradient = ad.grad(lambda x: distance.cdist(x, x, metric).sum(), backend=GENERAL)
    gradient(A)
    points = random(300, 40)
    tracemalloc.start()
    gradient(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 8 * len(points) ** 2


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: distance.pdist(a, "canberra"), "'canberra' has no rule.*a function of two"),
        (lambda a: distance.pdist(A, "minkowski", p=2 + a[0, 0] ** 2), "power p"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(NoRuleError, match=message):
        ad.grad(lambda a: f(a).sum(), backend=GENERAL)(A)


def replaced(v):
    rotations = Rotation.identity(3)
    rotations[1] = Rotation.from_rotvec(v[0])
    return Rotation.concatenate([rotations, rotations[1:].inv()]).as_quat()


TURN = Rotation.from_euler("xy", [0.3, 2.9])
ROTATIONS = {
    "apply": lambda v: Rotation.from_rotvec(v[0]).apply(v + A[:4]),
    "apply each": lambda v: Rotation.from_rotvec(v, degrees=True).apply(A[0], inverse=True),
    "compose": lambda v: (TURN.inv() * Rotation.from_rotvec(v) * TURN).as_rotvec(),
    "euler": lambda v: Rotation.from_euler("ZYX", v).as_euler("xyz", degrees=True),
    "quaternion": lambda v: Rotation.from_quat([-2, *v[0]], scalar_first=True).as_quat(True),
    "matrix": lambda v: Rotation.from_matrix(TURN.as_matrix() + v[:3] / 9).as_matrix(),
    "valid matrix": lambda v: Rotation.from_matrix(
        Rotation.from_rotvec(v).as_matrix(), assume_valid=True
    ).as_quat(),
    "mrp": lambda v: (Rotation.from_mrp(v) ** 0.3).as_mrp(),
    "davenport": lambda v: Rotation.from_davenport(np.eye(3), "e", v[0]).as_davenport(
        np.eye(3)[::-1], "e"
    ),
    "magnitude": lambda v: (Rotation.from_rotvec(v) * TURN).magnitude(),
    "mean": lambda v: Rotation.from_rotvec(v).mean(1 + v[:, 0] ** 2).as_matrix(),
    "stacks": lambda v: Rotation.from_rotvec(v.reshape(2, 2, 3)).inv().as_rotvec(),
    "slerp": lambda v: Slerp(range(4), Rotation.from_rotvec(v))(1.4 + v[0, 0] / 9).as_matrix(),
    "replaced": replaced,
}


@pytest.mark.parametrize("scale", [0, 1])
@pytest.mark.parametrize("name", ROTATIONS)
def test_rotations(name, scale):
    is_second_order = not scale and name in ("apply", "compose", "matrix")
    check_along(ROTATIONS[name], B * scale, order=1 + is_second_order, rtol=1e-5)


def test_aligned_vectors():
    def f(a, b):
        rotation, distance = Rotation.align_vectors(a, b, [1, 2, 3, 4])
        return rotation.as_quat(), np.float64(distance)

    check_along(f, A[:4], B, order=1)


def test_a_constant_whose_memory_cython_owns_is_a_constant():
    matrix = TURN.as_matrix()
    gradient = ad.grad(lambda x: np.sum(x * matrix), backend=GENERAL)(np.eye(3))
    np.testing.assert_array_equal(gradient, matrix)
