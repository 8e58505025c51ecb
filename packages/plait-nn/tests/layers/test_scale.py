import numpy as np
import pytest

from plait import ad, nn


def test_an_axis_of_size_one_is_shared(backend):
    layer = nn.Scale((2, 1), nn.relu, init=[[2], [-1]], bias=False)
    x = np.ones((4, 2, 3), np.float32)
    value, gradient = ad.value_and_grad(lambda layer: layer(x).sum(), backend=backend)(layer)
    assert value == 24 and gradient.scale.tolist() == [[12], [0]] and gradient.bias is None


@pytest.mark.parametrize("shape", [(4, 1), (4, 2), ()])
def test_the_input_is_never_broadcast(shape):
    with pytest.raises(
        nn.ShapeError, match=r"Scale\(3\) needs an input whose last axes are \(3,\)"
    ):
        nn.Scale(3)(np.ones(shape, np.float32))
