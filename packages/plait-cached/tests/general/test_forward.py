"""Forward mode on the general tier. The tables of plait-rules check it on every rule."""

import tracemalloc

import numpy as np
import pytest
import scipy.special

from plait import ad, rules
from plait.ad import testing
from plait.cached import Cached
from plait.tracker import Tracker

GENERAL = Cached(native=False)
X = np.array([0.3, 0.5, 0.9, 1.4])


def forward(f):
    return ad.jacobian(f, mode="forward", backend=GENERAL)


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_with_writes_agree_with_reverse_mode(seed):
    f, x = testing.random_program(seed, 20)
    np.testing.assert_allclose(forward(f)(x), ad.grad(f, backend=Tracker())(x), 1e-9, 1e-12)


def test_memory_does_not_grow_with_the_length_of_a_loop():
    def peak(steps):
        def f(x):
            level = 1.0
            for _ in range(steps):
                y = np.zeros(4)
                y[1:] = np.sin(x[:-1] * level)
                x, level = x + y / steps, np.cos(level) + y.sum() / 9
            return x

        tracemalloc.start()
        ad.jvp(f, (X,), (X,), backend=GENERAL)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(1)
    assert peak(1200) < 1.5 * peak(200)


@pytest.mark.parametrize("outer", ["forward", "reverse"])
@pytest.mark.parametrize("inner", ["forward", "reverse"])
def test_the_modes_nest_in_any_order(inner, outer):
    def f(x):
        y = x * x[0]
        y[1:] += np.sort(y)[:-1] * np.linalg.norm(x)
        slope = ad.jvp(lambda z: z * z * x, (x,), (x,))[1]  # It must not see the other x.
        return np.sum(np.sin(y) * slope)

    def plain(x):
        y = x * x[0]
        y[1:] += np.sort(y)[:-1] * np.linalg.norm(x)
        return np.sum(np.sin(y) * 2 * x**3)

    found = ad.jacobian(ad.jacobian(f, mode=inner), mode=outer, backend=GENERAL)(X)
    np.testing.assert_allclose(found, ad.hessian(plain, backend=Tracker())(X), 1e-10)


def test_kinks_and_infinite_slopes_are_as_in_reverse_mode():
    def f(x):
        safe = np.where(x > 0, np.log(x), 0)
        return np.stack([np.sqrt(x), x * np.sqrt(x), abs(x), np.maximum(x, 0), safe])

    x = np.array([0.0, 4.0])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(forward(f)(x), ad.jacobian(f, mode="reverse")(x))


@rules.primitive
def blur(x):
    return scipy.special.struve(0, 1.0) * np.cumsum(x)


@rules.rrule(blur)
def blur_rule(x):
    def pullback(dy):  # Compiled code with no rule, so that it cannot be transposed.
        sums = np.cumsum(dy[::-1])[::-1]
        return (scipy.special.struve(0, 1.0) * scipy.special.agm(sums, sums),)

    return blur(x), pullback


@pytest.mark.parametrize("mode", ["auto", "forward"])
def test_a_pullback_that_has_no_derivative_is_called_row_by_row(mode):
    found = ad.jacobian(lambda s: blur(s * np.ones(8)), mode=mode, backend=GENERAL)(2.0)
    np.testing.assert_allclose(found, scipy.special.struve(0, 1.0) * np.arange(1, 9))


def test_a_value_with_no_derivative_is_an_error_only_if_it_is_used():
    @rules.primitive
    def odd(x):
        return x

    def refuse(dy):
        raise rules.NoRuleError("odd has no derivative.")

    rules.rrule(odd)(lambda x: (x, refuse))
    np.testing.assert_array_equal(forward(lambda x: (odd(x), 2 * x)[1])(X), 2 * np.eye(4))
    with pytest.raises(rules.NoRuleError, match="odd"):
        forward(lambda x: 2 * odd(x))(X)


def test_a_step_that_is_right_only_for_some_uses_is_checked_by_its_uses():
    def leading(x):
        u, s, _ = np.linalg.svd(np.outer(x, [1.0, 2.0]) + np.eye(4, 2))
        u[:, 0] *= s[0]
        return u[:, 0] ** 2

    np.testing.assert_allclose(forward(leading)(X), ad.jacobian(leading, mode="reverse")(X), 1e-9)
    with pytest.raises(rules.GradientError, match="completes its basis"):
        forward(lambda x: np.linalg.svd(np.outer(x, [1.0, 2.0]) + np.eye(4, 2))[0][0])(X)


@pytest.mark.parametrize("engine", [GENERAL, Tracker()])
@pytest.mark.parametrize("mode", ["forward", "auto"])
def test_a_pullback_may_iterate(mode, engine):
    matrix = 3 * np.eye(4) - np.roll(np.eye(4), 1, 0) - np.roll(np.eye(4), -1, 0)

    def conjugate_gradients(b):  # They take one step if all of b is the same.
        x, residual, direction = 0 * b, b, b
        while (size := residual @ residual) > 1e-24:
            step = size / (direction @ matrix @ direction)
            x, residual = x + step * direction, residual - step * (matrix @ direction)
            direction = residual + (residual @ residual) / size * direction
        return x

    @rules.primitive
    def solve(b):
        return conjugate_gradients(b)

    rules.rrule(solve)(lambda b: (solve(b), lambda dy: (conjugate_gradients(dy),)))
    found = ad.jacobian(lambda b: np.tile(solve(b), 3), mode=mode, backend=engine)(X)
    np.testing.assert_allclose(found, np.tile(np.linalg.inv(matrix), (3, 1)))


def test_a_real_argument_has_no_complex_tangent():
    with pytest.raises(TypeError, match="is complex, and the argument is real"):
        ad.jvp(np.sin, (X,), (1j * X,))


def test_a_pullback_that_clips_is_not_differentiated():
    @rules.primitive
    def clipping(x):
        return x + 0

    rules.rrule(clipping)(lambda x: (clipping(x), lambda dy: (np.clip(dy, -1, 1),)))
    np.testing.assert_array_equal(forward(clipping)(X), np.eye(4))
    tall = ad.jacobian(lambda x: np.tile(clipping(x), 3))
    np.testing.assert_array_equal(tall(X), np.tile(np.eye(4), (3, 1)))
    with pytest.raises(rules.GradientError, match="linear in its cotangent"):
        ad.jvp(clipping, (X,), (X,), backend=Tracker())
