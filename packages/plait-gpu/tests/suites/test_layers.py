"""Every layer, activation and loss gives on the GPU what it gives on the host."""

import copy

import numpy as np
import pytest
from ml_dtypes import bfloat16

from plait import ad, devices, functors, nn

from ..simulation.array import uploads
from ..twins import KERNELS, assert_same, each_engine, on_both
from .siblings import module_of

contract = module_of("nn", "layers.test_layer_contract")
Case = contract.Case


class Decoding(nn.Module):
    """Takes a sequence in three parts, each of which attends to a cache of those before it."""

    def __init__(self):
        self.block = nn.TransformerBlock(8, 4, 3, causal=True, kv_heads=2, rotary_base=100)

    def __call__(self, x):
        ys, cache = [], None
        for part in (x[:, :2], x[:, 2:4], x[:, 4:]):
            y, cache = self.block(part, cache=cache, return_cache=True)
            ys.append(y)
        return np.concatenate(ys, axis=1)


class Attending(nn.Module):
    def __call__(self, x, *, positions, mask):
        x = nn.rotary(x, positions)
        return nn.attention(x, x[:, :, :2], x[:, :, 2:], mask=mask, causal=True)


CASES = contract.CASES | {
    "cache": Case(Decoding(), (2, 5, 8)),
    "attention_and_rotary": Case(
        Attending(), (2, 3, 4, 2), {"positions": np.array([4, 0, 7]), "mask": contract.MASK}
    ),
    "grouped_transpose": Case(nn.ConvTranspose((3,), 4, 6, stride=2, groups=2), (2, 3, 4)),
    **{
        f"{mode}_padding": Case(nn.Conv((3, 2), 2, 2, padding=2, padding_mode=mode), (2, 3, 4, 2))
        for mode in ("reflect", "replicate", "circular")
    },
}
LAYERS = {name: case for name, case in CASES.items() if "dropout" not in name}
# These cases give their layer ids or lengths that are on the host.
GIVEN_ON_THE_HOST = {"embedding": 1, "large_embedding": 1, "bidirectional": 2}
LOSSES = module_of("nn", "losses.test_contract").CASES
OF_PROBABILITIES = "cross_entropy", "focal", "kl_divergence", "binary_cross_entropy", "binary_focal"
HOMES = "plait.nn._activations", "plait.nn._softmax"
ACTIVATIONS = [
    name for name in nn.__all__ if getattr(getattr(nn, name), "__module__", "").startswith(HOMES)
]


def total(layer, x, options):
    inputs = (x, x) if isinstance(layer, nn.Bilinear) else (x,)
    return sum(np.sum(np.sin(y)) for y in functors.fleaves(layer(*inputs, **options or {})))


def of_pair(pair, options):
    return total(*pair, options)


def point_of(case, rng, dtype):
    layer, x = contract.redrawn((copy.deepcopy(case.layer), np.empty(case.shape)), rng)
    return devices.astype((layer, x), dtype), case.options


@each_engine
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_the_same_gradient_and_statistics(name, engine, rng):
    gradient = ad.value_and_grad(of_pair, backend=engine)
    on_both(gradient, *point_of(LAYERS[name], rng, np.float32))


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_runs_on_the_portable_kernels_too(name, rng):
    with devices.portable():
        on_both(ad.value_and_grad(of_pair), *point_of(LAYERS[name], rng, np.float64))


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_runs_in_half_precision(name, rng):
    point = point_of(LAYERS[name], rng, np.float16)
    gradient = ad.value_and_grad(of_pair)
    assert_same(gradient(*devices.gpu(copy.deepcopy(point))), gradient(*point), tolerance=0.05)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_stored_in_bfloat16_computes_in_float32(name, rng):
    point, options = point_of(LAYERS[name], rng, bfloat16)
    on_both(of_pair, point, options)
    on_both(ad.value_and_grad(total, 1), point[0], devices.f32(point[1]), options)
    on_both(ad.value_and_grad(of_pair), point, options)


@each_engine
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_the_same_second_derivative(name, engine, rng):
    def curvature(pair, options):
        layer, x = pair
        return ad.hvp(lambda x: total(layer, x, options), x, np.cos(x), backend=engine)

    on_both(curvature, *point_of(LAYERS[name], rng, np.float64))


