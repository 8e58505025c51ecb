import numpy as np
import pytest

from plait import ad, nn


def test_any_function_is_a_layer_and_no_layer_is_the_identity():
    assert nn.Chain(abs, lambda x: x + 1, str)(-2) == "3"
    assert nn.Chain()(7) == 7


def test_it_is_indexed_sliced_and_iterated():
    layers = [nn.Dense(2, 2), nn.relu, nn.Dense(2, 1)]
    model = nn.Chain(*layers)
    assert (len(model), list(model), model[-1]) == (3, layers, layers[2])
    assert isinstance(model[1:], nn.Chain)
    assert list(model[1:]) == layers[1:]


def test_named_layers_keep_their_names_in_slices_and_paths(backend):
    model = nn.Chain(body=nn.Dense(2, 2), head=nn.Dense(2, 1))
    assert model["head"] is model[1] is model[1:]["head"]
    assert list(nn.state(model[:1])) == ["layers.body.weight", "layers.body.bias"]
    grads = ad.grad(lambda m: np.sum(m(np.ones((3, 2), np.float32))), backend=backend)(model)
    np.testing.assert_array_equal(grads["head"].bias, [3])


def test_a_slice_taken_inside_a_gradient_reaches_the_same_parameters(backend):
    model = nn.Chain(nn.Dense(1, 1), nn.Dense(1, 1))
    grads = ad.grad(lambda m: np.sum(m[:1](np.ones(1, np.float32))), backend=backend)(model)
    assert (grads[0].weight.item(), grads[1].weight.item()) == (1, 0)


def test_a_missing_name_lists_those_there_are():
    with pytest.raises(KeyError, match="body"):
        nn.Chain(body=abs)["head"]


@pytest.mark.parametrize("layer", [[abs, abs], nn.GlobalMeanPool, None])
def test_what_is_not_a_layer_is_refused(layer):
    with pytest.raises(TypeError, match=r"layers\.1 of Chain"):
        nn.Chain(abs, layer)


def test_named_and_unnamed_layers_do_not_mix():
    with pytest.raises(TypeError, match="Name all, or none"):
        nn.Chain(abs, head=abs)
