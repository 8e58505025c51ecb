"""Layers with kernels of their own are called back from machine code, and give the same."""

import contextlib
import copy
import weakref
from unittest import mock

import numpy as np
import pytest

from plait import ad, compiler, functors, nn, optimisers, train
from plait.cached import Cached, Declined, build_rrule
from plait.cached._general import Recording
from plait.compiler._runtime import launch

NATIVE, GENERAL = Cached(native=True), Cached(native=False)
RNG = np.random.default_rng(0)
IMAGES, SEQUENCES = RNG.normal(size=(2, 6, 6, 4)), RNG.normal(size=(2, 5, 4))
LABELS, LENGTHS, IDS = np.array([0, 1]), np.array([5, 3]), np.array([[1, 2], [2, 2]])
SCORES = RNG.normal(size=(5, 5))
DOUBLE = {"dtype": np.float64, "rng": 0}


def assert_same(found, expected, rtol=1e-9):
    found, expected = functors.flatten(found), functors.flatten(expected)
    assert found.structure() == expected.structure()
    for a, b in zip(found.leaves, expected.leaves, strict=True):
        assert (a is None) == (b is None)
        if hasattr(b, "dtype"):
            np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol, strict=True)


def check(f, model, *args, argnums=(0, 1), rtol=1e-9):
    """Compare the tiers' values and gradients, and the statistics that they leave in the model."""
    twin = copy.deepcopy(model)
    rule = build_rrule(f, model, *args, argnums=argnums, native=True)
    general = ad.value_and_grad(f, argnums=argnums, backend=GENERAL)
    for _ in range(2):
        found = rule.value_and_grad(model, *args)
        assert rule.tier == "native", rule.explain()
        assert_same((found, model), (general(twin, *args), twin), rtol)
    return rule


def through(model, x):
    return np.sum(np.sin(model(x)))


def with_cache(layer, x):
    first, cache = layer(x[:, :3], causal=True, return_cache=True)
    return np.sum(first**2) + np.sum(np.sin(layer(x[:, 3:], causal=True, cache=cache)))


def with_states(layer, x):
    outputs, (h, c) = layer(x, return_state=True, lengths=LENGTHS)
    return np.sum(outputs**2) + np.sum(h * c)


def in_a_loop(cells, x):
    h, c = cells[0](x[:, 0])
    for t in range(1, x.shape[1]):
        h, c = cells[0](x[:, t], (cells[2](x[:, t], cells[1](c, h)), c))
    return np.sum(h**2)


def with_writes(layer, x):
    """The kernel's pullback needs both its input and its output as they were."""
    h = 2 * x
    y = layer(h)
    h[0] = 1.0
    y -= h
    return np.sum(np.sin(y))


def conv(*activation, **settings):
    return nn.Conv((3, 3), 4, 4, *activation, **settings, **DOUBLE)


def normalised():
    return nn.Chain(conv(), nn.BatchNorm(4, nn.relu, **DOUBLE), nn.BatchNorm(4, affine=False))


IMAGE_LAYERS = {
    "convolutions": lambda: nn.Chain(
        conv(nn.gelu, padding=1, padding_mode="reflect", stride=(2, 1), groups=2),
        nn.ConvTranspose((4, 3), 4, 4, np.sin, stride=(2, 1), padding=1, **DOUBLE),
        nn.WeightNorm(conv(bias=False, dilation=2)),
    ),
    "pools": lambda: nn.Chain(
        conv(padding=2), nn.MeanPool((3, 2), stride=1, padding=1), nn.MaxPool(2)
    ),
    "global pools": lambda: nn.Chain(
        nn.Scale(4, **DOUBLE), nn.Parallel(np.multiply, nn.GlobalMaxPool(), nn.GlobalMeanPool())
    ),
    "groups": lambda: nn.Chain(
        nn.GroupNorm(4, 2, nn.silu, **DOUBLE), nn.InstanceNorm(4, affine=False)
    ),
    "resizing": lambda: nn.Chain(
        nn.Scale(4, **DOUBLE), nn.Upsample(1.5, mode="linear"), nn.Upsample(size=(4, 9))
    ),
    "BatchNorm in training": normalised,
    "BatchNorm in testing": lambda: nn.testmode(normalised()),
}
SEQUENCE_LAYERS = {
    "a transformer": (
        lambda: nn.TransformerBlock(4, 2, 8, causal=True, dropout=0.2, bias=False, **DOUBLE),
        through,
    ),
    "a mask of floats": (
        lambda: nn.Scale(4, **DOUBLE),
        lambda m, x: np.sum(nn.attention(*[m(x)[:, :, None]] * 3, mask=SCORES) ** 2),
    ),
    "a cache": (
        lambda: nn.MultiHeadAttention(4, 2, kv_heads=1, rotary_base=100, bias=False, **DOUBLE),
        with_cache,
    ),
    "recurrences": (
        lambda: nn.Chain(
            nn.RNN(4, 4, **DOUBLE),
            nn.Bidirectional(nn.GRU(4, 3, **DOUBLE), nn.LSTM(4, 2, bias=False, **DOUBLE)),
        ),
        through,
    ),
    "states": (lambda: nn.LSTM(4, 3, **DOUBLE), with_states),
    "cells": (
        lambda: [cell(4, 4, **DOUBLE) for cell in (nn.LSTMCell, nn.GRUCell, nn.RNNCell)],
        in_a_loop,
    ),
    "bags": (lambda: nn.EmbeddingBag(3, 4, **DOUBLE), lambda m, x: np.sum(m(IDS) * x[:, 0])),
    "ctc": (
        lambda: nn.Scale(4, **DOUBLE),
        lambda m, x: nn.losses.ctc(m(x), IDS, lengths=LENGTHS),
    ),
    "writes": (lambda: nn.Conv((3,), 4, 4, nn.relu, padding=1, **DOUBLE), with_writes),
}