@each_engine
@pytest.mark.parametrize("name", CASES)
def test_a_layer_never_waits_and_is_sent_no_table_twice(name, engine, rng, traffic):
    point = devices.gpu(point_of(CASES[name], rng, np.float32))
    for _ in range(2 if "upsample" in name else 1):
        uploads.clear()
        ad.grad(of_pair, backend=engine)(*point)
    assert not +traffic
    assert len(uploads) == GIVEN_ON_THE_HOST.get(name, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
@pytest.mark.parametrize("name", LAYERS)
def test_no_cuda_kernel_declines_what_a_layer_gives_it(name, dtype, rng, monkeypatch):
    (layer, x), options = devices.gpu(point_of(LAYERS[name], rng, dtype))
    for kernel in KERNELS.values():
        if kernel._find_offers().get("gpu"):
            monkeypatch.setattr(kernel, "portable", lambda *_, k=kernel: pytest.fail(k.name))
    ad.grad(total, 1)(layer, x, options)


@each_engine
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("offsets", [None, [0, 2, 2]])
def test_embedding_bags(offsets, mode, engine):
    ids = np.array([[1, 0, 1], [4, 2, 3]])
    layer, ids = (
        nn.EmbeddingBag(5, 3, reduction=mode, rng=0),
        ids if offsets is None else ids.ravel(),
    )
    on_both(ad.value_and_grad(total, backend=engine), layer, ids, {"offsets": offsets})


@each_engine
@pytest.mark.parametrize("layer", [nn.Dropout, nn.AlphaDropout])
def test_dropout_uses_one_mask_both_ways_even_when_recomputed(layer, engine):
    drop, x = layer(0.5, rng=0), devices.gpu(np.full(200, 3.0))

    def f(x):
        y = ad.checkpoint(drop)(x)
        return np.sum(y), y

    (_, y), gradient = devices.cpu(ad.value_and_grad(f, has_aux=True, backend=engine)(x))
    assert 60 < np.count_nonzero(gradient) < 140
    np.testing.assert_array_equal(gradient != 0, y > 1)


@each_engine
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name, engine, rng):
    x = 3 * rng.standard_normal((3, 4), np.float32)
    on_both(ad.value_and_grad(total, 1, backend=engine), getattr(nn, name), x, None)


@each_engine
@pytest.mark.parametrize("name", LOSSES)
def test_losses(name, engine):
    prediction, target, _ = LOSSES[name]
    gradient = ad.value_and_grad(getattr(nn.losses, name), backend=engine)
    on_both(gradient, prediction.astype(np.float32), target)
    on_both(lambda prediction: gradient(prediction, target.tolist()), prediction)


@each_engine
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_waits_only_to_check_labels_and_probabilities(name, engine, traffic):
    prediction, target, _ = devices.gpu(LOSSES[name])
    uploads.clear()
    ad.grad(getattr(nn.losses, name), backend=engine)(prediction, target)
    assert not uploads
    assert not traffic["copies"]
    assert traffic["waits"] <= (target.dtype.kind == "i" or name in OF_PROBABILITIES)


@each_engine
@pytest.mark.parametrize(
    "options",
    [
        {"ignore_label": 2},
        {"label_smoothing": 0.1, "weight": [1.0, 2.0, 3.0]},
        {"reduction": "sum"},
        {"weight": np.arange(3.0), "ignore_label": 0},
    ],
    ids=str,
)
def test_the_options_of_cross_entropy(options, engine):
    gradient = ad.value_and_grad(nn.losses.logit_cross_entropy, backend=engine)
    logits, labels, _ = LOSSES["logit_cross_entropy"]
    on_both(lambda *pair: gradient(*pair[:2], **pair[2]), logits, labels, options)


@each_engine
def test_ctc(engine, rng):
    def loss(logits, targets):
        return nn.losses.ctc(logits, targets, lengths=[6, 4], target_lengths=[3, 2])

    targets = np.array([[1, 1, 2], [3, 2, 1]])
    on_both(ad.value_and_grad(loss, backend=engine), rng.standard_normal((2, 6, 4)), targets)


@each_engine
def test_sequences_of_integers_are_checked_in_one_wait(engine, traffic):
    def loss(bags, ids, offsets, labels, counts):
        logits = np.stack([bags(ids, offsets)] * 4, axis=1)
        return nn.losses.ctc(logits, labels, lengths=counts + 2, target_lengths=counts)

    integers = [1, 0, 4], [0, 2], [[1, 2], [2, 0]], [2, 1]
    bags, *integers = devices.gpu((nn.EmbeddingBag(5, 3, rng=0), *map(np.array, integers)))
    ad.grad(loss, backend=engine)(bags, *integers)
    assert +traffic == {"waits": 1}
    with pytest.raises(ValueError, match="offsets that start at 0"):
        ad.grad(loss, backend=engine)(bags, integers[0], integers[1][::-1], *integers[2:])
    with pytest.raises(ValueError, match=r"label 4 at target\[0, 1\]"):
        ad.grad(loss, backend=engine)(bags, *integers[:2], 2 * integers[2], integers[3])
