import numpy as np
import pytest

from plait import functors, nn

X = np.random.default_rng(0).normal(size=(2, 5, 3))


@pytest.mark.parametrize(
    ("inner", "name"),
    [
        (nn.Dense(3, 4, nn.tanh, rng=0, dtype=float), "weight"),
        (nn.Conv((2,), 3, 4, bias=False, rng=0, dtype=float), "weight"),
        (nn.GRU(3, 2, rng=0, dtype=float), "hidden_weight"),
    ],
)
def test_it_starts_as_its_layer_and_ignores_the_length_of_the_weight(inner, name):
    layer = nn.WeightNorm(inner, name)
    np.testing.assert_allclose(layer(X), inner(X))
    longer = functors.fmap(lambda leaf: 3 * leaf if leaf is getattr(inner, name) else leaf, layer)
    np.testing.assert_allclose(longer(X), inner(X))


def test_a_weight_that_is_absent_or_zero_is_refused():
    with pytest.raises(ValueError, match="Dense has none named 'bias'"):
        nn.WeightNorm(nn.Dense(2, 2, bias=False), "bias")
    with pytest.raises(ValueError, match="has no direction"):
        nn.WeightNorm(nn.Dense(2, 2, init=nn.init.zeros))