@pytest.mark.parametrize("name", IMAGE_LAYERS)
def test_a_layer_of_images_compiles(name):
    check(through, IMAGE_LAYERS[name](), IMAGES)


@pytest.mark.parametrize("name", SEQUENCE_LAYERS)
def test_a_layer_of_sequences_compiles(name):
    make, f = SEQUENCE_LAYERS[name]
    rule = check(f, make(), SEQUENCES)
    assert "python(numpy." not in rule.source()  # Which would take another compiling.


def classify(model, x, labels):
    h = model["body"](x)
    gated = h / (1 + np.exp(-np.mean(h, axis=(1, 2), keepdims=True)))
    return nn.losses.logit_cross_entropy(np.sum(gated, axis=(1, 2)), labels)


def single():
    body = nn.Chain(nn.Conv((3, 3), 4, 8, rng=0), nn.BatchNorm(8, nn.relu), nn.MaxPool(2))
    return nn.Chain(body=body), IMAGES.astype("f"), LABELS


def test_other_sizes_and_strides_are_served():
    model, x, labels = single()
    check(classify, model, x, labels, argnums=0, rtol=1e-4)
    check(classify, model, np.tile(x, (2, 3, 2, 1))[::2], labels, argnums=0, rtol=1e-4)
    compiled, general = (ad.grad(classify, backend=backend) for backend in (NATIVE, GENERAL))
    model["body"][0].stride = (1, 2)
    assert_same(compiled(model, x, labels), general(model, x, labels), 1e-4)


def test_a_gradient_in_the_input_alone_compiles():
    check(through, nn.trainmode(normalised()), IMAGES, argnums=1)


class HalfFrozen(nn.Module):
    trainable = ("head",)

    def __init__(self):
        self.body, self.head = nn.testmode(normalised()), conv()

    def __call__(self, x):
        return self.head(self.body(x))


def test_frozen_layers_have_no_backward_pass():
    assert check(through, HalfFrozen(), IMAGES, argnums=0).source().count(": pullback") == 1


def test_a_call_that_stops_leaves_the_statistics_to_the_general_tier():
    (model, x, labels), (twin, *_) = single(), single()
    rule = build_rrule(classify, model, x, labels, native=True)
    for gradient, each in [
        (rule.value_and_grad, model),
        (ad.grad(classify, backend=GENERAL), twin),
    ]:
        with pytest.raises(ValueError, match="label 8"):
            gradient(each, x, labels + 8)
    assert_same(model, twin, 1e-6)
    with pytest.raises(nn.ShapeError, match="4 channels"):
        rule.value_and_grad(model, x[..., :3], labels)
    assert_same(model, twin, 1e-6)


def test_a_pullback_does_not_move_the_statistics_again():
    found = []
    for backend in NATIVE, GENERAL:
        layer = nn.BatchNorm(4, **DOUBLE)
        y, pullback = ad.vjp(lambda layer: layer(SEQUENCES), layer, backend=backend)
        found.append((y, pullback(SEQUENCES), pullback(y), layer))
    assert_same(*found)


