"""The arithmetic of the rules that PyTorch lacks, against values worked out by hand."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plait import nn
from plait import optimisers as opt
from plait.optimisers import Descent, chain, setup, step


def trajectory(rule, gradients, start=1.0):
    x = np.array([start])
    state, values = setup(rule, x), []
    for gradient in gradients:
        step(state, x, np.array([gradient], float))
        values.append(x[0])
    return values


@pytest.mark.parametrize(
    ("rule", "gradients", "expected"),
    [
        (opt.Momentum(0.1, 0.5), [1, 2], [0.9, 0.65]),
        (opt.Nesterov(0.1, 0.5), [1, 2], [0.85, 0.525]),
        (opt.Adam(0.1, (0.5, 0.5), 0), [2, -1], [0.9, 0.9]),
        (opt.AdamW(0.1, eps=0, weight_decay=0.5), [3, 3], [0.85, 0.7075]),
        (opt.Lion(0.1, (0.9, 0.5)), [1, -4, 1], [0.9, 0.8, 0.9]),
        (opt.Lion(0.1, weight_decay=0.5), [1], [0.85]),
        (opt.OAdam(0.1, eps=0), [3, 3, 3], [0.8, 0.7, 0.6]),
        (opt.AdaBelief(0.1, (0.5, 0.5), 0), [2, 1], [0.8, 0.8 - 0.1 * (4 / 3) * 3**0.5]),
        (opt.Rprop(0.1), [1, 5, -1, -1], [0.9, 0.78, 0.78, 0.84]),
        (chain(opt.Accumulate(3), Descent(1)), [1, 2, 6, 1], [1, 1, -2, -2]),
        (chain(opt.SkipNonFinite(), opt.Momentum(1, 0.5)), [1, np.nan, 1], [0, 0, -1.5]),
    ],
    ids=repr,
)
def test_a_rule_follows_its_formula(rule, gradients, expected):
    assert_allclose(trajectory(rule, gradients), expected)


def test_muon_steps_along_the_orthogonal_factor_of_the_gradient():
    gradient = np.random.default_rng(0).normal(size=(8, 4))
    x = np.zeros((8, 4))
    step(setup(opt.Muon(1.0), x), x, gradient)
    u, _, vt = np.linalg.svd(gradient, full_matrices=False)
    singular = u.T @ -x @ vt.T
    assert_allclose(singular, np.diag(np.diag(singular)), atol=1e-12)
    assert_allclose(np.diag(singular), 1, atol=0.35)


def test_a_complex_parameter_moves_as_its_two_parts_do():
    z, parts = np.array([1 + 2j]), np.array([1.0, 2.0])
    states = setup(opt.Adam(0.1), z), setup(opt.Adam(0.1), parts)
    for gradient in (3 - 1j, 0.5j):
        step(states[0], z, np.array([gradient]))
        step(states[1], parts, np.array([gradient.real, gradient.imag]))
    assert_allclose(z.view(float), parts)


def test_clip_norm_spans_the_tree_but_not_frozen_parameters():
    model = {name: np.zeros(1) for name in "abc"}
    rule = chain(opt.ClipNorm(1.0), opt.by_path({"a": Descent(2.0)}, default=Descent(1.0)))
    grads = {"a": np.array([3.0]), "b": np.array([4.0]), "c": np.array([1e9])}
    step(opt.freeze(setup(rule, model), "c"), model, grads)
    assert_allclose(opt.destructure(model)[0], [-1.2, -0.8, 0])


def test_clip_norm_survives_squares_that_overflow_single_precision():
    x = np.zeros(2, np.float32)
    step(setup(chain(opt.ClipNorm(5), Descent(1)), x), x, np.array([3e25, 4e25], np.float32))
    assert_allclose(x, [-3, -4], rtol=1e-6)


def test_master_weights_track_single_precision_and_yield_to_loaded_weights():
    half, single = np.ones(3, np.float16), np.ones(3, np.float32)
    state = setup(chain(opt.Adam(1e-4), opt.MasterWeights()), half)
    reference = setup(opt.Adam(1e-4), single)
    for _ in range(200):
        step(state, half, np.ones_like(half))
        step(reference, single, np.ones_like(single))
    assert_array_equal(half, single.astype(np.float16))
    half[...] = 5
    step(state, half, np.ones_like(half))
    assert_array_equal(half, 5)


@pytest.mark.parametrize("rule", [opt.Adam(1e-3), opt.AdamW(1e-3), opt.Momentum(1e-3)])
def test_a_kernel_steps_master_weights_as_it_does_single_precision(rule):
    rng = np.random.default_rng(0)
    half = [rng.normal(size=shape).astype(np.float16) for shape in [(30, 40), (), 3]]
    single = [x.astype(np.float32) for x in half]
    state, reference = setup(chain(rule, opt.MasterWeights()), half), setup(rule, single)
    for t in range(20):
        grads = [rng.normal(size=x.shape).astype(np.float16) for x in half[:2]] + [None]
        if t == 10:
            half[0][3] = single[0][3] = 2
        earlier = opt.update(state, half, grads)[1]
        step(state, half, grads)
        step(reference, single, grads)
        for x, y, z in zip(half, single, earlier, strict=True):
            assert_array_equal(x, y.astype(np.float16), strict=True)
            assert_array_equal(x, z, strict=True)
    assert state.record()["steps"] == [20, 20]


def test_a_rule_that_needs_the_final_change_must_come_last():
    with pytest.raises(ValueError, match=r"chain\(Adam\(...\), MasterWeights\(...\)\)"):
        setup(chain(opt.MasterWeights(), opt.Adam()), np.ones(1))


def test_averaged_needs_a_moving_average():
    with pytest.raises(ValueError, match="MovingAverage"):
        opt.averaged(setup(opt.Adam(), 1.0), 1.0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: opt.Adam(-1),
        lambda: opt.Adam(np.nan),
        lambda: opt.Adam("0.1"),
        lambda: opt.Adam(betas=(0.9, 1.0)),
        lambda: opt.Adam(betas=0.9),
        lambda: opt.ClipNorm(-1),
        lambda: opt.Accumulate(0),
    ],
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(ValueError, match="got"):
        make()


def test_a_subclass_with_its_own_formula_does_not_inherit_the_kernel():
    @dataclass(frozen=True)
    class Ascent(opt.Adam):
        def apply(self, memory, x, dx, t):
            memory, change = super().apply(memory, x, dx, t)
            return memory, -change

    assert_allclose(trajectory(Ascent(0.1), [5]), [1.1])


def test_a_rule_that_fails_on_a_later_parameter_changes_nothing():
    class Fragile(opt.Rule):
        def apply(self, memory, x, dx, t):
            return memory, dx[:1]

    model = [np.ones(1), np.ones(2)]
    state = setup(opt.by_path({0: opt.Adam()}, default=Fragile()), model)
    before = state.record()
    with pytest.raises(ValueError, match=r"Fragile\.apply gave a change of shape \(1,\)"):
        step(state, model, [np.ones(1), np.ones(2)])
    assert model[0] == 1
    assert state.record() == before


def test_an_averaged_model_has_its_own_statistics_and_generators():
    rng = np.random.default_rng(0)
    model = nn.Chain(nn.BatchNorm(2), nn.Dropout(0.5, rng=rng), nn.Dropout(0.5, rng=rng))
    model[0].running_mean[:] = 3
    average = opt.averaged(setup(opt.MovingAverage(), model), model)
    nn.trainmode(average)(np.ones((4, 2), np.float32))
    np.testing.assert_array_equal(model[0].running_mean, 3)
    np.testing.assert_allclose(average[0].running_mean, 2.8, rtol=1e-6)
    assert rng.random() == np.random.default_rng(0).random()
    assert average[1].rng is average[2].rng
