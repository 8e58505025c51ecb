import numpy as np
import pytest

from plait import ad, functors, nn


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
