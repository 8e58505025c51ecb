import warnings

import numpy as np
import pytest

from plait import ad, nn


@pytest.mark.parametrize("shape", [(3,), (5, 3), (2, 5, 3)])
def test_it_maps_the_last_axis(shape, rng):
    layer = nn.Dense(3, 4, nn.tanh, bias=nn.init.normal, rng=rng, dtype=np.float64)
    x = rng.standard_normal(shape)
    np.testing.assert_allclose(layer(x), np.tanh(x @ layer.weight + layer.bias))


def test_a_lone_vector_has_the_outer_product_as_its_gradient(backend):
    layer, x = nn.Dense(2, 3, rng=0), np.array([2, 5], np.float32)
    grads = ad.grad(lambda layer: np.sum(layer(x)), backend=backend)(layer)
    np.testing.assert_array_equal(grads.weight, [[2, 2, 2], [5, 5, 5]])
    np.testing.assert_array_equal(grads.bias, [1, 1, 1])


def test_a_seed_fixes_the_weights_and_a_generator_moves_on(rng):
    np.testing.assert_array_equal(nn.Dense(3, 3, rng=7).weight, nn.Dense(3, 3, rng=7).weight)
    assert (nn.Dense(3, 3, rng=rng).weight != nn.Dense(3, 3, rng=rng).weight).all()


def test_a_given_array_is_copied():
    weight = np.eye(2, dtype=np.float32)
    assert not np.shares_memory(nn.Dense(2, 2, init=weight).weight, weight)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: nn.Dense(0, 2), ValueError, "positive integer in_features"),
        (lambda: nn.Dense(2, 2.0), TypeError, "positive integer out_features"),
        (lambda: nn.Dense(2, 2, "relu"), TypeError, "must be a function"),
        (lambda: nn.Dense(2, 2, nn.Dropout), TypeError, r"make one: Dropout\(...\)"),
        (lambda: nn.Dense(2, 3, init=np.ones((3, 2))), nn.ShapeError, r"shape \(2, 3\)"),
        (lambda: nn.Dense(2, 3, bias=np.ones(1)), nn.ShapeError, r"bias of Dense"),
        (lambda: nn.Dense(2, 3, init="glorot"), TypeError, "initialiser"),
        (lambda: nn.Dense(2, 3, dtype=int), TypeError, "float dtype"),
    ],
)
def test_bad_settings_are_refused(make, error, words):
    with pytest.raises(error, match=words):
        make()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, bool, np.float16])
def test_narrower_input_is_converted_quietly(dtype):
    y = nn.Dense(2, 1, init=[[1], [2]])(np.ones((1, 2), dtype))
    assert (y.dtype, y.item()) == (np.float32, 3)


def test_float64_input_is_converted_with_one_warning_at_the_callers_line():
    model = nn.Chain(nn.Dense(2, 2), nn.Dense(2, 1))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dtypes = {model(np.ones((1, 2))).dtype for _ in range(3)}
    assert dtypes == {np.dtype(np.float32)}
    assert [warning.filename for warning in caught] == [__file__]
    assert "layers.0 (Dense(2, 2))" in str(caught[0].message)


def test_a_training_loop_warns_once_although_the_layer_is_rebuilt(backend):
    layer = nn.Dense(2, 1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            ad.grad(lambda layer: np.sum(layer(np.ones(2))), backend=backend)(layer)
    assert [warning.filename for warning in caught] == [__file__]


def test_converted_input_gets_a_gradient_in_its_own_dtype(backend):
    layer = nn.Dense(2, 1, init=[[3], [4]])
    with pytest.warns(UserWarning, match="float64"):
        dx = ad.grad(lambda x: np.sum(layer(x)), backend=backend)(np.ones(2))
    np.testing.assert_array_equal(dx, np.array([3.0, 4.0]), strict=True)


def test_complex_input_is_refused():
    with pytest.raises(TypeError, match=r"Dense\(2, 1\) works on real numbers"):
        nn.Dense(2, 1)(np.ones(2, np.complex64))


def test_a_mapped_file_gives_a_plain_weight(tmp_path):
    np.save(tmp_path / "weight.npy", np.ones((2, 1)))
    layer = nn.Dense(2, 1, init=np.load(tmp_path / "weight.npy", mmap_mode="r"))
    assert type(layer.weight) is np.ndarray
