"""Derivatives of derivatives, with no confusion between levels."""

from typing import Any

import numpy as np

from plait import ad

from ._random import random_program
from ._suite import assert_close, check


@check
def differentiates_a_gradient(backend: Any) -> None:
    slope = ad.grad(lambda x: np.sin(x) * x, backend=backend)
    assert_close(ad.grad(slope, backend=backend)(0.5), 2 * np.cos(0.5) - 0.5 * np.sin(0.5))


@check
def keeps_levels_apart(backend: Any) -> None:
    def outer(x: Any) -> Any:
        return x * ad.grad(lambda y: x + y)(x) + ad.grad(lambda y: x * y * y)(x)

    assert_close(ad.grad(outer, backend=backend)(3.0), 1 + 4 * 3.0)


@check
def gives_hessians_and_their_products(backend: Any) -> None:
    def f(x: Any) -> Any:
        return x[0] * x[1] ** 2 + np.sum(x**3)

    x, expected = np.array([1.0, 2.0]), np.array([[6.0, 4.0], [4.0, 14.0]])
    assert_close(ad.hessian(f, backend=backend)(x), expected)
    assert_close(ad.hvp(f, x, np.array([1.0, -1.0]), backend=backend), expected @ [1, -1])


@check
def does_not_mask_finite_derivatives(backend: Any) -> None:
    hessian = ad.hessian(lambda x: np.sum(np.sin(x) ** 2), backend=backend)(np.zeros(2))
    assert_close(hessian, 2 * np.eye(2))


@check
def pushes_tangents_through_trees(backend: Any) -> None:
    def f(p: Any, s: Any) -> Any:
        return {"scaled": p["x"] * s, "total": np.sum(p["x"] ** 2)}

    point, tangents = ({"x": np.array([1.0, 2.0])}, 3.0), ({"x": np.array([1.0, 0.5])}, 2.0)
    value, tangent = ad.jvp(f, point, tangents, backend=backend)
    assert_close(value["scaled"], [3.0, 6.0])
    assert_close(tangent["scaled"], [5.0, 5.5])
    assert_close(tangent["total"], 4.0)


@check
def nests_through_random_programs(backend: Any) -> None:
    for seed in range(10):
        f, x = random_program(seed, length=8)
        v, step = np.cos(np.arange(x.size)).reshape(x.shape), 1e-6
        gradient = ad.grad(f, backend=backend)
        expected = (gradient(x + step * v) - gradient(x - step * v)) / (2 * step)
        assert_close(ad.hvp(f, x, v, backend=backend), expected, 1e-5)
        assert_close(ad.jvp(f, (x,), (v,), backend=backend)[1], np.sum(gradient(x) * v))