def test_fit_moves_a_mixed_model_and_its_statistics_once_a_step():
    def run(**options):
        model, x, labels = single()
        rule = optimisers.Descent(0.01)
        train.fit(classify, model, [(x, labels)], rule, epochs=6, progress=False, **options)
        return model

    with (
        mock.patch("plait.cached._steady._STEPS_WITHOUT", 2),
        mock.patch("plait.cached._steady._STEPS_BY_HAND", 2),
        mock.patch("plait.cached._steady._STEPS_WITH_LOOPS", 2),
        mock.patch("plait.cached._tiers.Recording", wraps=Recording) as general_tier,
    ):
        compiled = run()
    assert general_tier.call_count == 2 + 1  # The last checks the machine code.
    assert_same(compiled, run(backend=GENERAL), 1e-4)


PER_EXAMPLE = {
    "in plain loops": lambda: nn.Chain(
        nn.Conv((2, 3), 4, 3, nn.relu, padding=((1, 0), 2), dilation=(1, 2), **DOUBLE),
        nn.MaxPool((2, 2)),
        nn.MeanPool((2, 1), stride=1),
    ),
    "by kernels": lambda: nn.Chain(conv(nn.relu, groups=2), nn.MaxPool((2, 2), padding=1)),
}


@pytest.mark.parametrize("name", PER_EXAMPLE)
def test_per_example_gradients_compile(name):
    model, each = PER_EXAMPLE[name](), ad.vmap(ad.grad(through), (None, 0))
    with ad.using(GENERAL):
        expected = each(model, IMAGES[:, None])
    with ad.using(NATIVE):
        assert_same(each(model, IMAGES[:, None]), expected)


def test_running_statistics_are_refused_inside_vmap():
    layer = nn.BatchNorm(4, **DOUBLE)
    with pytest.raises(Declined, match="inside vmap"):
        ad.grad(lambda m: ad.vmap(m)(IMAGES).sum(), backend=NATIVE)(nn.trainmode(layer))
    assert not layer.running_mean.any()


@pytest.mark.parametrize("outer", [np.sum, lambda y: np.sum(y**2)])
def test_a_second_derivative_of_a_kernel_is_declined(outer):
    def penalty(layer):
        return np.sum(ad.grad(lambda x: outer(layer(x)))(IMAGES) ** 2)

    with pytest.raises(Declined, match="second derivative"):
        ad.grad(penalty, backend=NATIVE)(conv())


def only_layers(model, x, labels):
    return nn.losses.logit_cross_entropy(nn.flatten(model(x)), labels)


@pytest.mark.parametrize(
    ("f", "side", "weighing", "moves"),
    [
        (only_layers, 6, "by sizes", True),
        (only_layers, 200, "by sizes", False),
        (only_layers, 6, "by counts", False),
        (classify, 200, "by sizes", True),
        (classify, 6, "by counts", True),
    ],
)
def test_a_large_model_moves_only_for_the_users_own_operations(f, side, weighing, moves):
    args = single()[0], np.empty((2, side, side, 4), "f"), LABELS
    with contextlib.nullcontext() if moves else pytest.raises(compiler.Declined, match="kernels"):
        compiler.build_program(f, args, {}, (0,), weighing=weighing)


def gated(layers, x):
    for layer in layers:
        h = layer(x)
        x = x + np.tanh(h) * np.mean(h * x, axis=-1, keepdims=True)
    return np.sum(x**2)


def test_an_array_that_outgrows_the_one_before_it_gets_memory_of_its_own():
    layers = [conv(padding=1) for _ in range(2)]

    def two_sizes(layers, x, y):
        return gated(layers, x) * gated(layers, y)

    assert "over=" in check(two_sizes, layers, IMAGES, IMAGES).source()
    large = np.tile(IMAGES, (3, 1, 1, 1))
    check(two_sizes, layers, IMAGES, large)
    check(two_sizes, layers, large, IMAGES)


def test_a_deep_model_holds_only_what_its_backward_pass_reads():
    """That is the input of each layer, in one workspace, though smaller ones were tried first."""
    layers, x = [conv(padding=1) for _ in range(6)], RNG.normal(size=(4, 64, 64, 4))
    spaces, earlier = weakref.WeakValueDictionary(), []

    class Workspace(launch.Workspace):
        def __init__(self, size):
            earlier.extend(spaces)
            super().__init__(size)
            spaces[size] = self.memory.obj.base

    with mock.patch.multiple(launch, Workspace=Workspace, _FIRST_SIZE=4 * x.nbytes, _idle=[]):
        build_rrule(gated, layers, x, native=True).value_and_grad(layers, x)
        assert launch._idle[0].size == 16 * x.nbytes
    assert not earlier
