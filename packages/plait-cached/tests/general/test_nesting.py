"""Derivatives of derivatives, for code that only this engine can run."""

import math

import numpy as np
import pytest

from plait import ad, rules
from plait.cached import Cached
from plait.tracker import Tracker, param

ENGINE = Cached()


def grad(f):
    return ad.grad(f, backend=ENGINE)


def normal_likelihood(p, data):
    mean, deviation = float(p[0]), math.exp(p[1])
    terms = np.zeros(len(data))
    for at, value in enumerate(data):
        terms[at] = math.log(deviation) + 0.5 * ((value - mean) / deviation) ** 2
    return math.fsum(terms)


def test_the_hessian_gives_the_textbook_standard_errors():
    data = np.random.default_rng(0).normal(1, 2, 12)
    best = np.array([data.mean(), np.log(data.std())])
    hessian = ad.hessian(normal_likelihood, backend=ENGINE)(best, data)
    np.testing.assert_allclose(hessian, [[12 / data.var(), 0], [0, 24]], atol=1e-12)


def polar(p):
    out = np.empty(2)
    out[0], out[1] = p[0] * math.cos(p[1]), p[0] * math.sin(p[1])
    return out


def test_jacobian_and_jvp_agree_with_the_closed_form():
    p, v = np.array([2.0, 0.3]), np.array([0.5, -1.0])
    expected = np.array([[np.cos(0.3), -2 * np.sin(0.3)], [np.sin(0.3), 2 * np.cos(0.3)]])
    np.testing.assert_allclose(ad.jacobian(polar, backend=ENGINE)(p), expected)
    np.testing.assert_allclose(ad.jvp(polar, (p,), (v,), backend=ENGINE)[1], expected @ v)


def test_third_and_fourth_derivatives():
    def f(x):
        buffer = np.zeros(2)
        buffer[0] = math.exp(2 * x)
        buffer *= x
        return buffer[0]

    third = grad(grad(grad(f)))
    assert third(0.5) == pytest.approx((8 * 0.5 + 12) * math.e)
    assert grad(third)(0.5) == pytest.approx((16 * 0.5 + 32) * math.e)


def test_inner_and_outer_variables_are_not_confused():
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(2.0) == 1.0
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(2.0) == 4.0


def test_an_inner_call_may_write_to_the_outer_calls_array():
    def outer(x):
        shared = x * 1

        def inner(y):
            shared[0] = y * shared[1]
            return shared @ shared

        return grad(inner)(x[0]) + shared[0]

    # The result is 2 x0 x1² + x0 x1.
    np.testing.assert_allclose(grad(outer)(np.array([2.0, 3.0])), [21, 26])


def test_python_floats_stay_weak_at_every_level():
    def inner(y):
        assert (np.ones(2, np.float32) * (y * 2)).dtype == np.float32
        return y**3

    assert grad(grad(inner))(2.0) == 12.0


def test_a_primitives_rule_serves_each_level():
    @rules.primitive
    def cube(x):
        return float(np.asarray(x).astype(str)) ** 3

    rules.rrule(cube)(lambda x: (cube(x), lambda dy: (3 * dy * x * x,)))
    assert grad(grad(lambda x: cube(x) * x))(2.0) == 48.0


def test_a_pullback_outlives_later_writes_to_a_shared_buffer():
    workspace = np.zeros(2)

    def f(x):
        workspace[:] = x
        return workspace @ workspace

    pullbacks = [ad.vjp(f, np.full(2, v), backend=ENGINE)[1] for v in (1.0, 5.0)]
    workspace[:] = -1
    assert [pullback(1.0)[0][0] for pullback in pullbacks] == [2.0, 10.0]
    np.testing.assert_array_equal(workspace, [-1, -1])


@pytest.mark.parametrize(
    "outer_product", [lambda x: np.tensordot(x, x, 0), lambda x: (x[:, None] * x)[:, [0, 1]]]
)
def test_a_pullback_is_differentiated_through_a_write_to_a_view_of_a_temporary(outer_product):
    def f(x):  # 4 |x|^4
        y = outer_product(x)
        y *= 2
        return np.sum(y * y)

    def slope_along_ones(x):
        return np.sum(ad.vjp(f, x, backend=Cached(native=False))[1](1.0)[0])

    x = np.array([1.0, 2.0])
    np.testing.assert_allclose(grad(slope_along_ones)(x), 16 * (x @ x) + 32 * x.sum() * x)


def test_checkpoint_runs_plain_python_once_forward_and_once_backward():
    calls = []

    def f(x):
        scale = math.exp(x[1])

        def segment(p):
            calls.append(1)
            return polar(p) * scale

        return np.sum(ad.checkpoint(segment)(x) ** 2)

    np.testing.assert_allclose(grad(f)(np.array([2.0, 0.0])), [4, 8])
    assert len(calls) == 2


def test_checkpoint_refuses_a_value_that_it_cannot_see():
    class Opaque:
        pass

    def f(x):
        hidden = Opaque()
        hidden.scale = x
        return ad.checkpoint(lambda y: y * hidden.scale)(x)

    with pytest.raises(rules.GradientError, match="not one of its positional arguments"):
        grad(f)(2.0)


def test_detect_nans_names_the_users_line():
    def f(x):
        return math.sqrt(abs(x)) * np.log(x)

    refused = pytest.raises(FloatingPointError, match=r"numpy\.log at test_nesting\.py")
    with ad.detect_nans(), np.errstate(all="ignore"), refused:
        grad(f)(-1.0)


def test_idle_tracked_parameters_are_plain_arrays():
    weights, x = param(np.array([1.0, 2.0])), np.array([3.0, 4.0])
    np.testing.assert_array_equal(grad(lambda w: w @ x)(weights), x)
    np.testing.assert_array_equal(grad(lambda v: np.sum(weights * v) + v @ weights)(x), [2, 4])
    np.testing.assert_array_equal(grad(lambda v: weights.dot(v))(x), [1, 2])


def test_the_other_engine_may_run_on_constants():
    assert grad(lambda x: x * ad.grad(lambda y: y * y, backend=Tracker())(3.0))(1.0) == 6.0
    assert ad.grad(lambda x: x * grad(math.exp)(0.0), backend=Tracker())(5.0) == 1.0


def test_a_primitive_with_much_in_its_reach_is_still_checked():
    table = [1.0] * 5000

    @rules.primitive
    def scaled(v):
        return v * table[-1]

    rules.rrule(scaled)(lambda v: (scaled(v), lambda dy: (7 * dy,)))

    def capturing(x):
        table[-1] = x
        return scaled(x)

    assert grad(lambda x: scaled(x) + scaled(2.0))(3.0) == 7.0
    with pytest.raises(rules.GradientError, match="not one of its positional arguments"):
        grad(capturing)(3.0)


@pytest.mark.parametrize("use", [np.multiply, np.matmul, lambda w, x: np.where(w > 0, w, 1) * x])
def test_an_outer_array_may_change_after_the_inner_call_has_used_it(use):
    def penalty(w, *, engine):
        def inner(x):
            first = np.sum(np.sin(use(w, x)))
            w[1] = w[0] * 3
            w[::2] *= 2
            return first + np.sum(use(w, x) ** 2)

        return np.sum(ad.grad(inner, backend=engine)(np.arange(1.0, 4)) ** 2) + w @ w

    w = np.array([0.3, 0.5, 0.2])
    found, expected = (
        ad.grad(penalty, backend=engine)(w, engine=engine) for engine in (Cached(), Tracker())
    )
    np.testing.assert_allclose(found, expected, 1e-12)
