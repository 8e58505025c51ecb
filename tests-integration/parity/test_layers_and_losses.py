import dataclasses

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn.attention import SDPBackend, sdpa_kernel

from plait import ad, devices, functors, nn, train
from plait.tracker import Tracker

from .cases_functions import ACTIVATIONS, LOSSES
from .cases_layers import LAYERS
from .comparison import Comparison, channels_first

CASES = LAYERS | ACTIVATIONS | LOSSES
LLAMA = {"names": {"output": "output"}}  # Which would otherwise be PyTorch's out_proj.
SAVING = {"Llama's attention": LLAMA, "Llama's attention, with a cache": LLAMA}

each_precision = pytest.mark.parametrize("dtype", [np.float32, np.float64])
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")


@pytest.mark.parametrize("name", CASES)
@each_precision
def test_outputs(name, dtype, tmp_path):
    Comparison(CASES[name], dtype, tmp_path).check_outputs()


@pytest.mark.parametrize("name", CASES)
@each_precision
def test_gradients(name, dtype, backend, tmp_path):
    Comparison(CASES[name], dtype, tmp_path).check_gradients(backend)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].twice])
def test_second_derivatives(name, tmp_path):
    with sdpa_kernel(SDPBackend.MATH):  # PyTorch's fused attention has only a first derivative.
        Comparison(CASES[name], np.float64, tmp_path).check_second_derivatives(Tracker())


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in LAYERS
        if isinstance(LAYERS[name].theirs, torch.nn.Module)
        and functors.trainables(LAYERS[name].ours)
    ],
)
def test_pytorch_computes_the_same_from_saved_weights(name, tmp_path):
    comparison, path = Comparison(LAYERS[name], np.float64, tmp_path), tmp_path / "ours.safetensors"
    train.save_pytorch(path, comparison.ours, **SAVING.get(name, LAYERS[name].loading or {}))
    for tensor in comparison.theirs.state_dict().values():
        tensor.zero_()
    comparison.theirs.load_state_dict(load_file(path))
    comparison.check_outputs()


def test_tied_channels_last_weights_in_bfloat16_go_both_ways(tmp_path):
    theirs = torch.nn.Sequential(*[torch.nn.Conv2d(2, 2, 3)] * 2)
    theirs.to(torch.bfloat16, memory_format=torch.channels_last)
    ours, path = devices.bf16(nn.Chain(*[nn.Conv((3, 3), 2, 2)] * 2)), tmp_path / "m.safetensors"
    state = {key: x.contiguous().clone() for key, x in theirs.state_dict().items()}  # The manual's.
    save_file(state, path)
    train.save_pytorch(path, train.load_pytorch(path, ours))
    torch.testing.assert_close(load_file(path), state, rtol=0, atol=0)


def test_every_layer_has_a_case():
    public = [getattr(nn, name) for name in nn.__all__]
    layers = {each for each in public if isinstance(each, type) and issubclass(each, nn.Module)}
    covered = {type(part) for case in LAYERS.values() for part in functors.fcollect(case.ours)}
    assert layers - covered == {nn.Module}


def test_the_comparison_notices_a_wrong_gradient_behind_a_right_output(tmp_path):
    def with_fixed_bias(layer, x):
        return torch.nn.functional.linear(x, layer.weight, layer.bias.detach())

    case = dataclasses.replace(CASES["Dense"], their_call=with_fixed_bias)
    with pytest.raises(AssertionError, match="gradient of bias"):
        Comparison(case, np.float64, tmp_path).check_gradients(Tracker())


def test_alpha_dropout_gives_the_same_two_values():
    ours = nn.trainmode(nn.AlphaDropout(0.3, rng=0))(np.ones(1000))
    theirs = torch.nn.AlphaDropout(0.3)(torch.ones(1000, dtype=torch.float64))
    np.testing.assert_allclose(np.unique(ours), theirs.unique())


@each_precision
def test_a_padded_window_of_minus_infinity_chooses_the_same_element(dtype, backend):
    x = np.full((1, 5, 6, 19), -np.inf, dtype)
    y, pullback = ad.vjp(nn.MaxPool(3, stride=2, padding=1), x, backend=backend)
    tensor = torch.tensor(x, requires_grad=True)
    channels_first(torch.nn.MaxPool2d(3, 2, 1), tensor).sum().backward()
    np.testing.assert_array_equal(pullback(np.ones_like(y))[0], tensor.grad.numpy())
