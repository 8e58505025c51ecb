import tracemalloc

import numpy as np
import pytest

from plait import ad, devices, functors, nn


@pytest.fixture
def layer():
    return nn.MultiHeadAttention(6, 2, rng=0, dtype=np.float64)


@pytest.fixture
def x(rng):
    return rng.standard_normal((2, 4, 6))


def attention_by_definition(layer, q, k, v, allowed):
    q, k, v = layer.query(q), layer.key(k), layer.value(v)
    mixed = np.zeros_like(q)
    for row, head, at in np.ndindex(allowed.shape[:3]):
        part = slice(3 * head, 3 * head + 3)
        weights = np.exp(k[row, :, part] @ q[row, at, part] / np.sqrt(3)) * allowed[row, head, at]
        if weights.any():
            mixed[row, at, part] = weights @ v[row, :, part] / weights.sum()
    return layer.output(mixed)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("shape", [(4, 5), (2, 4, 5), (2, 1, 5), (2, 2, 4, 5), (2, 1, 1, 5)])
def test_each_head_is_a_masked_softmax(layer, x, rng, shape, causal):
    (k, v), mask = rng.standard_normal((2, 2, 5, 6)), rng.random(shape) < 0.6
    allowed = np.broadcast_to(mask[:, None] if mask.ndim == 3 else mask, (2, 2, 4, 5))
    expected = attention_by_definition(layer, x, k, v, np.tril(allowed) if causal else allowed)
    np.testing.assert_allclose(layer(x, k, v, mask=mask, causal=causal), expected, atol=1e-12)


def test_keys_default_to_queries_and_values_to_keys(layer, x):
    np.testing.assert_array_equal(layer(x), layer(x, x, x))
    np.testing.assert_array_equal(layer(x, 2 * x), layer(x, 2 * x, 2 * x))


@pytest.mark.filterwarnings("error")
def test_a_fully_masked_row_gives_zeros_and_a_finite_gradient(layer, x, backend):
    mask = np.tri(4, k=-1, dtype=bool)
    np.testing.assert_array_equal(layer(x, mask=mask)[:, 0], 0)
    grads = ad.grad(lambda layer: np.sum(layer(x, mask=mask)), backend=backend)(layer)
    assert all(np.isfinite(gradient).all() for gradient in functors.trainables(grads))


def test_huge_scores_do_not_overflow(layer, x):
    assert np.isfinite(layer(1e4 * x)).all()


def test_a_block_normalises_first_and_adds_to_its_input(x):
    block = nn.TransformerBlock(6, 2, 8, rng=0, dtype=np.float64)
    middle = x + block.attention(block.attention_norm(x))
    hidden = nn.gelu(block.mlp_norm(middle) @ block.expand.weight)
    np.testing.assert_allclose(block(x), middle + hidden @ block.contract.weight)


def test_a_causal_block_does_not_look_ahead(x, backend):
    block = nn.TransformerBlock(6, 2, 8, causal=True, dropout=0.1, rng=0, dtype=np.float64)
    dx = ad.grad(lambda x: np.sum(block(x)[:, 1] ** 2), backend=backend)(x)
    assert dx.any(axis=(0, 2)).tolist() == [True, True, False, False]


def test_sublayers_can_be_wrapped_or_replaced(x, backend):
    block = nn.TransformerBlock(6, 2, 8, rng=0, dtype=np.float64)
    block.attention_norm = nn.RMSNorm(6, dtype=np.float64)
    block.attention.query = nn.Chain(block.attention.query, nn.tanh)
    grads = ad.grad(lambda block: np.sum(block(x)), backend=backend)(block)
    assert grads.attention.query[0].weight.all()
    assert "query=Chain(" in str(block)


def test_projections_of_different_sizes_are_refused(layer, x):
    layer.query = nn.Dense(6, 4, dtype=np.float64)
    with pytest.raises(nn.ShapeError, match="one size that its heads divide"):
        layer(x)


def test_one_seed_gives_each_projection_its_own_weights(layer):
    assert (layer.query.weight != layer.key.weight).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mask": np.ones((4, 4))}, "boolean mask"),
        ({"mask": np.ones((2, 4), bool)}, r"mask of shape \(4, 4\)"),
        ({"mask": np.ones(4, bool)}, "mask of shape"),
        ({"k": np.ones((1, 4, 6))}, "one batch size"),
        ({"k": np.ones((2, 4, 6)), "v": np.ones((2, 3, 6))}, "a value for each"),
        ({"k": np.ones((4, 6))}, "3 axes"),
    ],
)
def test_bad_input_is_explained(layer, x, options, words):
    with pytest.raises((TypeError, ValueError), match=rf"MultiHeadAttention\(6, 2\) .*{words}"):
        layer(x, **options)


def test_heads_must_divide_the_size():
    with pytest.raises(ValueError, match="6 features among 4 heads"):
        nn.MultiHeadAttention(6, 4)


