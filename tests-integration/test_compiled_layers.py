"""Layers and losses compile with the code around them, and give what their kernels give."""

import contextlib
import copy

import numpy as np
import pytest

from plait import ad, compiler, devices, functors, nn
from plait.cached import Cached, Declined, build_rrule
from plait.cached._native import compile_rule
from plait.nn import losses
from plait.tracker import Tracker

NATIVE = Cached(native=True)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(5, 4))
P = nn.softmax(X)
LABELS, FLAGS = np.array([0, 3, 1, 1, 2]), RNG.integers(2, size=X.shape)
DOUBLE = {"dtype": np.float64, "rng": 0}


def assert_same(found, expected, rtol=1e-9):
    found, expected = functors.flatten(found), functors.flatten(expected)
    assert found.structure() == expected.structure()
    for a, b in zip(found.leaves, expected.leaves, strict=True):
        assert (a is None) == (b is None)
        if a is not None:
            np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol * 1e-2, strict=True)


def check(f, *args, rtol=1e-9):
    rule = build_rrule(f, *args, argnums=0, native=True)
    value, gradient = rule.value_and_grad(*args)
    assert rule.tier == "native", rule.explain()
    with devices.portable():
        assert_same((value, gradient), ad.value_and_grad(f, backend=Tracker())(*args), rtol)


LOSSES = {
    "regression": lambda x, p: (
        losses.mse(x, P)
        + losses.mae(x, 1.0, reduction="sum")
        + losses.msle(p, P[::-1])
        + losses.huber(x, FLAGS, delta=0.5)
        + losses.poisson(p, FLAGS, reduction="none").sum()
    ),
    "logits": lambda x, p: (
        losses.logit_cross_entropy(x, LABELS)
        + losses.logit_cross_entropy(x[None], LABELS[None], ignore_label=1)
        + losses.logit_cross_entropy(x, P, label_smoothing=0.1)
        + losses.nll(x, LABELS, weight=P[0], label_smoothing=0.2)
    ),
    "probabilities": lambda x, p: (
        losses.cross_entropy(p, LABELS) + losses.focal(p, P) + losses.kl_divergence(p, P[::-1])
    ),
    "binary": lambda x, p: (
        losses.logit_binary_cross_entropy(x, FLAGS)
        + losses.logit_binary_cross_entropy(x, P, positive_weight=2.0)
        + losses.binary_cross_entropy(p, FLAGS > 0, label_smoothing=0.1)
        + losses.binary_focal(p, FLAGS)
    ),
    "margins and overlaps": lambda x, p: (
        losses.hinge(x, 2 * FLAGS - 1)
        + losses.squared_hinge(x, 2 * FLAGS - 1)
        + losses.siamese_contrastive(p, FLAGS)
        + losses.dice(p, FLAGS)
        + losses.tversky(p, FLAGS)
    ),
}


@pytest.mark.parametrize("name", LOSSES)
def test_the_losses_compile(name):
    loss = LOSSES[name]
    check(lambda pair: loss(*pair), (X, P))


class Gated(nn.Module):
    def __init__(self):
        self.gate, self.norm = nn.Dense(4, 4, nn.sigmoid, **DOUBLE), nn.RMSNorm(4, **DOUBLE)
        self.decay, self.leak = np.float64(0.5), 0.1

    def __call__(self, x):
        h = np.zeros(4)
        for row in x:
            h = self.decay * h + self.gate(self.norm(row + self.leak * h))
        return x * h


class Doubled(nn.Dense):
    def __call__(self, x):
        return 2 * super().__call__(x)


def tied():
    layer = nn.Dense(4, 4, np.tanh, **DOUBLE)
    return nn.Chain(layer, layer)


MODELS = {
    "dense": lambda: nn.Chain(
        a=nn.Dense(4, 3, nn.relu, **DOUBLE), b=nn.Dense(3, 4, lambda z: z**3, bias=False, **DOUBLE)
    ),
    "norms": lambda: nn.Chain(
        nn.LayerNorm(4, **DOUBLE), nn.LayerNorm((5, 4), affine=False), Doubled(4, 4, **DOUBLE)
    ),
    "branches": lambda: nn.SkipConnection(
        nn.Parallel(np.multiply, nn.Dense(4, 4, **DOUBLE), nn.Scale(4, **DOUBLE))
    ),
    "own": Gated,
    "tied": tied,
}


def classify(model, x, labels):
    return losses.logit_cross_entropy(model(x), labels)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_compiles(name):
    check(classify, MODELS[name](), X, LABELS)


def test_kernels_hand_their_cotangents_on_with_no_copy(caplog):
    """A window of one element may give back the very cotangent that it was handed."""
    layers = [nn.MeanPool((1, 1)), nn.MaxPool((1, 1)), nn.MeanPool((1, 1)), nn.MaxPool((2, 2))]
    model = nn.Chain(nn.Conv((3, 3), 2, 8, **DOUBLE), *layers, nn.Conv((3, 3), 8, 2, **DOUBLE))
    with caplog.at_level("DEBUG", "plait.compiler"):
        check(lambda m, x: np.sum(np.sin(m(x))), model, RNG.normal(size=(4, 34, 34, 2)))
    before, after = (
        next(text for text in caplog.messages if text.startswith(f"After {stage}"))
        for stage in ("widening sums", "handing on")
    )
    assert before.count("simd") - after.count("simd") == len(layers) + 1


