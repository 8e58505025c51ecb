"""What every engine does: values, gradients, trees, ties, dtypes, constants and errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import ad, rules

from ._suite import assert_close, assert_gradient, check, raises, require


@dataclass(frozen=True)
class Affine:
    weight: Any
    bias: Any
    name: str = "affine"


@check
def gives_the_value_and_gradient(backend: Any) -> None:
    x = np.array([0.5, 2.0])
    assert_gradient(backend, lambda x: np.sum(np.sin(x) * x), x, np.cos(x) * x + np.sin(x))


@check
def differentiates_a_number(backend: Any) -> None:
    gradient = ad.grad(lambda x: x * x * x, backend=backend)(2.0)
    require(isinstance(gradient, float), "a float has a float gradient")
    assert_close(gradient, 12.0)


@check
def sums_broadcast_axes(backend: Any) -> None:
    assert_gradient(backend, lambda x: np.sum(x * np.ones((4, 1, 3))), [[1], [2]], [[12], [12]])


@check
def differentiates_matrix_products(backend: Any) -> None:
    a, w = np.arange(6.0).reshape(2, 3), np.ones((3, 2))
    assert_gradient(backend, lambda w: np.sum((a @ w) ** 2), w, 2 * a.T @ a @ w)


@check
def adds_repeated_reads(backend: Any) -> None:
    assert_gradient(backend, lambda x: np.sum(x[[0, 0, 2]]) + x[0], [1, 2, 3], [3, 0, 1])


@check
def follows_control_flow(backend: Any) -> None:
    def square_root(x: Any) -> Any:
        root = x[0]
        while np.abs(root * root - x[0]) > 1e-14:
            root = (root + x[0] / root) / 2
        return root

    assert_gradient(backend, square_root, [4.0], [0.25])


@check
def has_no_limit_on_length(backend: Any) -> None:
    def long(x: Any) -> Any:
        y = x[0]
        for _ in range(3000):
            y = y * 1.0
        return y

    assert_gradient(backend, long, [1.0], [1.0])


@check
def mirrors_the_tree(backend: Any) -> None:
    tree = {"layer": Affine(np.array([1.0, 2.0]), None), "scale": [3.0], "count": 2, "idle": 1.0}

    def f(p: Any) -> Any:
        return np.sum(p["layer"].weight) * p["scale"][0] * p["count"]

    grads = ad.grad(f, backend=backend)(tree)
    require(type(grads["layer"]) is Affine, "the gradient has the argument's types")
    assert_close(grads["layer"].weight, [6.0, 6.0])
    assert_close(grads["scale"][0], 6.0)
    assert_close(grads["idle"], 0.0)
    untrained = grads["count"], grads["layer"].bias, grads["layer"].name
    require(untrained == (None, None, None), "what does not train has the gradient None")


@check
def totals_a_tie_at_its_first_occurrence(backend: Any) -> None:
    w = np.array([1.0, 2.0])
    first, second = ad.grad(lambda p: np.sum(p[0] * p[1]), backend=backend)([w, w])
    assert_close(first, 2 * w)
    require(second is None, "the second occurrence has the gradient None")
    assert_close(ad.grad(lambda p: p[0] * p[1] * p[1], backend=backend)([2.0, 2.0]), [4.0, 8.0])


@check
def holds_other_arguments_and_closures_constant(backend: Any) -> None:
    x = np.array([1.0, 2.0])
    assert_close(ad.grad(lambda a, b: np.sum(a * b * x), backend=backend)(x, x), x * x)
    both = ad.grad(lambda a, b: np.sum(a * b * b), (0, 1), backend=backend)(x, x)
    assert_close(both, [x * x, 2 * x * x])


@check
def reads_constants_afresh(backend: Any) -> None:
    c = np.array([1.0, 2.0])
    gradient = ad.grad(lambda x: np.sum(x * c), backend=backend)
    gradient(np.ones(2))
    c[0] = 5.0
    assert_close(gradient(np.ones(2)), [5.0, 2.0])


@check
def passes_keywords_and_aux(backend: Any) -> None:
    def f(scale: float, x: Any, *, power: int) -> Any:
        return scale * np.sum(x**power), {"doubled": 2 * x, "note": "kept"}

    evaluate = ad.value_and_grad(f, 1, has_aux=True, backend=backend)
    (value, aux), gradient = evaluate(3.0, np.array([1.0, 2.0]), power=2)
    assert_close(value, 15.0)
    assert_close(gradient, [6.0, 12.0])
    require(type(aux["doubled"]) is np.ndarray and aux["note"] == "kept", "aux is plain")


@check
def keeps_single_precision(backend: Any) -> None:
    x = np.array([1, 2], np.float32)
    value, gradient = ad.value_and_grad(lambda x: np.sum(x * x * 0.5), backend=backend)(x)
    mixed = ad.grad(lambda x: np.sum(x * np.ones(2)), backend=backend)(x)
    require(value.dtype == gradient.dtype == mixed.dtype == np.float32, "float32 stays float32")
    assert_close(gradient, x, 1e-5)


@check
def follows_the_complex_convention(backend: Any) -> None:
    z = np.array([1 + 2j, 3 - 1j])
    assert_close(ad.grad(lambda z: np.sum(np.abs(z * 2j) ** 2), backend=backend)(z), 8 * z)


@check
def gives_gradients_their_own_memory(backend: Any) -> None:
    a, b = np.ones(3), np.ones(3)
    da, db = ad.grad(lambda p: np.sum(p[0] + p[1]), backend=backend)([a, b])
    da *= 2
    assert_close(db, [1.0, 1.0, 1.0])
    seed = np.ones(3)
    (same,) = ad.vjp(lambda x: x, a, backend=backend)[1](seed)
    require(not np.shares_memory(same, seed) and not np.shares_memory(same, a), "it is a copy")


@check
def lets_a_pullback_be_called_again(backend: Any) -> None:
    x = np.array([1.0, 2.0])
    value, pullback = ad.vjp(lambda x: x * x, x, backend=backend)
    assert_close(value, [1.0, 4.0])
    assert_close(pullback(np.array([1.0, 0.0]))[0], [2.0, 0.0])
    assert_close(pullback(np.array([0.0, 1.0]))[0], [0.0, 4.0])


@check
def lays_out_jacobians(backend: Any) -> None:
    jacobian = ad.jacobian(lambda x: x[:, None] * np.arange(3.0), backend=backend)(np.ones(2))
    assert_close(jacobian, np.eye(2)[:, None, :] * np.arange(3.0)[:, None])


@check
def knows_when_it_differentiates(backend: Any) -> None:
    gradient = ad.grad(lambda x: x * (2.0 if rules.within_gradient() else 3.0), backend=backend)
    assert_close(gradient(1.0), 2.0)
    require(not rules.within_gradient(), "within_gradient is false afterwards")


@check
def refuses_what_has_no_gradient(backend: Any) -> None:
    with raises(TypeError, "scalar"):
        ad.grad(lambda x: x * 2, backend=backend)(np.ones(2))
    with raises(TypeError, "nothing to differentiate"):
        ad.grad(lambda x: x * 2.0, backend=backend)(3)
