import operator

import numpy as np
import pytest

from plait import ad, nn

X = np.array([1.0, -2.0])


def listed(*values):
    return [value.tolist() for value in values]


def test_parallel_routes_one_input_or_several():
    two = nn.Parallel(listed, np.negative, np.square)
    assert two(X) == [[-1, 2], [1, 4]]
    assert two(X, 2 * X) == two((X, 2 * X)) == [[-1, 2], [4, 16]]
    assert nn.Parallel(listed, np.negative)(X, 2 * X) == [[-1, 2], [-2, 4]]


@pytest.mark.parametrize("add", [np.add, operator.add])
def test_a_binary_connection_joins_three_branches_and_writes_to_none(add, backend):
    layer, x = nn.Parallel(add, np.square, np.negative, nn.identity), X.copy()
    assert layer(x).tolist() == [1, 4] and x.tolist() == [1, -2]
    assert ad.grad(lambda x: layer(x).sum(), backend=backend)(x).tolist() == [2, -4]


def test_named_branches_have_named_paths():
    layer = nn.Parallel(np.add, left=nn.Dense(2, 1, bias=False), right=nn.Dense(2, 1, bias=False))
    assert list(nn.state(layer)) == ["layers.left.weight", "layers.right.weight"]
    assert layer["right"] is layer[1]


def test_a_connection_with_parameters_trains(backend):
    layer = nn.SkipConnection(np.square, nn.Bilinear(2, 2, 1, bias=False, dtype=float))
    gradient = ad.grad(lambda layer: layer(X).sum(), backend=backend)(layer)
    np.testing.assert_allclose(gradient.connection.weight[..., 0], np.outer(X**2, X))


def test_maxout_shares_the_gradient_among_equal_branches(backend):
    layer = nn.Maxout(*[nn.Scale(2, dtype=float) for _ in range(3)])
    gradient = ad.grad(lambda layer: layer(X).sum(), backend=backend)(layer)
    np.testing.assert_allclose([branch.scale for branch in gradient.layers], [X / 3] * 3)


def test_pairwise_fusion_feeds_each_output_to_the_next_layer():
    layer = nn.PairwiseFusion(np.subtract, np.square, np.negative, np.square)
    assert listed(*layer(X, 2 * X, 3 * X)) == [[1, 4], [1, -8], [4, 4]]
    assert listed(*layer(X)) == [[1, 4], [0, -6], [1, 16]]


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.SkipConnection(nn.Dense(2, 3)), r"layers.0 \(SkipConnection\) .* \[\(3,\), \(2,\)\]"),
        (nn.Maxout(nn.Dense(2, 1), nn.Dense(2, 3)), r"layers.0 \(Maxout\) .* \[\(1,\), \(3,\)\]"),
        (
            nn.Parallel(np.add, np.abs, nn.Dense(3, 1)),
            r"layers.0.layers.1 \(Dense\(3, 1\)\) needs 3",
        ),
    ],
)
def test_a_shape_error_names_the_place(layer, message):
    with pytest.raises(nn.ShapeError, match=message):
        nn.Chain(layer)(X.astype(np.float32))


def test_the_wrong_number_of_inputs_is_refused():
    with pytest.raises(ValueError, match="Parallel has 2 layers, and got 3 inputs"):
        nn.Parallel(np.add, np.abs, np.abs)(X, X, X)


@pytest.mark.parametrize(
    "make",
    [
        nn.Maxout,
        lambda: nn.Maxout(np.abs, b=np.abs),
        lambda: nn.Parallel("+", np.abs),
        lambda: nn.SkipConnection(nn.Dense),
    ],
)
def test_what_is_not_a_layer_is_refused(make):
    with pytest.raises(TypeError, match="layer"):
        make()


def test_a_connection_that_takes_a_list_is_refused():
    with pytest.raises(TypeError, match=r"concatenate takes a list.* lambda \*parts"):
        nn.Parallel(np.concatenate, np.abs, np.abs)
