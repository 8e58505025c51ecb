"""Checking a function's derivatives through an engine."""

import copy
import warnings

import numpy as np

from plait import ad, functors, rules
from plait.cached import Cached
from plait.tracker import Tracker

ENGINE = Tracker()


def check_at(f, *args, **kwargs):
    """Compare the value with NumPy's, and two derivatives with finite differences."""
    rules.check_rrule(f, *args, vjp=ENGINE.vjp, **kwargs)
    check_forward_mode(f, *args, **kwargs)


def check_forward_mode(f, *args, **kwargs):
    """Forward mode is the transpose of reverse mode: seed . (J v) equals (seed J) . v."""
    flat, rng = functors.flatten(args), np.random.default_rng(0)

    def call(leaves):
        return f(*copy.deepcopy(constants).with_parameters(leaves), **copy.deepcopy(kwargs))

    def like(leaves):
        draws = [rng.standard_normal((2, *np.shape(x))) for x in leaves]
        pairs = zip(leaves, draws, strict=True)
        return [a + 1j * b if np.iscomplexobj(x) else a for x, (a, b) in pairs]

    def terms(left, right):
        pairs = zip(left, right, strict=True)
        return np.concatenate([[], *[np.ravel(np.conj(a) * b).real for a, b in pairs]])

    constants, point, direction = flat, flat.parameters, like(flat.parameters)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        value, pullback = ENGINE.vjp(call, point)
        _, tangent = ad.jvp(call, (point,), (direction,), backend=Cached(native=False))
        result = functors.flatten(value)
        seeds = like(result.parameters)
        backward = terms(pullback(result.gradient(seeds))[0], direction)
    tangents = [result.gather(tangent)[at][0] for at in result.trainable]
    for found, leaf in zip(tangents, result.parameters, strict=True):
        assert (np.shape(found), np.result_type(found)) == (np.shape(leaf), np.result_type(leaf))
    eps = max(np.finfo(np.result_type(x)).eps for x in (*point, *result.parameters))
    slack = eps**0.5 * (np.abs(backward).sum() + eps**0.25)
    np.testing.assert_allclose(terms(seeds, tangents).sum(), backward.sum(), rtol=0, atol=slack)


def gradient(f, x):
    """The gradient of the sum of the real parts of ``f(x)``."""
    _, pullback = ENGINE.vjp(lambda x: np.sum(f(x)).real, np.array(x) * 1.0)
    return pullback(1.0)[0]


def assert_gradient(f, x, expected):
    np.testing.assert_allclose(gradient(f, x), expected, rtol=1e-12)
