"""In double precision, the slopes of the activations keep their digits far out and near zero."""

import mpmath as mp
import numpy as np
import pytest

from plait import ad, nn


def logistic(x):
    return 1 / (1 + mp.exp(-x))


DEFINITIONS = {
    nn.tanh: mp.tanh,
    nn.sigmoid: logistic,
    nn.silu: lambda x: x * logistic(x),
    nn.gelu: lambda x: x * mp.ncdf(x),
    nn.gelu_sigmoid: lambda x: x * logistic(1.702 * x),
    nn.softplus: lambda x: mp.log1p(mp.exp(x)),
    nn.logsigmoid: lambda x: -mp.log1p(mp.exp(-x)),
    nn.tanhshrink: lambda x: x - mp.tanh(x),
    nn.softsign: lambda x: x / (1 + abs(x)),
    nn.mish: lambda x: x * mp.tanh(mp.log1p(mp.exp(x))),
    nn.lisht: lambda x: x * mp.tanh(x),
    nn.logcosh: lambda x: mp.log(mp.cosh(x)),
    nn.elu: lambda x: x if x > 0 else mp.expm1(x),
}
POINTS = np.array([-200, -30, -1e-9, 1e-9, 30, 200])


def slopes(f):
    with mp.workdps(220):
        return [float(mp.diff(f, x)) for x in POINTS]


@pytest.mark.parametrize("f", DEFINITIONS, ids=lambda f: f.__name__)
def test_an_activation(f):
    found = ad.grad(lambda x: np.sum(f(x)))(POINTS)
    np.testing.assert_allclose(found, slopes(DEFINITIONS[f]), rtol=1e-12)


@pytest.mark.parametrize("f", [nn.tanh, nn.sigmoid], ids=lambda f: f.__name__)
def test_an_activation_that_a_layer_fuses(f):
    layer = nn.Dense(1, 1, f, rng=np.random.default_rng(0))
    layer.weight, layer.bias = np.ones((1, 1)), np.zeros(1)
    found = ad.grad(lambda x: np.sum(layer(x[:, None])))(POINTS)
    np.testing.assert_allclose(found, slopes(DEFINITIONS[f]), rtol=1e-12)
