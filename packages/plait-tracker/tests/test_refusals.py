import copy
import logging
import math
import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special
import scipy.stats

from plait import ad, devices, rules, tracker


def write_element(x):
    buffer = np.zeros(3)
    buffer[0] = x[0]
    return buffer.sum()


def write_slice(x):
    buffer = np.zeros(3)
    buffer[:2] = x
    return buffer.sum()


def add_in_place(x):
    buffer = np.zeros(2)
    buffer += x
    return buffer.sum()


def add_at(x):
    buffer = np.zeros(2)
    np.add.at(buffer, [0, 0], x)
    return buffer.sum()


LOSSY = {
    "asarray": lambda x: np.asarray(x).sum(),
    "float": lambda x: float(x[0]),
    "math": lambda x: math.sin(x[0]),
    "array from a list": lambda x: np.array([x[0], x[1]]).sum(),
    "object array": lambda x: np.array([x[0]], dtype=object).sum(),
    "sum of a list": lambda x: np.sum([x, x]),
    "method of a plain array": lambda x: np.ones(2).dot(x),
    "full_like": lambda x: np.full_like(np.ones(2), x[0]).sum(),
    "full": lambda x: np.full(2, x[0], float).sum(),
    "out": lambda x: np.sin(x, out=np.zeros(2)).sum(),
    "swallowed by NumPy": lambda x: x.sum() * np.array_equal([x[0]], [1.0]),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)).sum(),
    "element": write_element,
    "slice": write_slice,
    "in place": add_in_place,
    "add.at": add_at,
}


@pytest.mark.parametrize("f", LOSSY.values(), ids=LOSSY)
def test_what_would_lose_the_gradient_names_the_line_and_the_ways_out(f):
    with pytest.raises(
        rules.GradientError, match=r"test_refusals.py:\d+.*zeros_like.*data.*Cached"
    ):
        ad.grad(f)(np.ones(2))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: scipy.linalg.expm(x).sum(),
        lambda x: scipy.stats.norm.logpdf(x).sum(),
        lambda x: scipy.stats.gamma(2).cdf(x).sum(),
        lambda x: scipy.special.logsumexp(x),
    ],
)
def test_scipy_functions_point_to_their_stand_ins(f):
    with pytest.raises(rules.GradientError, match=r"plait\.rules\.scipy"):
        ad.grad(f)(np.eye(2))


@pytest.mark.parametrize("cdf", [lambda x: scipy.stats.fisk.cdf(x, 2), scipy.stats.fisk(2).cdf])
def test_a_method_of_a_distribution_with_no_rule_is_named(cdf):
    with pytest.raises(rules.GradientError, match=r"stats\.fisk\.cdf.*no derivative rule.*Cached"):
        ad.grad(cdf)(1.0)


def test_a_decorated_scipy_function_with_no_rule_is_named():
    with pytest.raises(rules.GradientError, match=r"scipy\.linalg\.schur.*no derivative rule"):
        ad.grad(lambda a: scipy.linalg.schur(a)[0].sum())(np.eye(2))


def test_a_ufunc_with_no_rule_is_named():
    with pytest.raises(rules.NoRuleError, match=r"scipy.special.struve .* test_refusals.py:\d+"):
        ad.grad(lambda x: scipy.special.struve(1, x))(1.0)


def test_a_refusal_that_the_user_handles_is_not_raised_again():
    def f(x):
        with pytest.raises(rules.GradientError):
            float(x)
        return x * x

    assert ad.grad(f)(3.0) == 6.0


def test_a_tracked_number_is_no_key():
    with pytest.raises(rules.GradientError, match="as a key"):
        ad.grad(lambda x: {x: 1.0}[x])(1.0)


@pytest.mark.parametrize(
    "constant", [np.ma.array([1.0, 2.0], mask=[0, 1]), np.array([1.0, 2.0], dtype=object)]
)
def test_array_likes_with_other_arithmetic_are_refused(constant):
    with pytest.raises(rules.GradientError, match="Convert it first"):
        ad.grad(lambda x: np.sum(x * constant))(np.ones(2))


def test_an_inner_value_cannot_be_written_to_an_outer_array():
    def outer(x):
        def inner(y):
            x[0] = y
            return x.sum()

        return ad.grad(inner)(1.0)

    with pytest.raises(rules.GradientError, match="inner gradient call"):
        ad.grad(outer)(np.ones(2))


