import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from plait.nn._kernels import _attention as kernels

from ..twins import Arrays, arrays, channels, check, run

lengths = st.sampled_from([1, 2, 7, 16, 33, 64, 150])
mask_axes = st.none() | st.tuples(*[st.booleans()] * 4)


@given(arrays, lengths, lengths, st.integers(1, 3), channels, mask_axes, st.booleans())
def test_attention_matches_its_twins(new, queries, keys, heads, depth, mask_axes, causal):
    batch, size = new.batch(2), heads * depth
    q = new(batch, queries, size, nan=not causal)
    k, v = new(batch, keys, size), new(batch, keys, size)
    mask = None
    if mask_axes is not None:
        shape = np.where(mask_axes, (batch, heads, queries, keys), 1)
        mask = new.laid_out(new.rng.random(shape) < 0.7)
    y, log_totals = check(kernels.attention, q, k, v, heads, mask, causal)
    check(kernels.attention_gradient, new(*y.shape), q, k, v, y, log_totals, heads, mask, causal)


def test_a_nan_key_reaches_only_the_queries_that_may_see_it():
    new = Arrays()
    q, k, v = (new(1, 100, 8) for _ in range(3))
    k[0, 70, 0] = np.nan
    y, _ = run(kernels.attention, q, k, v, 1, None, True)
    np.testing.assert_array_equal(np.isnan(y[0, :, 0]), np.arange(100) >= 70)
