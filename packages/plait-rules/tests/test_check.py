"""check_rrule passes right rules at every scale, and names the fault in wrong ones."""

import numpy as np
import pytest

from plait.rules import NoRuleError, check_rrule, primitive, rrule, scalar_rule
from plait.rules.engine import Scattered

X = np.array([[0.3, -1.2, 2.0], [0.7, 1.1, -0.4]])


def with_rule(f, pullback):
    """Make a primitive whose pullback is ``pullback(dy, *args)``."""
    f = primitive(f)
    rrule(f)(lambda *args: (f(*args), lambda dy: pullback(dy, *args)))
    return f


def off_in_last_element(gradient):
    gradient = np.array(gradient)
    gradient.flat[-1] *= 1.005
    return gradient


SCALES = {
    "ordinary": (np.sin, np.cos, X),
    "float32": (np.sin, np.cos, X.astype(np.float32)),
    "complex": (np.sin, lambda x: np.cos(x).conj(), X + 0.5j),
    "number": (np.sin, np.cos, 0.3),
    "many elements": (np.sin, np.cos, np.linspace(-1, 1, 5000)),
    "tiny results": (lambda x: 1e-20 * np.sin(x), lambda x: 1e-20 * np.cos(x), X),
    "tiny arguments": (np.log, np.reciprocal, np.abs(X) * 1e-12),
    "tiny both": (lambda x: x**3, lambda x: 3 * x**2, X * 1e-9),
    "one tiny slope": (np.exp, np.exp, np.array([3.0, 0.0, -40.0])),
    "huge arguments": (np.log, np.reciprocal, np.abs(X) * 1e12),
    "far along a wave": (np.sin, np.cos, X + 1e5),
    "single inside": (lambda x: np.sin(x.astype(np.float32)).astype(float), np.cos, X),
    "saturated float32": (np.tanh, lambda x: 1 - np.tanh(x) ** 2, np.float32([5, 6])),
    "large offset": (lambda x: 1e6 + np.sin(x), np.cos, X),
}


@pytest.mark.parametrize("scale", SCALES)
def test_a_right_rule_passes_and_one_element_half_a_percent_off_fails(scale):
    f, slope, x = SCALES[scale]
    check_rrule(with_rule(f, lambda dy, x: (dy * slope(x),)), x)
    wrong = with_rule(f, lambda dy, x: (off_in_last_element(dy * slope(x)),))
    with pytest.raises(AssertionError, match="wrong gradient for argument 0"):
        check_rrule(wrong, x)


def test_a_true_zero_passes():
    check_rrule(with_rule(lambda x: x**3, lambda dy, x: (3 * dy * x**2,)), np.zeros(2))
    check_rrule(with_rule(np.floor, lambda dy, x: (None,)), X + 0.05)


def test_a_missing_gradient_fails():
    f = with_rule(np.multiply, lambda dy, a, b: (dy * b, None))
    with pytest.raises(AssertionError, match="argument 1"):
        check_rrule(f, X, 2.0)


def test_a_nan_gradient_fails():
    with pytest.raises(AssertionError, match="it gives nan"):
        check_rrule(with_rule(np.sin, lambda dy, x: (dy * np.nan,)), X)


def test_a_missing_conjugate_fails():
    with pytest.raises(AssertionError, match="wrong gradient"):
        check_rrule(with_rule(np.sin, lambda dy, x: (dy * np.cos(x),)), X + 0.5j)


def test_a_fault_only_in_float32_fails():
    f = with_rule(np.sin, lambda dy, x: (dy * np.cos(x) * (1.005 if x.itemsize == 4 else 1),))
    with pytest.raises(AssertionError, match="low precision"):
        check_rrule(f, X.astype(np.float32))


@pytest.mark.parametrize(
    "bend", [np.transpose, np.ravel, np.sum, lambda g: g[0], lambda g: g[None]]
)
def test_a_wrong_shape_fails(bend):
    with pytest.raises(AssertionError, match=r"argument 0.*(shape|axes)"):
        check_rrule(with_rule(np.sin, lambda dy, x: (bend(dy * np.cos(x)),)), X)


