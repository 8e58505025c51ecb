"""Machine code calls back whatever has a rule and no lowering."""

import numpy as np
import pytest
import scipy.linalg
from scipy import special

from plait import ad, rules
from plait.cached import Cached, Declined, build_rrule

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, normal

NATIVE = Cached(native=True)


@rules.primitive
def scaled_cumsum(x, scale, *, start=0):
    return scale * np.cumsum(x[start:]), len(x) - start


@rules.rrule(scaled_cumsum)
def scaled_cumsum_rule(x, scale, *, start=0):
    def pullback(cotangents):
        dx = np.zeros_like(x)
        dx[start:] = scale * np.cumsum(cotangents[0][::-1])[::-1]
        return dx, lambda: cotangents[0] @ np.cumsum(x[start:])

    return scaled_cumsum(x, scale, start=start), pullback


def in_a_loop_that_writes(x):
    a, total = x @ x.T, 0
    for at in range(len(x)):
        a[at, at] += x[at, 0] ** 2
        w, v = np.linalg.eigh(a)
        total += w[at] * v[0, at] ** 2 + np.linalg.eigvalsh(scipy.linalg.expm(a / 9))[-1]
    return total


def with_a_third_partys_rule(x):
    total = 0.0
    for row in x:
        sums, count = scaled_cumsum(row, total + 1, start=1)
        total += np.sin(sums).sum() / count
    return total


def with_a_keyword_that_the_lowering_lacks(x):
    return np.var(x, where=x > 0)


def with_a_slope_that_has_no_formula(x):
    return special.gammainc(1 + x * x, 2.0).sum()


def with_sizes_that_depend_on_values(x):
    return sum(np.sum(np.unique(np.maximum(row, 0)) ** 3) for row in x)


def in_single_precision(x):
    return np.linalg.svdvals(x.astype(np.float32))[0] * np.linalg.matrix_rank(x)


@pytest.mark.parametrize(
    "f",
    [
        in_a_loop_that_writes,
        with_a_third_partys_rule,
        with_a_keyword_that_the_lowering_lacks,
        with_a_slope_that_has_no_formula,
        with_sizes_that_depend_on_values,
        in_single_precision,
    ],
)
def test_a_function_with_callbacks_is_compiled(f):
    assert_tiers_agree(f, normal(3, 4), tolerance=1e-6 if f is in_single_precision else 1e-9)


def test_a_branch_is_compiled_when_it_is_first_taken():
    def f(x):
        return np.linalg.svdvals(x)[0] if x[0, 0] > 0 else x.sum()

    rule = build_rrule(f, np.eye(2), native=True)
    for x in (-np.eye(2), np.diag([3.0, 1.0]), -np.eye(3), np.diag([1.0, 5.0, 2.0])):
        assert_trees_close(rule.value_and_grad(x), ad.value_and_grad(f, backend=GENERAL)(x))
        assert rule.tier == "native"


def test_a_pullback_calls_back_too():
    x, cotangent = normal(3, 3), normal(3)
    found, expected = (
        ad.vjp(lambda x: 2 * np.linalg.svdvals(x), x, backend=engine)
        for engine in (NATIVE, GENERAL)
    )
    assert_trees_close((found[0], found[1](cotangent)), (expected[0], expected[1](cotangent)))


def test_an_error_in_a_callback_is_raised_by_the_general_tier_after_the_writes_before_it():
    def f(x, counts):
        counts += 1
        return np.linalg.svdvals(x)[0]

    gradient, counts = ad.grad(f, backend=NATIVE), np.zeros(2)
    gradient(np.diag([1.0, 2.0]), counts)
    with pytest.raises(np.linalg.LinAlgError):
        gradient(np.full((2, 2), np.nan), counts)
    assert counts.tolist() == [2, 2]


