from hypothesis import given
from hypothesis import strategies as st

from plait.nn._kernels import _recurrent as kernels

from ..twins import arrays, channels, check

shapes = st.tuples(st.sampled_from([1, 2, 5, 19]), st.integers(1, 6), channels, channels)


def operands(new, shape, gates):
    batch, steps, inputs, size = shape
    x, h = new(new.batch(batch), steps, inputs, nan=True), new(new.batch(batch), size)
    input_weight = new(inputs, gates * size, scale=inputs**-0.5)
    return x, h, input_weight, new(size, gates * size, scale=size**-0.5), new.maybe(gates * size)


@given(arrays, shapes, st.sampled_from(["tanh", "relu", "sigmoid"]))
def test_rnn_matches_its_twins(new, shape, activation):
    x, h, input_weight, hidden_weight, bias = operands(new, shape, 1)
    hs = check(kernels.rnn, x, h, input_weight, hidden_weight, bias, activation)
    check(kernels.rnn_gradient, new(*hs.shape), hidden_weight, hs, activation)


@given(arrays, shapes)
def test_lstm_matches_its_twins(new, shape):
    x, h, *weights = operands(new, shape, 4)
    c = new(*h.shape)
    check(kernels.lstm, x, h, c, *weights, False)
    hs, cs, gates = check(kernels.lstm, x, h, c, *weights, True)
    check(kernels.lstm_gradient, new(*hs.shape), new.maybe(*cs.shape), c, weights[1], cs, gates)


@given(arrays, shapes)
def test_gru_matches_its_twins(new, shape):
    x, h, *weights = operands(new, shape, 3)
    check(kernels.gru, x, h, *weights, None, False)
    hs, gates = check(kernels.gru, x, h, *weights, new.maybe(shape[-1]), True)
    check(kernels.gru_gradient, new(*hs.shape), h, weights[1], hs, gates)


@given(arrays, shapes)
def test_earlier_states_match_their_twin(new, shape):
    batch, steps, _, size = shape
    h, hs = new(new.batch(batch), size), new(new.batch(batch), steps, size, nan=True)
    check(kernels.earlier_states, h, hs, tolerance=0)