def test_a_wrong_count_of_cotangents_fails():
    with pytest.raises(AssertionError, match="tuple of 1"):
        check_rrule(with_rule(np.sin, lambda dy, x: dy * np.cos(x)), X)


def test_a_rule_that_changes_its_argument_fails_and_the_callers_array_is_safe():
    f, x = primitive(np.exp), X.copy()

    @rrule(f)
    def rule(x):
        y = np.exp(x, out=x)
        return y, lambda dy: (dy * y,)

    with pytest.raises(AssertionError, match=r"rule of .* changed argument 0 \(x\)"):
        check_rrule(f, x)
    np.testing.assert_array_equal(x, X)


def test_a_pullback_that_changes_its_cotangent_fails():
    f = with_rule(np.sin, lambda dy, x: (np.multiply(dy, np.cos(x), out=dy),))
    with pytest.raises(AssertionError, match="changed its cotangent"):
        check_rrule(f, X)


def test_a_pullback_that_uses_up_its_state_fails():
    f = primitive(np.sin)

    @rrule(f)
    def rule(x):
        slope = np.cos(x)
        return f(x), lambda dy: (np.multiply(dy, slope, out=slope),)

    with pytest.raises(AssertionError, match="called again"):
        check_rrule(f, X)


@pytest.mark.parametrize("bend", [lambda y: y + 0.001, lambda y: y.astype(np.float32), np.ravel])
def test_a_wrong_value_fails(bend):
    f = primitive(np.sin)
    rrule(f)(lambda x: (bend(f(x)), lambda dy: (dy * np.cos(x),)))
    with pytest.raises(AssertionError, match="rule's value"):
        check_rrule(f, X)


def test_broadcasting_thunks_and_scattered_cotangents_pass():
    f = with_rule(np.multiply, lambda dy, a, b: (lambda: dy * b, lambda: dy * a))
    check_rrule(f, X, X[0])
    check_rrule(f, X, X)
    rows = [0, 0, 1]
    check_rrule(with_rule(lambda x: x[rows], lambda dy, x: (Scattered(rows, dy),)), X)


def test_a_fault_in_a_tree_is_named_by_its_path():
    def pair(tree):
        return tree["a"] * tree["b"][0], 3, np.sin(tree["a"])

    def pullback(dy, tree, factor=1.0):
        da = dy[0] * tree["b"][0] + dy[2] * np.cos(tree["a"])
        return ({"a": da, "b": [factor * dy[0] * tree["a"]], "name": None},)

    tree = {"a": X, "b": [0.5], "name": "spring"}
    check_rrule(with_rule(pair, pullback), tree)
    with pytest.raises(AssertionError, match=r"b\.0 in argument 0"):
        check_rrule(with_rule(pair, lambda dy, tree: pullback(dy, tree, 1.005)), tree)


def test_a_keyword_array_is_checked_and_a_keyword_number_is_a_setting():
    f = primitive(lambda x, scale: x * scale)
    rrule(f)(lambda x, scale: (f(x, scale), lambda dy: (dy * scale, None)))
    check_rrule(f, X, scale=2.0)
    with pytest.raises(AssertionError, match="argument scale"):
        check_rrule(f, X, scale=X + 1)


def test_a_partial_that_is_declared_unknown_is_left_out():
    f = primitive(lambda order, x: x**order)
    scalar_rule(f, None, lambda order, x, y: order * y / x)
    check_rrule(f, 2.5, np.abs(X))


def test_a_check_that_could_not_fail_is_refused():
    with pytest.raises(NoRuleError, match="no rule to check"):
        check_rrule(lambda x: x, X)
    with pytest.raises(TypeError, match="nothing to differentiate"):
        check_rrule(np.copy, np.arange(3))
