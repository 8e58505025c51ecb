import numpy as np
import pytest

from plait import ad
from plait.ad import testing


@pytest.mark.parametrize("check", testing.checks("core"), ids=lambda check: check.__name__)
def test_passes_the_core_of_the_suite(check):
    check(ad.FiniteDiff())


def test_extra_evaluations_run_on_copies_of_all_arguments():
    def f(x, rng, counter):
        counter += 1
        return np.sum(x * rng.random(2))

    rng, counter = np.random.default_rng(0), np.zeros(1)
    gradient = ad.grad(f, backend=ad.FiniteDiff())(np.ones(2), rng, counter)
    np.testing.assert_allclose([*gradient, rng.random()], np.random.default_rng(0).random(3))
    assert counter == 1


def test_is_accurate_in_single_precision_and_at_any_scale():
    x = np.array([1e-2, 1.0, 1e6], np.float32)
    gradient = ad.grad(lambda x: np.sum(np.log(x)), backend=ad.FiniteDiff())(x)
    np.testing.assert_allclose(gradient, 1 / x, rtol=1e-5)


def test_gives_second_derivatives():
    hessian = ad.hessian(lambda x: x[0] * np.sin(x[1]), backend=ad.FiniteDiff())(np.ones(2))
    np.testing.assert_allclose(hessian, [[0, np.cos(1)], [np.cos(1), -np.sin(1)]], atol=1e-5)
    _, tangent = ad.jvp(np.sin, (np.ones(2),), (np.arange(2.0),), backend=ad.FiniteDiff())
    np.testing.assert_allclose(tangent, [0, np.cos(1)], atol=1e-5)
