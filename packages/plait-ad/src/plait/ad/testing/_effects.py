"""Recomputation, NaN detection, threads and exceptions."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from plait import ad, rules

from ._suite import assert_close, assert_gradient, check, raises, require


@check
def checkpoints_a_closure(backend: Any) -> None:
    def f(x: Any) -> Any:
        inner = ad.checkpoint(lambda h: np.sin(h) * x)
        return np.sum(inner(2 * x))

    x = np.array([0.5, 1.0])
    assert_gradient(backend, f, x, 2 * np.cos(2 * x) * x + np.sin(2 * x))


@check
def checkpoints_a_closure_over_the_variable_of_a_loop(backend: Any) -> None:
    def f(x: Any) -> Any:
        for scale in (2.0, 3.0, 5.0):
            x = ad.checkpoint(lambda h: np.sin(h) * scale)(x)  # noqa: B023
        return np.sum(x) * scale

    assert_gradient(backend, f, np.zeros(2), [150, 150])  # Every scale gives the same value here.


@check
def replays_effects_in_a_checkpoint(backend: Any) -> None:
    rng = np.random.default_rng(0)

    def noisy(x: Any) -> Any:
        return x * rules.once(lambda: rng.random(3))

    gradient = ad.grad(lambda x: np.sum(ad.checkpoint(noisy)(x)), backend=backend)(np.ones(3))
    assert_close([*gradient, rng.random()], np.random.default_rng(0).random(4))


@check
def refuses_a_recomputation_that_differs(backend: Any) -> None:
    rng = np.random.default_rng(0)
    noisy = ad.checkpoint(lambda x: x * rng.random(3))
    with raises(rules.GradientError, "another value"):
        ad.grad(lambda x: np.sum(noisy(x)), backend=backend)(np.ones(3))


@check
def finds_the_first_nan(backend: Any) -> None:
    with ad.detect_nans(), np.errstate(all="ignore"):
        with raises(FloatingPointError, "log", "forward"):
            ad.grad(lambda x: np.sum(np.exp(np.log(x))), backend=backend)(np.array([1.0, -1.0]))
        with raises(FloatingPointError, "power", "backward"):
            ad.grad(lambda p: np.sum((-2.0) ** p), backend=backend)(np.array([2.0]))


@check
def leaves_nothing_on_after_an_exception(backend: Any) -> None:
    def f(x: Any) -> Any:
        raise KeyError(np.sum(x * x))

    with raises(KeyError):
        ad.grad(f, backend=backend)(np.ones(2))
    require(not rules.within_gradient(), "within_gradient is false afterwards")
    assert_gradient(backend, lambda x: np.sum(x * x), [1, 2], [2, 4])


@check
def runs_in_several_threads_at_once(backend: Any) -> None:
    x, together = np.array([1.0, 2.0]), threading.Barrier(3, timeout=60)

    def f(x: Any, scale: float) -> Any:
        y = x * scale
        together.wait()
        return np.sum(y * x)

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(ad.grad(f, backend=backend), [x] * 3, [1.0, 2.0, 3.0]))
    assert_close(found, [2 * x, 4 * x, 6 * x])
