"""Copying and pickling rules, and the functions that use the engine."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, build_rrule, cache_info

X = np.array([1.0, 2.0])


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def square(x):
    return x * x


def loss(x, options):
    return np.sum(options["shape"](x))


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, pickled])
@pytest.mark.parametrize("native", [False, "auto", True])
def test_a_copy_of_a_rule_is_the_same_rule(clone, native):
    options = {"shape": square}
    rule = build_rrule(loss, X, options, native=native)
    rule.value_and_grad(X, options)
    builds, twin = cache_info().builds, clone(rule)
    assert (twin.explain(), twin.source()) == (rule.explain(), rule.source())
    assert twin.value_and_grad(X, options) == (5.0, pytest.approx([2.0, 4.0]))
    assert cache_info().builds == builds
    with pytest.raises(TypeError, match="built for other types"):
        twin.value_and_grad(X.astype(np.float32), options)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, pickled])
@pytest.mark.parametrize("native", [False, True])
def test_a_gradient_that_has_been_called_can_be_copied(clone, native):
    gradient = ad.grad(square, backend=Cached(native))
    assert gradient(3.0) == clone(gradient)(3.0) == 6.0
    assert clone(ad.hessian(square, backend=Cached(native)))(3.0) == 2.0
    assert clone(Cached(native)).native is native


@pytest.mark.parametrize("native", [False, True])
def test_a_pullback_is_its_own_copy(native):
    _, pullback = ad.vjp(square, 3.0, backend=Cached(native))
    assert copy.deepcopy(pullback)(1.0) == (6.0,)


def test_a_compiled_rule_works_in_another_process(tmp_path, monkeypatch):
    (tmp_path / "pickled_model.py").write_text("def cube(x):\n    return x**3\n")
    monkeypatch.syspath_prepend(tmp_path)
    rule = build_rrule(__import__("pickled_model").cube, 1.0, native=True)
    program = """
import pickle, sys
rule = pickle.load(sys.stdin.buffer)
print(rule.tier, rule.value_and_grad(2.0), rule.explain())
"""
    command = [sys.executable, "-c", program]
    output = subprocess.check_output(command, input=pickle.dumps(rule), cwd=tmp_path).decode()
    assert output.startswith("native (8.0, 12.0)")
    assert "It is compiled to machine code" in output
