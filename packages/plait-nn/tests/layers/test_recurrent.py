import numpy as np
import pytest

from plait import ad, functors, nn

OPTIONS = {"bias": nn.init.normal, "rng": 0, "dtype": np.float64}
CELLS = {nn.RNN: nn.RNNCell, nn.LSTM: nn.LSTMCell, nn.GRU: nn.GRUCell}


@pytest.fixture(params=CELLS)
def layer(request):
    return request.param(2, 3, **OPTIONS)


@pytest.fixture
def x(rng):
    return rng.standard_normal((3, 5, 2))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_an_rnn_step_follows_its_formula(rng):
    cell, x, h = nn.RNNCell(2, 3, **OPTIONS), rng.random((4, 2)), rng.random((4, 3))
    expected = np.tanh(x @ cell.input_weight + h @ cell.hidden_weight + cell.bias)
    np.testing.assert_allclose(cell(x, h), expected)


def test_an_lstm_step_follows_its_formula(rng):
    cell, x, (h, c) = nn.LSTMCell(2, 3, **OPTIONS), rng.random((4, 2)), rng.random((2, 4, 3))
    i, f, g, o = np.split(x @ cell.input_weight + h @ cell.hidden_weight + cell.bias, 4, axis=1)
    new_c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    np.testing.assert_allclose(cell(x, (h, c)), (sigmoid(o) * np.tanh(new_c), new_c))


def test_a_gru_step_follows_its_formula(rng):
    cell, x, h = nn.GRUCell(2, 3, **OPTIONS), rng.random((4, 2)), rng.random((4, 3))
    cell.candidate_bias += 0.5
    a = np.split(x @ cell.input_weight + cell.bias, 3, axis=1)
    b = np.split(h @ cell.hidden_weight, 3, axis=1)
    reset, update = sigmoid(a[0] + b[0]), sigmoid(a[1] + b[1])
    candidate = np.tanh(a[2] + reset * (b[2] + 0.5))
    np.testing.assert_allclose(cell(x, h), (1 - update) * candidate + update * h)


def test_a_layer_is_its_cell_in_a_loop(layer, x):
    cell, state = nn.load_state(CELLS[type(layer)](2, 3, dtype=float), nn.state(layer)), None
    outputs, last = layer(x, return_state=True)
    for t in range(5):
        state = cell(x[:, t], state)
        np.testing.assert_allclose(outputs[:, t], functors.fleaves(state)[0])
    np.testing.assert_allclose(last, state)


def test_a_sequence_in_two_parts_has_the_same_gradient(layer, x, backend):
    def in_parts(layer):
        _, state = layer(x[:, :2], return_state=True)
        return np.sum(layer(x[:, 2:], state=state)[:, -1])

    whole = ad.grad(lambda layer: np.sum(layer(x)[:, -1]), backend=backend)(layer)
    parts = ad.grad(in_parts, backend=backend)(layer)
    for a, b in zip(functors.trainables(whole), functors.trainables(parts), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-12)


def test_one_starting_state_serves_the_whole_batch_and_can_be_learned(x, backend):
    layer, start = nn.GRU(2, 3, **OPTIONS), np.array([0.1, 0.2, 0.3])
    gradient = ad.grad(lambda h: np.sum(layer(x, h)), backend=backend)
    np.testing.assert_allclose(gradient(start), gradient(np.tile(start, (3, 1))).sum(axis=0))


@pytest.mark.parametrize("reverse", [False, True])
def test_padding_is_never_read(layer, x, reverse):
    lengths, order = [5, 1, 3], slice(None, None, -1 if reverse else 1)
    x[1, 1:], x[2, 3:] = np.nan, np.inf
    outputs, state = layer(x, lengths=lengths, reverse=reverse, return_state=True)
    for row, length in enumerate(lengths):
        alone, last = layer(x[None, row, :length][:, order], return_state=True)
        np.testing.assert_allclose(outputs[row, :length], alone[0, order])
        np.testing.assert_array_equal(outputs[row, length:], 0)
        np.testing.assert_allclose(np.array(state)[..., row, :], np.array(last)[..., 0, :])


def test_padding_cannot_poison_the_gradient(layer, x, backend):
    x[1, 1:] = np.nan
    grads = ad.grad(lambda layer: np.sum(layer(x, lengths=[5, 1, 5])), backend=backend)(layer)
    assert all(np.isfinite(gradient).all() for gradient in functors.trainables(grads))


def test_an_empty_sequence_keeps_its_state(x):
    start = np.ones((3, 3))
    _, state = nn.RNN(2, 3, **OPTIONS)(x, start, lengths=[0, 5, 0], return_state=True)
    assert (state == start).all(axis=1).tolist() == [True, False, True]


def test_bidirectional_joins_both_directions(layer, x):
    other = nn.GRU(2, 4, **OPTIONS)
    expected = np.concatenate([layer(x), other(x[:, ::-1])[:, ::-1]], axis=-1)
    np.testing.assert_allclose(nn.Bidirectional(layer, other)(x), expected)


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((3, 2), {}, r"3 axes, \(batch, time, features\)"),
        ((3, 0, 2), {}, "at least one step"),
        ((3, 5, 2), {"state": np.ones((2, 3))}, r"a pair \(h, c\)"),
        ((3, 5, 2), {"state": (np.ones((1, 3)),) * 2}, r"a state of shape \(3, 3\)"),
        ((3, 5, 2), {"lengths": [5, 6, 5]}, "lengths from 0 to 5, and got 6"),
        ((3, 5, 2), {"lengths": [5]}, "one length for each of 3"),
    ],
)
def test_bad_input_is_explained(shape, options, words):
    with pytest.raises((TypeError, ValueError), match=rf"LSTM\(2, 3\) needs .*{words}"):
        nn.LSTM(2, 3, dtype=np.float64)(np.ones(shape), **options)
