"""Running a function on the native tier alone, and comparing it with the general tier."""

import copy
import inspect

import numpy as np

from plait import ad, functors
from plait.cached import Cached, build_rrule
from plait.cached._native import compile_rule
from plait.compiler import build_program

GENERAL = Cached(native=False)
CALLS = 7


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def natively(f, *args, has_aux=False):
    """The value and gradient, from machine code: the general tier is not there to fall back on."""
    found = compile_rule(f, args, {}, (0,), has_aux).value_and_grad(f, args, {})
    assert isinstance(found, tuple), "the machine code did not finish"
    return found[0], found[1][0]


def is_called_back(f, *args):
    """Tell whether the machine code for a function hands any call to Python."""
    return "python(" in build_program(f, args, {}, (0,)).printer()()


def assert_trees_close(found, expected, tolerance=1e-10):
    found, expected = functors.flatten(found), functors.flatten(expected)
    assert found.structure() == expected.structure()
    for ours, theirs in zip(found.leaves, expected.leaves, strict=True):
        if theirs is None or isinstance(theirs, str):
            assert ours == theirs
            continue
        assert isinstance(ours, np.ndarray) == isinstance(theirs, np.ndarray)
        assert np.result_type(ours) == np.result_type(theirs)
        assert np.shape(ours) == np.shape(theirs)
        scale = np.abs(np.nan_to_num(theirs * 1.0, posinf=0, neginf=0)).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)


def assert_tiers_agree(f, *args, has_aux=False, tolerance=1e-10):
    expected = ad.value_and_grad(f, has_aux=has_aux, backend=GENERAL)(*copy.deepcopy(args))
    found = natively(f, *args, has_aux=has_aux)
    assert_trees_close(found, expected, tolerance)
    return found


def settled(f, runs, make_args=lambda: (normal(6),), served=1):
    """Give a rule whose every call has matched the general tier's, and whose last used parts."""
    rule = build_rrule(f, *make_args())
    for _ in range(CALLS):
        ours, theirs = make_args(), make_args()
        expected = ad.value_and_grad(f, backend=GENERAL)(*theirs)
        runs.clear()
        assert_trees_close((rule.value_and_grad(*ours), ours), (expected, theirs))
    assert served is None or len(runs) == served, rule.explain()
    return rule


def line_of(f, text):
    lines, first = inspect.getsourcelines(f)
    return first + next(at for at, line in enumerate(lines) if text in line)
