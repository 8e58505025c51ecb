"""Set PLAIT_RANDOM_PROGRAMS to a larger number for a longer search."""

import os

import numpy as np
import pytest

from plait import ad
from plait.cached import Declined
from plait.cached._native import check_subset, compile_rule
from plait.compiler._ir import statements as ir
from plait.compiler._passes._vectorising import loops

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, natively, normal
from .element_loops import SETTINGS, random_loops
from .generator import random_aliasing, random_arguments, random_program, random_reduction

COUNT = int(os.environ.get("PLAIT_RANDOM_PROGRAMS", "25"))
LOOP_SEEDS = range(COUNT // 3)


@pytest.mark.parametrize("seed", range(COUNT))
def test_the_tiers_and_finite_differences_agree(seed):
    f, source = random_program(seed)
    print(source)
    for size in (3, 19):
        x, *rest = random_arguments(seed, size)
        _, gradient = assert_tiers_agree(f, x, *rest, tolerance=1e-9)
        direction = 1e-7 * np.random.default_rng(seed).normal(size=x.shape)
        difference = f(x + direction, *rest) - f(x - direction, *rest)
        slope = np.sum(gradient * direction) / 1e-7
        assert difference / 2e-7 == pytest.approx(slope, rel=1e-4, abs=1e-4)


def test_objects_with_many_names_are_followed_exactly_or_declined():
    compared = 0
    for seed in range(COUNT):
        f, source = random_aliasing(seed)
        try:
            rule = compile_rule(f, (normal(6),), {}, (0,), False)
        except Declined:
            continue
        for x in (normal(6, seed=seed), normal(5), normal(7)):
            if (found := rule.value_and_grad(f, (x,), {})) is not None:
                assert found[0] == pytest.approx(f(x)), source
                assert found[1][0] == pytest.approx(ad.grad(f, backend=GENERAL)(x)), source
                compared += 1
    assert compared > COUNT


@pytest.mark.parametrize("seed", LOOP_SEEDS)
def test_a_long_mean_in_float32_keeps_its_digits(seed):
    f, shape = random_reduction(seed)
    x = np.random.default_rng(seed).uniform(0.1, 0.1001, shape).astype(np.float32)
    assert natively(f, x)[0] == pytest.approx(f(x.astype(float)), rel=2e-5)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("seed", LOOP_SEEDS)
def test_loops_over_elements_agree_with_numpy_and_the_general_tier(seed):
    f, source = random_loops(seed)
    print(source)
    rule = compile_rule(f, (normal(5), normal(5), 3, 1), {}, (0,), False)
    for size, *settings in SETTINGS:
        args = (normal(size, seed=seed + 1) / 2, normal(size), *settings)
        found = rule.value_and_grad(f, args, {})
        try:
            value = f(args[0].copy(), *args[1:])
        except IndexError:
            assert found is None
            continue
        gradients = ad.grad(f, (0,), backend=GENERAL)(*args)
        assert_trees_close(found, (value, gradients), 1e-9)


def test_those_loops_are_vectorised_both_whole_and_split(monkeypatch):
    rewritten, is_split = loops._rewritten, []

    def watched(loop, *args):
        block = rewritten(loop, *args)
        if block != [loop] and any(isinstance(s, ir.Write) for s in ir.walk(block)):
            is_split.append(any(isinstance(s, ir.Allocate) for s in block))
        return block

    monkeypatch.setattr(loops, "_rewritten", watched)
    for seed in LOOP_SEEDS:
        check_subset(random_loops(seed)[0], (normal(5), normal(5), 3, 1), (0,), False)
    assert set(is_split) == {False, True}
