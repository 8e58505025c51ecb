"""SciPy's sparse matrices, as batches and as constants in a layer."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from plait import ad, devices, functors, nn, optimisers, tracker

rng = np.random.default_rng(0)
X = (rng.normal(size=(4, 4)) * (rng.random((4, 4)) < 0.5)).astype(np.float32)
FORMATS = ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"]
CLASSES = [getattr(scipy.sparse, f"{f}_{kind}") for f in FORMATS for kind in ("array", "matrix")]
each_class = pytest.mark.parametrize("cls", CLASSES)


def total(model, x):
    return np.sum(np.sin(model(x)))


def assert_close(found, expected, rtol=1e-5):
    for a, b in zip(functors.trainables(found), functors.trainables(expected), strict=True):
        assert_allclose(a, b, rtol=rtol, atol=rtol, strict=True)


@each_class
def test_dense_takes_a_batch_in_any_format(cls, backend):
    layer, gradient = nn.Dense(4, 3, nn.tanh, rng=0), ad.value_and_grad(total, backend=backend)
    assert type(layer(cls(X))) is np.ndarray
    assert_close(gradient(layer, cls(X)), gradient(layer, X))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("x", [X > 0, (9 * X).astype(int), X[1] > 0], ids=["bool", "int", "row"])
def test_dense_computes_in_its_own_precision(x, dtype, backend):
    layer = nn.Dense(4, 3, bias=False, rng=0, dtype=dtype)
    gradient = ad.value_and_grad(total, backend=backend)
    assert_close(gradient(layer, scipy.sparse.coo_array(x)), gradient(layer, x), rtol=2e-2)


def test_dense_has_second_derivatives_on_a_sparse_batch(backend):
    layer = nn.Dense(4, 3, nn.tanh, rng=0)
    direction = ad.grad(total)(layer, X)
    sparse, dense = (
        ad.hvp(lambda layer, x=x: total(layer, x), layer, direction, backend=backend)
        for x in (scipy.sparse.csr_array(X), X)
    )
    assert_close(sparse, dense)


def test_a_batch_is_never_made_dense(backend):
    size = 500_000  # Dense, it would take a terabyte.
    x = scipy.sparse.eye_array(size, dtype=np.float32, format="csr")
    model = nn.Chain(nn.Dropout(0.75, rng=0), nn.Dense(size, 1))
    grads = ad.grad(lambda model: np.sum(model(x)), backend=backend)(model)
    assert set(np.unique(grads[1].weight)) == {0, 4}
    assert grads[1].weight.mean() == pytest.approx(1, abs=0.02)
    assert (x.data == 1).all()


def test_a_batch_that_does_not_fit_is_refused():
    with pytest.raises(nn.ShapeError, match=r"needs 3 features.*\(4, 4\)"):
        nn.Dense(3, 1)(scipy.sparse.csr_array(X))
    with pytest.raises(TypeError, match="sparse matrix where only Dense"):
        nn.LayerNorm(4)(scipy.sparse.csr_array(X))


def test_the_gradient_with_respect_to_a_batch_has_its_pattern():
    layer, slope = nn.Dense(4, 1), ad.grad(total, 1, backend="cached")
    gradient = slope(layer, scipy.sparse.csr_array(X))
    np.testing.assert_allclose(gradient.toarray(), slope(layer, X) * (X != 0), rtol=1e-5)


class GraphConv(nn.Module):
    def __init__(self, adjacency):
        self.adjacency = adjacency
        self.dense = nn.Dense(4, 4, rng=0)

    def __call__(self, x):
        return self.adjacency @ self.dense(x)


@each_class
def test_a_sparse_attribute_is_a_constant(cls, backend):
    layer = GraphConv(cls(X))
    grads = ad.grad(total, backend=backend)(layer, X)
    assert grads.adjacency is None
    assert_close(grads.dense, ad.grad(total)(GraphConv(X), X).dense)
    state, before = optimisers.setup(optimisers.Adam(), layer), total(layer, X)
    optimisers.step(state, layer, grads)
    _, layer = optimisers.update(state, layer, grads)
    assert total(layer, X) < before
    assert_array_equal(layer.adjacency.toarray(), X)


@each_class
def test_a_sparse_attribute_is_printed_converted_and_kept(cls):
    adjacency = cls(X)
    model = nn.Chain(GraphConv(adjacency), GraphConv(adjacency))
    assert "adjacency=sparse float32[4, 4]," in str(model) and "# 40 parameters" in str(model)
    assert "GraphConv" in nn.summary(model, (4, 4))
    wide = devices.f64(model)
    assert wide[0].adjacency is wide[1].adjacency and wide[0].adjacency.dtype == np.float64
    assert devices.f16(wide)[0].adjacency.dtype == np.float32
    for same in devices.cpu(model), tracker.track(model), nn.load_state(model, nn.state(model)):
        assert same[0].adjacency is adjacency


def test_a_sparse_attribute_that_is_built_on_a_parameter_is_refused(backend):
    layer = GraphConv(scipy.sparse.csr_array(X))
    layer.values = layer.adjacency.data
    with pytest.raises(ValueError, match=r"adjacency is a csr_array that reaches .* values"):
        ad.grad(total, backend=backend)(layer, X)