def test_a_write_through_a_rule_that_returns_its_argument_is_refused():
    @rules.primitive
    def reverse_gradient(x):
        return x

    rules.rrule(reverse_gradient)(lambda x: (x, lambda dy: (-dy,)))

    def f(x, write):
        y = reverse_gradient(x)
        if write:
            y[0] = 0.0
        return np.sum(x * 2 + y)

    assert ad.grad(f)(np.ones(2), False).tolist() == [1.0, 1.0]
    with pytest.raises(rules.GradientError, match="Write to a copy"):
        ad.grad(f)(np.ones(2), True)


def test_a_rule_may_not_capture_an_active_value():
    def f(x):
        scale = rules.primitive(lambda y: y * x)
        rules.rrule(scale)(lambda y: (y * x, lambda dy: (dy * x,)))
        return scale(x)

    with pytest.raises(rules.GradientError, match="not one of its positional arguments"):
        ad.grad(f)(2.0)


def test_copies_and_casts_keep_the_gradient():
    def f(x):
        return np.sum(copy.deepcopy({"x": x})["x"] * devices.f32(x))

    assert ad.grad(f)(np.array([1.0, 2.0])).tolist() == [2.0, 4.0]


def test_data_is_a_constant_that_is_safe_to_change():
    def f(x):
        y = np.exp(x)
        tracker.data(y)[:] = 0.0
        return np.sum(y) * float(tracker.data(x[1]))

    np.testing.assert_allclose(ad.grad(f)(np.array([0.0, 2.0])), 2 * np.exp([0.0, 2.0]))


def test_a_subclass_with_other_arithmetic_is_refused_as_an_argument():
    class Doubling(np.ndarray):
        def __mul__(self, other):
            return 2 * np.asarray(self) * other

    with pytest.raises(TypeError, match="holds a Doubling"):
        ad.grad(lambda x: np.sum(x * 3))(np.ones(2).view(Doubling))


def test_a_scipy_function_with_no_stand_in_points_to_rules():
    with pytest.raises(rules.GradientError, match=r"hessenberg.*primitive"):
        ad.grad(lambda x: scipy.linalg.hessenberg(x).sum())(np.eye(3))


@pytest.mark.parametrize(
    "solve",
    [
        lambda f: scipy.optimize.brentq(f, 0, 5),
        lambda f: scipy.optimize.newton(f, 2.0, fprime=lambda t: 3 * t**2),
        lambda f: scipy.optimize.toms748(f, 0, 5),
        lambda f: scipy.optimize.golden(lambda t: f(t) ** 2),
        lambda f: scipy.optimize.fminbound(lambda t: f(t) ** 2, 0, 5),
    ],
)
def test_the_steps_of_a_solver_are_never_recorded(solve):
    with pytest.raises(rules.GradientError, match=r"test_refusals.py:\d+, is a solver"):
        ad.grad(lambda x: solve(lambda t: t**3 - x))(8.0)


@pytest.mark.parametrize("slope", [1.0, -1.0], ids=["the solver ends", "the solver fails"])
def test_a_refusal_that_compiled_code_loses_is_raised(slope):
    """brentq ignores the error and calls back, and the next one that Python handles replaces it."""

    def f(x):
        def residual(t):
            if t == 0:
                return t - x
            try:
                return {}[t]
            except KeyError:
                return slope * (t - 2)

        return x * scipy.optimize.brentq(residual, 0, 5)

    with pytest.raises(rules.GradientError, match=r"brentq.*is a solver"):
        ad.grad(f)(1.0)


def test_a_refusal_that_the_user_handles_does_not_hide_an_earlier_one():
    def f(x):
        is_one = np.array_equal([x], [1.0])  # NumPy swallows the refusal, and says False.
        with pytest.raises(rules.GradientError):
            float(x)
        return x * is_one

    with pytest.raises(rules.GradientError, match="plain array"):
        ad.grad(f)(1.0)


def test_percent_formatting_shows_a_tracked_number(caplog):
    def f(x):
        logging.getLogger(__name__).warning("%.2f and %g", x[0], x.sum())
        return x.sum()

    np.testing.assert_array_equal(ad.grad(f)(np.array([0.5, 1.0])), [1, 1])
    assert caplog.messages == ["0.50 and 1.5"]


@pytest.mark.parametrize("dividend", [7, 7.0, np.float64(7), np.array([7.0])], ids=repr)
def test_a_remainder_is_not_taken_for_formatting(dividend):
    assert ad.grad(lambda x: np.sum(dividend % x))(2.0) == -3
    with pytest.raises(rules.GradientError, match="would lose the gradient"):
        ad.grad(lambda x: np.sum(np.asarray(dividend) % [x]))(2.0)
