"""Data as users have it gives what a plain array gives, or an error that names the cause."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from plait import ad, functors, nn
from plait.nn import losses

rng = np.random.default_rng(0)
X = rng.normal(size=(4, 4)).astype(np.float32)  # Square, so that a matrix product would fit.
P = rng.dirichlet(np.ones(4), size=4).astype(np.float32)
IDS = rng.integers(4, size=(4, 4))


class Tagged(np.ndarray):
    def __mul__(self, other):
        raise AssertionError("The subclass's own arithmetic was used.")


def matrix(array):
    with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):
        return np.matrix(array)


def frame(array):
    """With an index that is out of order, which pandas would align by."""
    return pd.DataFrame(array, index=[3, 1, 1, 0])


FORMS = {
    "matrix": matrix,
    "masked": np.ma.array,
    "subclass": lambda array: array.view(Tagged),
    "frame": frame,
    "nullable": lambda array: frame(array).convert_dtypes(),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)

LAYERS = [
    nn.Dense(4, 4, nn.gelu),
    nn.Scale(4),
    nn.Bilinear(4, 4, 4),
    nn.BatchNorm(4),
    nn.trainmode(nn.BatchNorm(4, affine=False)),
    nn.LayerNorm(4),
    nn.RMSNorm(4, affine=False),
    nn.GroupNorm(4, 2),
    nn.GRUCell(4, 4),
    nn.SkipConnection(nn.Dense(4, 4)),
    nn.Parallel(np.multiply, nn.identity, nn.Dense(4, 4)),
    nn.Maxout(nn.identity, nn.Dense(4, 4)),
    *(nn.softmax, nn.log_softmax, nn.logsumexp),
]


def assert_same(found, expected):
    for a, b in zip(functors.fleaves(found), functors.fleaves(expected), strict=True):
        assert type(a) is type(b)
        if a is not None:
            assert_allclose(a, b, rtol=1e-4, atol=1e-6, strict=True)


@each_form
def test_every_layer_gives_what_it_gives_for_an_array(form):
    for layer in LAYERS:
        assert_same(layer(form(X)), layer(X))
    for dropout in nn.Dropout, nn.AlphaDropout:
        with nn.mode("train"):
            assert_same(dropout(0.5, rng=0)(form(X)), dropout(0.5, rng=0)(X))
    for table in nn.Embedding(4, 2), nn.EmbeddingBag(4, 2):
        assert_same(table(form(IDS)), table(IDS))
    attention, words = nn.MultiHeadAttention(4, 2), X[None]
    assert_same(attention(words, mask=form(IDS > 0)), attention(words, mask=IDS > 0))


ACTIVATIONS = [
    f
    for f in map(vars(nn).get, nn.__all__)
    if "._activations." in getattr(f, "__module__", "") and f is not nn.identity
]


@each_form
def test_every_activation_gives_what_it_gives_for_an_array(form):
    assert len(ACTIVATIONS) > 20
    for activation in ACTIVATIONS:
        assert_same(activation(form(X)), activation(X))
    assert_same(nn.rrelu(form(X), rng=0), nn.rrelu(X, rng=0))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_activation_refuses_a_sparse_matrix(activation):
    with pytest.raises(TypeError, match=r"test_plain\.py:\d+ passes a sparse matrix"):
        activation(scipy.sparse.csr_matrix(X))


@each_form
def test_every_loss_gives_what_it_gives_for_arrays(form):
    for name in sorted(set(losses.__all__) - {"ctc"}):
        loss = getattr(losses, name)
        assert_same(loss(form(P), form(P[::-1])), loss(P, P[::-1]))
    frames = rng.normal(size=(4, 9, 5))
    assert_same(losses.ctc(frames, form(IDS + 1)), losses.ctc(frames, IDS + 1))


@pytest.mark.parametrize("form", [*FORMS.values(), scipy.sparse.csr_matrix])
@pytest.mark.parametrize("loss", [losses.logit_cross_entropy, losses.mse])
def test_gradients_are_those_for_arrays(form, loss, backend):
    gradient = ad.value_and_grad(lambda model, x, y: loss(model(x), y), backend=backend)
    assert_same(gradient(LAYERS[0], form(X), form(P)), gradient(LAYERS[0], X, P))


@pytest.mark.parametrize("dtype", ["int64", "Int64", "category"])
def test_a_series_serves_as_labels(dtype, backend):
    gradient = ad.value_and_grad(losses.logit_cross_entropy, backend=backend)
    assert_same(gradient(X, pd.Series(IDS[0], dtype=dtype)), gradient(X, IDS[0]))


def test_boolean_and_nullable_columns_are_numbers(backend):
    columns = {
        "size": X[:, 0],
        "flag": [True, False, False, True],
        "answer": pd.array([False, True, True, True], "boolean"),
        "count": pd.array([1, 2, 3, 4], "Int8"),
    }
    array = np.column_stack([np.asarray(column, np.float32) for column in columns.values()])
    gradient = ad.value_and_grad(lambda model, x: losses.mse(model(x), x), backend=backend)
    assert_same(gradient(LAYERS[0], pd.DataFrame(columns)), gradient(LAYERS[0], array))


@pytest.mark.parametrize("use", [LAYERS[0], lambda target: losses.mse(X, target)])
def test_what_has_no_value_as_a_number_is_refused(use):
    with pytest.raises(ValueError, match=r"test_plain\.py:\d+ passes an array with masked"):
        use(np.ma.masked_less(X, 0))
    with pytest.raises(TypeError, match=r"columns \['town'\] do not hold numbers"):
        use(pd.DataFrame(X[:, :3]).assign(town="Ely"))
