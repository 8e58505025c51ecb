import numpy as np
import pytest

from plait import nn


class Tagger(nn.Module):
    def __init__(self):
        self.embed = nn.Embedding(10, 4)
        self.read = nn.LSTM(4, 6)
        self.heads = [nn.Dense(6, 2), nn.Dense(6, 3)]

    def __call__(self, ids):
        outputs, _ = self.read(self.embed(ids), return_state=True)
        return self.heads[0](outputs), self.heads[0](outputs[:, -1])


def test_a_custom_model_shows_each_layers_outputs():
    assert nn.summary(Tagger(), (8, 5)).splitlines() == [
        "Path     Layer             Output                         Parameters",
        "         Tagger            [(8, 5, 2), (8, 2)]                   339",
        "embed    Embedding(10, 4)  (8, 5, 4)                              40",
        "read     LSTM(4, 6)        [(8, 5, 6), [(8, 6), (8, 6)]]         264",
        "heads.0  Dense(6, 2)       (8, 5, 2), (8, 2)                      14",
        "heads.1  Dense(6, 3)       -                                      21",
    ]


def test_the_model_is_left_as_it_was():
    dropout = nn.Dropout(0.5, rng=0)
    model = nn.trainmode(
        nn.Chain(nn.Dense(2, 3, bias=[1, 2, 3]), nn.BatchNorm(3), nn.relu, dropout)
    )
    state, text = nn.state(model), repr(model)
    nn.summary(model, (4, 2))
    np.testing.assert_equal(nn.state(model), state)
    assert repr(model) == text and type(model[0]) is nn.Dense and model[2] is nn.relu
    assert nn.is_training(dropout) and dropout.rng.random() == np.random.default_rng(0).random()


def test_a_shared_layer_is_listed_and_counted_once():
    shared = nn.Dense(2, 2)
    _, *rows = nn.summary(nn.Chain(shared, nn.Chain(shared)), (1, 2)).splitlines()
    assert len(rows) == 3 and rows[0].endswith(" 6")


def test_a_model_may_take_several_inputs():
    assert "(5, 2)" in nn.summary(nn.Bilinear(3, 4, 2, dtype=np.float64), (5, 3), (5, 4))


def test_a_shape_that_does_not_fit_names_the_layer():
    with pytest.raises(nn.ShapeError, match=r"layers.1 \(Dense\(4, 1\)\) needs 4 features"):
        nn.summary(nn.Chain(nn.Dense(2, 3), nn.Dense(4, 1)), (1, 2))
