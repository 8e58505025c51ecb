import numpy as np
import pytest

from plait import functors, rules
from plait.rules.engine import level_of

from ...checks import gradient
from ...tables import assert_fails_as_numpy_does, cases, check, mistakes


def by_rule(f):
    """These functions do not dispatch, so only an engine that reads source finds their rules."""

    def call(*args, **kwargs):
        if not any(map(level_of, functors.fleaves(args))):
            return f(*args, **kwargs)
        rule, args, kwargs = rules.rule_for(f).bind(args, kwargs)
        return rule.body(*args, **kwargs)

    return call


array, asarray, require = map(by_rule, (np.array, np.asarray, np.require))


@cases(
    lambda m: (m.astype(np.complex128), m.astype(m.dtype), np.astype(m, m.dtype, copy=False)),
    lambda m: m.to_device("cpu"),
    lambda m: m.T.astype(m.dtype, "C", copy=False).ravel("K"),
    lambda s: (s.astype(np.complex128), s.astype(s.dtype), s.copy(), np.copy(s)),
    lambda m: (m.T.copy().ravel("K"), np.copy(m.T).ravel("K"), m.copy("F").ravel("K")),
    lambda m: (array(m), array(m, copy=None), array(m, ndmin=3), array(m, copy=False, ndmin=3)),
    lambda s, x, row: (array([[s, 1.0], (x, s * x)]), array([row, row**2], order="F"), array(x)),
    lambda m, s: (asarray(m), asarray(m, order="F"), asarray(m * 2, complex), asarray(s)),
    lambda m: (by_rule(np.asanyarray)(m), by_rule(np.asarray_chkfinite)(m)),
    lambda m, s: tuple(by_rule(np.ascontiguousarray)(a) for a in (m, m.T, s)),
    lambda m: tuple(by_rule(np.asfortranarray)(a) for a in (m, m.T)),
    lambda m: (require(m), require(m, requirements="F"), require(m[1:], requirements=["OWNDATA"])),
    lambda m, x: tuple(by_rule(np.complex128)(a) for a in (m, x, [x, 1.0])),
    lambda x, s: (by_rule(np.full)((2, 3), x), by_rule(np.full)(2, [x, s], complex)),
    lambda v: by_rule(np.fromiter)(v, complex, 3),
    real=[
        lambda m: (m * 9).astype(int) * m,
        lambda s: by_rule(np.int64)(s * 9) * by_rule(np.float64)(s),
        lambda s, k: by_rule(np.arange)(s, 3.3, 0.5 + k),
        lambda x: by_rule(np.arange)(x + 3) * x,
    ],
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@pytest.mark.parametrize("f", [lambda m: m.astype(object), lambda m: m.view(np.int64)])
def test_a_conversion_that_would_lose_the_gradient_is_refused(f):
    with pytest.raises(rules.GradientError, match=r"test_conversion\.py:\d+.*stop_gradient"):
        gradient(f, [1.0])


@mistakes(
    lambda m: m.astype(np.float32, casting="safe"),
    lambda m: array(m, np.float32, copy=False),
    lambda m: by_rule(np.asarray_chkfinite)(m * np.inf),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
