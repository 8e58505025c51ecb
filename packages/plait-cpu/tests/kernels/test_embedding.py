import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.nn._kernels._embedding import embedding_gradient

from ..twins import Arrays, arrays, channels, check


@given(arrays, st.sampled_from([1, 8, 900]), st.sampled_from([1, 5, 200]), channels)
def test_the_gradient_matches_its_twin(new, tokens, count, size):
    ids = new.laid_out(new.rng.integers(count, size=(new.batch(2), tokens), dtype=np.int32))
    check(embedding_gradient, new(*ids.shape, size, nan=True), ids, count)


def test_an_id_out_of_range_gets_numpys_error():
    with pytest.raises(IndexError):
        embedding_gradient(Arrays()(2, 4), np.array([0, 3]), 3)
