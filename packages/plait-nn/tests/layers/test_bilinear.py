import numpy as np
import pytest

from plait import nn


@pytest.mark.parametrize("leading", [(), (5,), (2, 5), (0,)])
def test_it_is_linear_in_each_input(leading):
    layer = nn.Bilinear(3, 3, 2, nn.tanh, bias=[1, 2], rng=0, dtype=float)
    x, y = np.random.default_rng(0).normal(size=(2, *leading, 3))
    expected = np.tanh(np.einsum("...i,ijk,...j->...k", x, layer.weight, y) + layer.bias)
    np.testing.assert_allclose(layer(x, y), expected, strict=True)
    np.testing.assert_array_equal(layer((x, y)), layer(x, y))
    np.testing.assert_array_equal(layer(x), layer(x, x))


def test_batches_that_differ_are_refused():
    with pytest.raises(
        nn.ShapeError, match=r"Bilinear\(3, 4, 2\) .* \(5,\), and got shape \(1, 4\)"
    ):
        nn.Bilinear(3, 4, 2)(np.ones((5, 3), np.float32), np.ones((1, 4), np.float32))
