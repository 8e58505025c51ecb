import inspect
from dataclasses import dataclass

import numpy as np
import pytest

from plait import ad, functors, nn


class Residual(nn.Module):
    def __init__(self, width):
        self.inner = nn.Dense(width, width, nn.gelu, rng=0)
        self.gain = np.float32(2)
        self.leak = 0.5

    def __call__(self, x):
        return self.leak * x + self.gain * self.inner(x)


def test_numpy_scalars_train_and_python_floats_are_settings(backend):
    layer, x = Residual(2), np.ones((1, 2), np.float32)
    grads = ad.grad(lambda layer: np.sum(layer(x)), backend=backend)(layer)
    assert type(grads) is Residual
    assert grads.leak is None
    assert grads.gain == pytest.approx(layer.inner(x).sum())


def test_a_frozen_dataclass_can_be_a_module():
    @dataclass(frozen=True)
    class Shift(nn.Module):
        offset: np.ndarray

    layer = nn.trainmode(Shift(np.ones(2)))
    assert nn.is_training(functors.fmap(lambda leaf: leaf, layer))
    assert len(functors.trainables(layer)) == 1


def test_a_module_with_no_constructor_refuses_arguments():
    with pytest.raises(TypeError, match="takes no arguments"):
        nn.GlobalMeanPool((2, 2))


def test_a_forward_method_is_not_taken_for_the_call():
    class Habit(nn.Module):
        def forward(self, x):
            return x

    with pytest.raises(TypeError, match=r"Habit has a forward method.* Name it __call__"):
        Habit()(1)


def test_help_shows_short_annotations():
    for name in nn.__all__:
        if isinstance(layer := getattr(nn, name), type) and issubclass(layer, nn.Module):
            assert "_Supports" not in str(inspect.signature(layer)), name


def test_a_model_prints_as_a_tree_with_counts():
    shared = nn.Dense(40, 40, bias=False)
    model = nn.Chain(
        nn.Conv((3, 3), 1, 8, nn.relu, padding=1), nn.flatten, Residual(2), shared, shared
    )
    assert str(model).splitlines() == [
        "Chain(",
        "  Conv((3, 3), 1, 8, relu, padding=1),  # 80 parameters",
        "  flatten,",
        "  Residual(",
        "    inner=Dense(2, 2, gelu),  # 6 parameters",
        "    gain=np.float32(2.0),",
        "    leak=0.5,",
        "  ),  # 7 parameters",
        "  Dense(40, 40, bias=False),  # 1,600 parameters",
        "  Dense(40, 40, bias=False),  # 1,600 parameters",
        ")  # 1,687 parameters",
    ]


@pytest.mark.parametrize(
    "call",
    [
        "Conv((3,), 4, 6, stride=2, padding=((0, 1),), dilation=3, groups=2, bias=False)",
        "ConvTranspose((3, 3), 4, 6, stride=(2, 3), groups=2, output_padding=1)",
        "MaxPool((3, 3), stride=2, padding=(1, 0))",
        "AdaptiveMeanPool((2, 3))",
        "GlobalMaxPool()",
        "BatchNorm(3, relu, momentum=0.5)",
        "GroupNorm(4, 2, eps=0.1)",
        "InstanceNorm(4)",
        "Dropout(0.5, shared_axes=(1,))",
        "RNN(2, 3, relu)",
        "LSTMCell(2, 3, bias=False)",
        "MultiHeadAttention(4, 2)",
    ],
)
def test_a_layer_prints_as_the_call_that_makes_it(call):
    assert repr(eval(call, dict(vars(nn)))) == call


def test_a_subclass_with_its_own_constructor_prints_its_attributes():
    class Adapted(nn.Dense):
        def __init__(self):
            super().__init__(2, 3)
            self.adapters = [nn.Dense(2, 1)]

    assert repr(Adapted()).splitlines()[1:] == [
        "  weight=float32[2, 3],",
        "  bias=float32[3],",
        "  activation=identity,",
        "  adapters=[",
        "    Dense(2, 1),  # 3 parameters",
        "  ],",
        ")  # 12 parameters",
    ]
