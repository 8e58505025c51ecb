import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.nn._kernels._embedding import embedding_gradient
from plait.optimisers._kernels import descend_rows
from plait.rules._indices import add_at_rows

from ..twins import Arrays, arrays, channels, check


@given(arrays, st.sampled_from([1, 8, 900]), st.sampled_from([1, 5, 200]), channels)
def test_the_gradient_matches_its_twin(new, tokens, count, size):
    ids = new.laid_out(new.rng.integers(count, size=(new.batch(2), tokens), dtype=np.int32))
    check(embedding_gradient, new(*ids.shape, size, nan=True), ids, count)


def test_an_id_out_of_range_gets_numpys_error():
    with pytest.raises(IndexError):
        embedding_gradient(Arrays()(2, 4), np.array([0, 3]), 3)


@pytest.mark.parametrize("row", [(1,), (37,), (3, 16)])
@pytest.mark.parametrize("lowest", [0, -5])
def test_rows_are_added_in_place_as_in_numpy(row, lowest):
    rng = np.random.default_rng(0)
    table, ids = rng.random((900, *row), "f"), rng.integers(lowest, 900, (2, 1500))
    rows, expected = rng.random(ids.shape + row, "f"), table.copy()
    np.add.at(expected, ids, rows)
    add_at_rows(table, ids, rows)
    np.testing.assert_array_equal(table, expected)


@pytest.mark.parametrize("order", "CF")
def test_a_step_changes_only_the_given_rows(order):
    rng = np.random.default_rng(0)
    table, ids = np.array(rng.random((9000, 37), "f"), order=order), rng.permutation(9000)[:2000]
    gradient, expected = rng.random((2000, 37), "f"), table.copy()
    expected[ids] -= 0.25 * gradient
    descend_rows(table, ids, gradient, 0.25)
    np.testing.assert_array_equal(table, expected)
