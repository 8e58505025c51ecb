import numpy as np
import pytest
from ml_dtypes import bfloat16

from plait import devices
from plait.gpu._kernels import _recurrent

from ..twins import KERNELS, check_kernel, on_both, on_card, strided

# The batch, the steps, the hidden size, the dtype, the layout, and whether there are biases.
each_case = pytest.mark.parametrize(
    ("batch", "steps", "hidden", "dtype", "layout", "is_full"),
    [
        (1, 1, 1, np.float32, None, True),
        (3, 4, 5, np.float64, strided, True),
        (7, 3, 41, np.float32, None, False),
        (2, 3, 4, np.float16, None, True),
        (2, 3, 4, bfloat16, None, True),
    ],
)


def draw(rng, dtype, *shapes):
    return [rng.normal(0, 0.4, shape).astype(dtype) for shape in shapes]


def operands(rng, batch, steps, hidden, parts, dtype=np.float32, has_bias=True):
    """Give ``x``, ``h``, the two weights and the bias."""
    width = parts * hidden
    shapes = (batch, steps, 3), (batch, hidden), (3, width), (hidden, width), width
    *arrays, bias = draw(rng, dtype, *shapes)
    return *arrays, bias if has_bias else None


def checker(layout):
    return lambda *arguments: check_kernel(*arguments, transform=layout or (lambda x: x))


@each_case
@pytest.mark.parametrize("name", ["tanh", "relu", "sigmoid"])
def test_rnn_and_its_gradient(name, batch, steps, hidden, dtype, layout, is_full, rng):
    check, arrays = checker(layout), operands(rng, batch, steps, hidden, 1, dtype, is_full)
    hs = check("rnn", *arrays, name)
    check("rnn_gradient", *draw(rng, dtype, hs.shape), arrays[3], hs, name)


@each_case
def test_lstm_and_its_gradient(batch, steps, hidden, dtype, layout, is_full, rng):
    x, h, *parameters = operands(rng, batch, steps, hidden, 4, dtype, is_full)
    c, dhs, dcs = draw(rng, dtype, h.shape, *[(batch, steps, hidden)] * 2)
    check = checker(layout)
    check("lstm", x, h, c, *parameters, False)
    _, cs, gates = check("lstm", x, h, c, *parameters, True)
    check("lstm_gradient", dhs, dcs if is_full else None, c, parameters[1], cs, gates)


@each_case
def test_gru_and_its_gradient(batch, steps, hidden, dtype, layout, is_full, rng):
    check, arrays = checker(layout), operands(rng, batch, steps, hidden, 3, dtype, is_full)
    candidate_bias, dhs = draw(rng, dtype, hidden, (batch, steps, hidden))
    check("gru", *arrays, None, False)
    hs, gates = check("gru", *arrays, candidate_bias if is_full else None, True)
    check("gru_gradient", dhs, arrays[1], arrays[3], hs, gates)


def test_each_step_takes_one_launch(rng, monkeypatch):
    launches = []
    monkeypatch.setattr(_recurrent, "launch", lambda path, *_: launches.append(path))
    x, h, *parameters = devices.gpu(operands(rng, 2, 5, 3, 4))
    hs, cs, gates = on_card("lstm", x, h, h, *parameters, True)
    on_card("lstm_gradient", hs, None, h, parameters[1], cs, gates)
    assert launches == ["recurrent.lstm_step"] * 5 + ["recurrent.lstm_step_gradient"] * 5


def test_a_state_that_needs_broadcasting_is_left_to_the_portable_kernel(rng):
    x, h, *parameters = operands(rng, 2, 3, 4, 1)
    on_both(KERNELS["rnn"], x, h[:1], *parameters, "tanh")