@pytest.mark.parametrize("causal", [False, True])
def test_a_mask_of_floats_is_added_to_the_scores(layer, x, rng, causal):
    mask = np.where(rng.random((2, 2, 4, 4)) < 0.5, rng.standard_normal((2, 2, 4, 4)), -np.inf)
    mask[0, :, 1] = -np.inf
    shares = np.tril(np.exp(mask)) if causal else np.exp(mask)
    expected = attention_by_definition(layer, x, x, x, shares)
    np.testing.assert_allclose(layer(x, mask=mask, causal=causal), expected, atol=1e-12)


def test_a_mask_of_floats_can_be_learnt(layer, x, rng, backend):
    def loss(mask):
        return np.sum(layer(x, mask=mask, causal=True) ** 2)

    mask = rng.standard_normal((4, 4))
    expected = ad.grad(loss, backend=ad.FiniteDiff())(mask)
    np.testing.assert_allclose(ad.grad(loss, backend=backend)(mask), expected, atol=1e-6)


def test_dropout_removes_whole_weights_and_only_in_training():
    layer = nn.MultiHeadAttention(4, 1, dropout=0.5, init=nn.init.identity, rng=0)
    q, values = np.zeros((1, 50, 4), np.float32), np.eye(4, dtype=np.float32)[None]
    np.testing.assert_allclose(layer(q, values), 0.25)  # With these values it gives the weights.
    assert np.unique(nn.trainmode(layer)(q, values)).tolist() == [0, 0.5]


@pytest.mark.parametrize("rows", [1, 400])
def test_a_long_sequence_is_attended_to_in_bands(rng, rows):
    (q, k, v), mask = rng.standard_normal((3, 1, 400, 2, 2)), rng.random((rows, 400)) < 0.7

    def loss(inputs, mask):
        return np.sum(np.sin(nn.attention(*inputs, mask=mask, causal=True)))

    whole = ad.value_and_grad(loss)((q, k, v), np.where(mask, 0, -np.inf))
    banded = ad.value_and_grad(loss)((q, k, v), mask)
    for found, expected in zip(functors.fleaves(banded), functors.fleaves(whole), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-10)


def test_the_scores_of_a_long_sequence_are_never_held_at_once(backend):
    length = 3000
    q, is_real = np.ones((1, length, 1, 2), np.float32), np.ones((1, length), bool)
    gradient = ad.grad(
        lambda q: nn.attention(q, q, q, mask=is_real[:, : q.shape[1]]).sum(), backend=backend
    )
    gradient(q[:, :2])
    tracemalloc.start()
    try:
        with devices.portable():
            gradient(q)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < length**2


@pytest.mark.parametrize("as_floats", [False, True])
@pytest.mark.parametrize("norm_first", [False, True])
def test_decoding_with_a_cache_matches_one_call(rng, norm_first, as_floats):
    options = {"kv_heads": 1, "rotary_base": 100, "rng": 0, "dtype": np.float64}
    block = nn.TransformerBlock(8, 2, 8, causal=True, norm_first=norm_first, **options)
    x, is_real = rng.standard_normal((2, 6, 8)), np.arange(6) >= np.array([[0], [2]])
    positions, mask = np.cumsum(is_real, axis=1), is_real[:, None]
    mask = np.where(mask, 0, -np.inf) if as_floats else mask
    expected, cache = block(x, mask=mask, positions=positions), None
    np.testing.assert_allclose(expected[1:, 2:], block(x[1:, 2:]), atol=1e-12)
    for start, stop in [(0, 3), (3, 4), (4, 6)]:
        given = {"mask": mask[..., :stop], "positions": positions[:, start:stop], "cache": cache}
        y, cache = block(x[:, start:stop], return_cache=True, **given)
        np.testing.assert_allclose(y, expected[:, start:stop], atol=1e-12)
    assert cache[0].shape == cache[1].shape == (2, 6, 4)


HEADS, WORDS = np.ones((1, 3, 4, 2)), np.ones((1, 3, 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: nn.attention(WORDS, WORDS, WORDS), r"\(batch, queries, heads, depth\)"),
        (lambda m: nn.attention(HEADS, HEADS[:, :, :3], HEADS[:, :, :3]), "dividing heads"),
        (lambda m: nn.attention(HEADS, HEADS, HEADS, mask=np.tri(3)), "boolean mask"),
        (lambda m: nn.rotary(HEADS[..., :1], np.arange(3)), "even depth"),
        (lambda m: nn.rotary(HEADS, np.arange(4)), r"positions of shape \(3,\)"),
        (lambda m: nn.rotary(HEADS, np.arange(3), base=0), "positive base"),
        (lambda m: nn.MultiHeadAttention(8, 4, kv_heads=3), "divides heads"),
        (lambda m: nn.MultiHeadAttention(6, 2, rotary_base=100), "in pairs"),
        (lambda m: m(WORDS, positions=np.arange(3)), "rotary_base"),
        (lambda m: m(WORDS, cache=WORDS), "a pair"),
        (lambda m: m(WORDS, cache=(HEADS, HEADS)), r"shape \(1, time, 6\)"),
    ],
)
def test_misuse_of_heads_positions_or_the_cache_is_refused(layer, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(layer)
