"""What each decorator promises, on each engine."""

import numpy as np
import pytest

from plait import ad, rules
from plait.cached import Cached
from plait.tracker import Tracker

X = np.array([1.0, 2.0])


@pytest.fixture(autouse=True, params=[Tracker(), Cached(native=False)], ids=["tracker", "cached"])
def engine(request):
    with ad.using(request.param):
        yield


@rules.primitive
def scale(x, factor=2.0, *, shift=0.0, unhandled=None):
    assert type(x) is np.ndarray
    return x * factor + shift


@rules.rrule(scale)
def scale_rule(x, factor=2.0, *, shift=0.0):
    return scale(x, factor, shift=shift), lambda dy: (dy * factor, lambda: dy * x)


def test_a_keyword_reaches_its_positional_parameter():
    assert ad.grad(lambda a: scale(factor=a, x=X).sum())(5.0) == 3.0


def test_a_default_still_has_its_entry():
    np.testing.assert_array_equal(ad.grad(lambda x: scale(x, shift=1.0).sum())(X), [2, 2])


def test_a_keyword_that_the_rule_lacks_is_an_error():
    with pytest.raises(rules.NoRuleError, match=r"test_defining\.py:\d+.*'unhandled'"):
        ad.grad(lambda x: scale(x, unhandled=1).sum())(X)


def test_a_gradient_through_a_keyword_only_setting_is_an_error():
    with pytest.raises(rules.GradientError, match="positional"):
        ad.grad(lambda s: scale(X, shift=s).sum())(1.0)


def test_a_gradient_through_a_closure_is_an_error():
    def loss(x):
        shifted = rules.primitive(lambda y: y + x)
        rules.scalar_rule(shifted, 1.0)
        return shifted(x).sum()

    with pytest.raises(rules.GradientError, match="positional"):
        ad.grad(loss)(X)


def test_a_primitive_with_no_rule_is_an_error():
    bare = rules.primitive(lambda x: x * x)
    with pytest.raises(rules.NoRuleError, match="no derivative rule"):
        ad.grad(bare)(1.0)


def test_a_thunk_is_run_only_for_an_argument_that_needs_it():
    product = rules.primitive(lambda a, b: a * b)
    rules.rrule(product)(lambda a, b: (a * b, lambda dy: (lambda: dy * b, lambda: 1 / 0)))
    assert ad.grad(product)(2.0, 3.0) == 3.0


def test_a_pullback_with_too_few_entries_is_an_error():
    product = rules.primitive(lambda a, b: a * b)
    rules.rrule(product)(lambda a, b: (a * b, lambda dy: (dy * b,)))
    with pytest.raises(rules.GradientError, match="tuple of 2"):
        ad.grad(product)(2.0, 3.0)


def test_unused_results_get_zeros_and_integers_none():
    seen, several = [], rules.primitive(lambda x: (x * 2, x * 3, 7))

    @rules.rrule(several)
    def rule(x):
        return several(x), lambda dy: seen.append(dy) or (2 * dy[0] + 3 * dy[1],)

    ad.grad(lambda x: several(x)[1].sum())(X)
    np.testing.assert_equal(seen, [([0, 0], [1, 1], None)])


def test_a_scalar_rule_broadcasts_nests_and_masks():
    root = rules.primitive(lambda a, x: a * np.sqrt(x))
    rules.scalar_rule(root, lambda a, x, y: np.sqrt(x), lambda a, x, y: a / (2 * np.sqrt(x)))
    assert ad.grad(lambda a: root(a, np.array([1.0, 4.0])).sum())(5.0) == 3.0
    assert ad.grad(ad.grad(lambda x: root(4.0, x)))(1.0) == -1.0
    with np.errstate(divide="ignore"):
        found = ad.grad(lambda x: root(1.0, x)[1])(np.array([0.0, 4.0]))
    np.testing.assert_array_equal(found, [0, 0.25])


def test_a_scalar_rule_needs_a_partial_for_each_argument():
    with pytest.raises(TypeError, match="each argument"):
        rules.scalar_rule(np.hypot, 1.0)


def test_a_composite_is_differentiated_in_place_of_its_function():
    length = rules.primitive(lambda x: float(np.hypot(*x)))
    rules.composite(length)(lambda x: np.sqrt(x @ x))
    np.testing.assert_allclose(ad.grad(length)(np.array([3.0, 4.0])), [0.6, 0.8])
    with pytest.raises(rules.NoRuleError, match="vjp="):
        rules.check_rrule(length, X)


def test_constants_stay_constant_at_every_depth():
    size = rules.non_differentiable(lambda x: float(x))
    assert ad.grad(ad.grad(lambda x: x * x * size(x) * rules.stop_gradient(x)))(3.0) == 18.0


def test_the_checker_finds_a_rule_that_is_right_only_to_first_order():
    cube = rules.primitive(lambda x: x**3)
    rules.rrule(cube)(lambda x: (cube(x), lambda dy: (3 * dy * x * rules.stop_gradient(x),)))
    rules.check_rrule(cube, X)
    with pytest.raises(AssertionError, match="second derivative for argument 0"):
        rules.check_rrule(cube, X, vjp=ad.vjp)


@pytest.mark.parametrize(
    "register", [rules.rrule, rules.composite, lambda f: rules.scalar_rule(f, 7.0)]
)
def test_a_rule_that_tracker_would_ignore_warns(register):
    def unmarked(x):
        return np.tanh(x)

    with pytest.warns(UserWarning, match="unmarked is not a primitive.*@plait.rules.primitive"):
        register(unmarked)


def test_a_rule_that_forgets_its_pullback_is_named():
    @rules.primitive
    def double(x):
        return 2 * x

    rules.rrule(double)(lambda x: 2 * x)
    with pytest.raises(rules.GradientError, match="double must return a pair"):
        ad.grad(lambda x: double(x).sum())(X)


def test_a_formula_that_forgets_the_result_is_refused_at_once():
    square = rules.primitive(lambda x: x * x)
    with pytest.raises(TypeError, match="must take 2 values"):
        rules.scalar_rule(square, lambda x: 2 * x)
    assert rules.rule_for(square) is None
