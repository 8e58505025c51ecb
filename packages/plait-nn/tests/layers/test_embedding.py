import numpy as np
import pytest

from plait import ad, nn


@pytest.mark.parametrize("count", [4, 256])
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
def test_repeated_ids_add_their_gradients(count, dtype, backend):
    layer, ids = nn.Embedding(count, 2), np.array([[3, 0], [3, 3]], dtype)
    np.testing.assert_array_equal(layer(ids), layer.weight[ids])
    grads = ad.grad(lambda layer: np.sum(layer(ids)), backend=backend)(layer)
    np.testing.assert_array_equal(grads.weight[:, 0], np.bincount([3, 0, 3, 3], minlength=count))


@pytest.mark.parametrize("count", [4, 256])
def test_one_id_gives_a_copy_of_its_vector(count):
    layer = nn.Embedding(count, 2)
    np.testing.assert_array_equal(layer(3), layer.weight[3], strict=True)
    assert not np.shares_memory(layer(3), layer.weight)


def test_attend_is_the_transposed_table(rng):
    layer, x = nn.Embedding(5, 3, rng=0, dtype=np.float64), rng.standard_normal((2, 4, 3))
    np.testing.assert_allclose(layer.attend(x), x @ layer.weight.T)


@pytest.mark.parametrize("bad", [-1, 4])
def test_an_id_out_of_range_is_named(bad):
    with pytest.raises(
        IndexError, match=rf"Embedding\(4, 2\) needs ids from 0 to 3, and got {bad}"
    ):
        nn.Embedding(4, 2)([0, bad])


@pytest.mark.parametrize("ids", [[1.0], [True]])
def test_ids_must_be_integers(ids):
    with pytest.raises(TypeError, match="integer ids"):
        nn.Embedding(4, 2)(ids)
