import numpy as np
import pytest

from plait import devices
from plait.gpu import _launch
from plait.gpu._kernels import _attention

from ..twins import check_kernel, each_dtype, each_half, on_card, strided


def operands(rng, batch, queries, keys, heads, depth, dtype=np.float32):
    lengths = queries, keys, keys, queries
    return [rng.standard_normal((batch, n, heads * depth)).astype(dtype) for n in lengths]


def check(q, k, v, dy, heads, mask=None, causal=False, **layout):
    kept = check_kernel("attention", q, k, v, heads, mask, causal, **layout)
    check_kernel("attention_gradient", dy, q, k, v, *kept, heads, mask, causal, **layout)


@each_dtype
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("batch", "queries", "keys", "heads", "depth"),
    [(1, 1, 1, 1, 1), (2, 5, 70, 3, 7), (1, 67, 33, 2, 33), (1, 64, 64, 1, 32), (1, 34, 3, 2, 130)],
)
def test_attention_and_its_gradients(batch, queries, keys, heads, depth, causal, dtype, rng):
    check(*operands(rng, batch, queries, keys, heads, depth, dtype), heads, causal=causal)


@pytest.mark.parametrize(
    "shape", [(2, 2, 3, 37), (1, 1, 3, 37), (2, 1, 1, 37), (1, 2, 3, 1), (1, 1, 1, 1)], ids=str
)
def test_masks_are_broadcast(shape, rng):
    check(*operands(rng, 2, 3, 37, 2, 5), 2, rng.random(shape) < 0.6, transform=strided)


@pytest.mark.parametrize("causal", [False, True])
def test_a_query_may_attend_to_nothing_or_to_nothing_in_its_first_tile(causal, rng):
    mask = np.ones((1, 1, 40, 40), bool)
    mask[..., 3, :] = mask[..., 35:, :34] = False
    check(*operands(rng, 1, 40, 40, 1, 4), 1, mask, causal)


@pytest.mark.parametrize("order", [1, -1])
def test_scores_may_be_far_apart_from_tile_to_tile(order, rng):
    q, k, v, dy = operands(rng, 1, 2, 70, 1, 1, np.float64)
    check(np.abs(q), 2000 * np.sort(k, axis=1)[:, ::order] - 9000, v, dy, 1)


def test_a_weight_of_one_is_found_again_from_a_huge_score(rng):
    q, k, v, dy = operands(rng, 1, 1, 2, 1, 3)
    q, k, v, moved = devices.gpu((1e6 * q, 1e6 * k, v, dy))
    kept = on_card("attention", q, k, v, 1, None, False)
    _, _, dv = on_card("attention_gradient", moved, q, k, v, *kept, 1, None, False)
    np.testing.assert_array_equal(devices.cpu(dv).sum(axis=1, keepdims=True), dy)


def test_a_nan_reaches_only_the_queries_that_attend_to_its_key(rng):
    q, k, v, _ = operands(rng, 1, 40, 40, 2, 3)
    k[0, 35, 0] = q[0, 0, 4] = np.nan
    check_kernel("attention", q, k, v, 2, None, True)


def test_more_jobs_than_blocks_are_covered(monkeypatch, rng):
    monkeypatch.setattr(_launch, "_MOST_BLOCKS", 3)
    check(*operands(rng, 2, 33, 34, 2, 2), 2, causal=True)


@each_half
def test_scores_of_16_bit_floats_do_not_overflow(dtype, rng):
    q, k, v, dy = operands(rng, 1, 5, 35, 2, 4, dtype)
    check(q, k, v, dy, 2, causal=True)
    check_kernel("attention", np.full_like(q, 300), np.full_like(k, 300), v, 2, None, False)


def test_nothing_of_the_size_of_the_scores_is_made(monkeypatch):
    sizes = []

    def note(path, dtype, grid, *arguments):
        sizes.extend(x.size for x in arguments if hasattr(x, "shape"))

    monkeypatch.setattr(_attention, "launch", note)
    x, padding = devices.gpu((np.ones((1, 1000, 4)), np.ones(1000, bool)))
    settings = 2, np.broadcast_to(padding, (1, 2, 1000, 1000)), True
    on_card("attention_gradient", x, x, x, x, *on_card("attention", x, x, x, *settings), *settings)
    assert max(sizes) == x.size
