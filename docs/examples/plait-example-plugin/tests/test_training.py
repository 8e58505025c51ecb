import numpy as np
import pytest
from plait_example_plugin.layer import Ripple
from plait_example_plugin.optimiser import Signum
from scipy.special import struve

from plait import ad, nn, optimisers


@pytest.mark.parametrize("backend", ["tracker", "cached"])
def test_the_layer_learns_its_frequencies(backend):
    x, frequencies = np.linspace(0.1, 1, 20).reshape(10, 2), np.array([0.7, 1.4])
    model, y = Ripple(2), struve(0, frequencies * x)
    state = optimisers.setup(Signum(), model)
    for _ in range(80):
        optimisers.step(
            state, model, ad.grad(lambda m: nn.losses.mse(m(x), y), backend=backend)(model)
        )
    np.testing.assert_allclose(model.frequency, frequencies, atol=0.03)