def test_ctrl_c_in_a_callback_reaches_the_caller():
    calls = []

    @rules.primitive
    def interrupted(x):
        calls.append(x)
        raise KeyboardInterrupt

    rules.rrule(interrupted)(lambda x: (interrupted(x), None))
    with pytest.raises(KeyboardInterrupt):
        ad.grad(lambda x: interrupted(x), backend=NATIVE)(1.0)
    assert calls == [1.0]


def test_an_effect_in_a_rule_happens_once():
    rng = np.random.default_rng(0)

    @rules.primitive
    def noisy(x):
        return x * rules.once(rng.random)

    rules.rrule(noisy)(lambda x: (y := noisy(x), lambda dy: (dy * y / x,)))
    gradient = ad.grad(lambda x: noisy(x), backend=NATIVE)
    np.testing.assert_allclose([gradient(2.0), gradient(2.0)], np.random.default_rng(0).random(2))


def test_a_rules_doubts_are_settled_by_the_general_tier():
    def f(a):
        w, v = np.linalg.eigh(a + a.T)
        return ((v * np.exp(w)) @ v.T)[0, 1]

    gradient = ad.grad(f, backend=NATIVE)
    gradient(normal(2, 2))
    np.testing.assert_allclose(gradient(np.zeros((2, 2))), [[0, 1], [1, 0]], atol=1e-6)
    pullback = ad.vjp(f, np.zeros((2, 2)), backend=NATIVE)[1]
    np.testing.assert_allclose(pullback(1.0)[0], [[0, 1], [1, 0]], atol=1e-6)


def test_a_result_of_another_type_goes_to_the_general_tier():
    def f(a):
        return np.sum(np.abs(np.emath.sqrt(a)))

    rule = build_rrule(f, np.ones(2), native=True)
    assert rule.value_and_grad(np.array([4.0, 1.0]))[1].tolist() == [0.25, 0.5]
    np.testing.assert_allclose(rule.value_and_grad(np.array([-4.0, 1.0]))[1], [-0.25, 0.5])


def writes_through_a_view(x):
    y = x.copy()
    np.lib.stride_tricks.sliding_window_view(y, 2, writeable=True)[0, 0] = 5
    return y.sum()


def writes_under_a_view(x):
    y = x.copy()
    windows = np.lib.stride_tricks.sliding_window_view(y, 2)
    y[0] = 5
    return windows.sum()


def writes_through_an_argument(x):
    y = x.copy()
    np.nan_to_num(y, False, x[1])
    np.place(y, y > 0, 2.0)
    return y @ x


@pytest.mark.parametrize(
    "f", [writes_through_a_view, writes_under_a_view, writes_through_an_argument]
)
def test_a_write_is_never_lost_in_a_copy(f):
    x = np.array([1.0, -2.0, 3.0])
    try:
        found = ad.value_and_grad(f, backend=NATIVE)(x)
    except Declined as declined:
        assert "test_callbacks.py" in str(declined)
    else:
        assert_trees_close(found, ad.value_and_grad(f, backend=GENERAL)(x))


def test_a_third_partys_rule_is_not_called_back_while_what_it_may_read_is_being_written():
    table = np.ones(2)

    @rules.primitive
    def weigh(x):
        return x * table[0]

    rules.rrule(weigh)(lambda x: (weigh(x), lambda dy, w=table[0]: (dy * w,)))

    def f(x):
        table[0] = 3.0
        return weigh(x)

    with pytest.raises(Declined, match="might read"):
        ad.grad(f, backend=NATIVE)(1.0)


def test_a_second_derivative_is_declined_even_for_a_constant_cotangent():
    def penalty(scale):
        return np.sum(ad.grad(lambda x: scaled_cumsum(x, scale)[0].sum())(np.ones(3)) ** 2)

    assert ad.grad(penalty, backend=GENERAL)(2.0) == 2 * 2.0 * (9 + 4 + 1)
    with pytest.raises(Declined, match="second derivative"):
        ad.grad(penalty, backend=NATIVE)(2.0)
