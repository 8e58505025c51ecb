"""Where mathematics leaves a choice, and how rules reach an engine."""

import warnings
from collections import deque
from typing import Any

import numpy as np

from plait import ad, rules

from ._suite import assert_close, assert_gradient, check, raises, require


@rules.primitive
def _scaled(x: Any, scale: Any = 1.0, *, offset: Any = 0.0) -> Any:
    return np.asarray(x) * scale + offset


@rules.rrule(_scaled)
def _scaled_rule(x: Any, scale: Any = 1.0, *, offset: Any = 0.0) -> Any:
    """Ten times the truth, to show that it is the rule which was used."""
    return _scaled(x, scale, offset=offset), lambda dy: (10 * dy * scale, lambda: 10 * dy * x)


@rules.primitive
def _unknown(x: Any) -> Any:
    return x * 2


@check
def has_zero_slope_at_kinks(backend: Any) -> None:
    assert_gradient(backend, lambda x: np.sum(np.abs(x)), [0, -2], [0, -1])
    assert_gradient(backend, lambda x: np.linalg.norm(x) ** 2, [0, 0], [0, 0])


@check
def splits_ties(backend: Any) -> None:
    assert_gradient(backend, lambda x: np.max(x), [3, 1, 3], [0.5, 0, 0.5])
    assert_gradient(backend, lambda x: np.sum(np.minimum(x, 1.0)), [0, 1, 2], [1, 0.5, 0])


@check
def ignores_the_side_not_taken(backend: Any) -> None:
    def f(x: Any) -> Any:
        return np.sum(np.where(x > 0, np.sqrt(x), 0.0))

    assert_gradient(backend, f, [-1, 0, 4], [0, 0, 0.25])


@check
def uses_rules_with_bound_keywords(backend: Any) -> None:
    assert_gradient(backend, lambda x: np.sum(_scaled(x, offset=1.0)), [1, 2], [10, 10])
    assert_gradient(backend, lambda s: np.sum(_scaled(np.arange(2.0), scale=s)), [3.0], [10])


@check
def refuses_what_a_rule_cannot_account_for(backend: Any) -> None:
    with raises(rules.GradientError, "_scaled"):
        ad.grad(lambda x: _scaled(1.0, offset=x), backend=backend)(1.0)
    with raises(rules.NoRuleError, "_unknown"):
        ad.grad(lambda x: _unknown(x), backend=backend)(1.0)


@check
def stops_gradients(backend: Any) -> None:
    assert_gradient(backend, lambda x: np.sum(x * rules.stop_gradient(x)), [1, 2], [1, 2])
    assert_close(ad.grad(lambda x: x * rules.stop_gradient({"x": x})["x"], backend=backend)(3.0), 3)


@check
def refuses_to_stop_what_it_cannot_rebuild(backend: Any) -> None:
    with raises(rules.GradientError, "deque"):
        ad.grad(lambda x: x * rules.stop_gradient(deque([x]))[0], backend=backend)(3.0)


@check
def warns_of_a_constant_result(backend: Any) -> None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gradient = ad.grad(lambda x: 3.0, backend=backend)(np.ones(2))
    assert_close(gradient, [0.0, 0.0])
    require(any("does not depend" in str(w.message) for w in caught), "it warns")


@check
def runs_the_function_once(backend: Any) -> None:
    calls = []

    def f(x: Any) -> Any:
        calls.append("called")
        return x * x

    ad.jacobian(f, backend=backend)(np.ones(3))
    require(len(calls) == 1, f"f runs once, and not {len(calls)} times")
