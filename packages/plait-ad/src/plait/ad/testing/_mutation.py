"""Writes and views are differentiated as NumPy runs them."""

from typing import Any

import numpy as np

from plait import ad

from ._random import random_program
from ._suite import assert_close, assert_gradient, check, raises, require


@check
def forgets_what_is_overwritten(backend: Any) -> None:
    def f(x: Any) -> Any:
        y = x * x * x
        y[0], y[2:] = 1.0, x[:1]
        return np.sum(y)

    assert_gradient(backend, f, [1, 2, 3], [1, 12, 0])


@check
def shows_a_write_to_every_alias(backend: Any) -> None:
    def f(x: Any) -> Any:
        y = np.copy(x)
        square, last = y.reshape(2, 2), y[3:]
        square.T[1] *= x[0]
        return np.sum(y) + last[0]

    assert_gradient(backend, f, [2, 3, 4, 5], [14, 2, 1, 4])


@check
def is_unmoved_by_later_changes(backend: Any) -> None:
    def f(x: Any) -> Any:
        c, at = np.array([2.0, 3.0]), np.array([1, 1])
        y = np.exp(x)
        total = np.sum(y * c) + np.sum(x[at])
        y[:], c[:], at[:] = 0.0, 0.0, 0
        return total

    assert_gradient(backend, f, [0, 0], [2, 5])


@check
def keeps_a_slice_whose_bound_changes_later(backend: Any) -> None:
    def f(x: Any) -> Any:
        start = np.array(0)
        part, y = x[start::3], x * 1
        y[start::3] = 0
        start += 1
        return 10 * part.sum() + y.sum()

    assert_gradient(backend, f, [1] * 6, [10, 1, 1] * 2)


@check
def lets_the_last_repeated_write_stand(backend: Any) -> None:
    def f(x: Any) -> Any:
        y = np.zeros_like(x)
        y[[1, 1, 0]] = x
        np.add.at(y, [2, 2, 2], x)
        return y @ np.array([1.0, 10.0, 100.0])

    assert_gradient(backend, f, [1, 2, 3], [100, 110, 101])


@check
def writes_to_out(backend: Any) -> None:
    def f(x: Any) -> Any:
        y = np.ones_like(x)
        np.multiply(x, x, out=y, where=x > 0)
        np.cumsum(y, out=y)
        return np.sum(y)

    assert_gradient(backend, f, [1, -2, 3], [6, 0, 6])


@check
def leaves_the_callers_tree_alone(backend: Any) -> None:
    def f(p: Any) -> Any:
        p["x"] *= 3.0
        p["extra"] = 1
        return np.sum(p["x"] ** 2)

    tree = {"x": np.array([1.0, 2.0])}
    assert_close(ad.grad(f, backend=backend)(tree)["x"], [18.0, 36.0])
    require(list(tree) == ["x"] and list(tree["x"]) == [1.0, 2.0], "the caller's tree is as it was")


@check
def keeps_an_argument_apart_from_its_original(backend: Any) -> None:
    def f(x: Any, original: Any) -> Any:
        total = np.sum(x * x)
        original[:] = 0.0
        return total

    x = np.array([1.0, 2.0])
    assert_close(ad.grad(f, backend=backend)(x, x), [2.0, 4.0])


@check
def keeps_a_pullback_right_after_outside_changes(backend: Any) -> None:
    x, c = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    value, pullback = ad.vjp(lambda x: np.exp(x * x * c), x, backend=backend)
    expected = value * 2 * x * c
    for array in (x, c, value, pullback(np.ones(2))[0]):
        array[:] = 0.0
    assert_close(pullback(np.ones(2))[0], expected)


@check
def refuses_writes_that_numpy_refuses(backend: Any) -> None:
    def f(x: Any) -> Any:
        np.broadcast_to(x, (2, 2))[0, 0] = 1.0
        return np.sum(x)

    with raises(ValueError, "read-only"):
        ad.grad(f, backend=backend)(np.ones(2))


@check
def agrees_with_finite_differences_on_random_programs(backend: Any) -> None:
    for seed in range(40):
        f, x = random_program(seed)
        value, gradient = ad.value_and_grad(f, backend=backend)(x)
        try:
            assert_close(value, f(x.copy()), 1e-12)
            assert_close(gradient, ad.grad(f, backend=ad.FiniteDiff())(x), 1e-6)
        except AssertionError as error:
            raise AssertionError(f"random_program({seed}): {error}") from error