def test_an_embedding_compiles_in_single_precision():
    def loss(model, ids):
        return losses.logit_cross_entropy(model[0].attend(model(ids)), ids)

    model = nn.Chain(nn.Embedding(4, 3, rng=0), nn.Dense(3, 3, nn.gelu, rng=0))
    check(loss, model, LABELS[None], rtol=1e-4)


def test_bad_input_raises_the_usual_errors():
    model, gradient = MODELS["dense"](), ad.grad(classify, backend=NATIVE)
    gradient(model, X, LABELS)
    with pytest.raises(ValueError, match="label -1 at target"):
        gradient(model, X, LABELS - 1)
    with pytest.raises(nn.ShapeError, match="needs 4 features"):
        gradient(model, X[:, :1], LABELS)
    with pytest.raises(nn.ShapeError, match="Give integer labels"):
        gradient(model, X, LABELS[:1])


def test_a_changed_layer_is_seen():
    model, gradient = MODELS["dense"](), ad.grad(classify, backend=NATIVE)
    for model["a"].activation in (nn.relu, np.sin):
        assert_same(
            gradient(model, X, LABELS), ad.grad(classify, backend=Tracker())(model, X, LABELS)
        )


def test_derivatives_in_a_model_compile():
    def penalty(model):
        slopes = ad.grad(lambda m: losses.mse(m.decay * m.gate(m.norm(X + m.leak)), P))(model)
        return np.sum(slopes.gate.weight**2) + slopes.decay * np.sum(slopes.norm.scale)

    check(penalty, Gated())


@pytest.mark.parametrize("is_ensemble", [False, True])
def test_vmap_over_a_models_gradient_compiles(is_ensemble):
    model = nn.Chain(nn.Dense(4, 4, nn.relu, **DOUBLE), nn.LayerNorm(4, **DOUBLE))
    axes, args = (None, 0, 0), (model, X[:, None], LABELS[:, None])
    if is_ensemble:
        stack = functors.fmap(lambda x: np.stack([x, -x]) if functors.is_array(x) else x, model)
        axes, args = (0, None, None), (stack, X, LABELS)
    each = ad.vmap(ad.grad(classify), axes)
    with ad.using(Tracker()):
        expected = each(*args)
    with ad.using(NATIVE):
        assert_same(each(*args), expected)


def test_dropout_draws_the_same_masks_in_each_mode():
    model = nn.Chain(nn.Dropout(0.3, rng=1), nn.Dense(4, 4, **DOUBLE))
    twin, compiled = copy.deepcopy(model), ad.value_and_grad(classify, backend=NATIVE)
    general = ad.value_and_grad(classify, backend=Cached(native=False))
    cases = [(nn.automode, None), (nn.automode, "test"), (nn.trainmode, "test")]
    for set_mode, block in [*cases, (nn.testmode, None), *cases]:
        with nn.mode(block) if block else contextlib.nullcontext():
            found = compiled(set_mode(model), X, LABELS)
            assert_same(found, general(set_mode(twin), X, LABELS))
    assert model[0].rng.random() == twin[0].rng.random()
    rule = build_rrule(classify, nn.automode(model), X, LABELS, native=True)
    rule.value_and_grad(model, X, LABELS)
    assert rule.tier == "native"


class Consulted(nn.Module):
    def __init__(self):
        self.weight = np.ones(4)

    def __call__(self, layer):
        return layer(X * self.weight)


TEACHER, CONSULTED = nn.Chain(nn.Dense(4, 4, **DOUBLE), nn.Dropout(0.5)), Consulted()


@pytest.mark.parametrize(
    "f",
    [
        lambda m: m(TEACHER(X)).sum(),
        lambda m: m[0](CONSULTED(m[1])).sum(),
    ],
)
def test_dropout_in_a_teacher_is_declined(f):
    with pytest.raises(Declined, match="may be in a teacher"):
        ad.grad(f, backend=NATIVE)(nn.Chain(nn.Dense(4, 4, **DOUBLE), nn.Dropout(0.5)))


def by_hand(model, x, labels):
    return losses.logit_cross_entropy(np.tanh(x @ model.weight + model.bias), labels)


@pytest.mark.parametrize(
    ("f", "width", "weighing", "moves"),
    [
        (classify, 4, "by sizes", True),
        (classify, 2000, "by sizes", False),
        (classify, 4, "by counts", False),
        (by_hand, 2000, "by sizes", True),
        (by_hand, 4, "by counts", True),
    ],
)
def test_a_function_that_is_mostly_kernels_keeps_them(f, width, weighing, moves):
    args = nn.Dense(width, width, nn.relu, init=nn.init.zeros), np.ones((5, width), "f"), LABELS
    with contextlib.nullcontext() if moves else pytest.raises(compiler.Declined, match="kernels"):
        compiler.build_program(f, args, {}, (0,), weighing=weighing)


def test_code_for_small_layers_leaves_large_ones_to_their_kernels():
    def call(width):
        return nn.Dense(width, width, init=nn.init.zeros), np.ones((5, width), "f"), LABELS

    rule = compile_rule(classify, call(4), {}, (0,), False, weighing="by sizes")
    assert np.isclose(rule.value_and_grad(classify, call(8), {})[0], np.log(8))
    assert rule.value_and_grad(classify, call(3000), {}) is NotImplemented
