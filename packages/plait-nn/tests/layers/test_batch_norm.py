import numpy as np
import pytest

from plait import ad, devices, functors, nn
from plait.tracker import Tracker


def loss(layer, x):
    return np.sum(np.sin(layer(x)))


@pytest.fixture
def x(rng):
    return 3 * rng.standard_normal((4, 5, 2)) + 1


@pytest.fixture
def layer():
    return nn.BatchNorm(2, init=[2, 3], bias=[1, -1], dtype=np.float64)


def test_training_uses_the_batch_and_testing_the_running_statistics(layer, x):
    trained = (x - x.mean(axis=(0, 1))) / np.sqrt(x.var(axis=(0, 1)) + 1e-5)
    np.testing.assert_allclose(nn.trainmode(layer)(x), trained * [2, 3] + [1, -1])
    tested = (x - layer.running_mean) / np.sqrt(layer.running_var + 1e-5)
    np.testing.assert_allclose(nn.testmode(layer)(x), tested * [2, 3] + [1, -1])


def assert_updated_once(layer, x):
    assert type(layer.running_mean) is type(layer.running_var) is np.ndarray
    np.testing.assert_allclose(layer.running_mean, 0.1 * x.mean(axis=(0, 1)))
    np.testing.assert_allclose(layer.running_var, 0.9 + 0.1 * x.var(axis=(0, 1), ddof=1))


@pytest.mark.parametrize("wrap", [lambda f: f, ad.checkpoint], ids=["plain", "checkpointed"])
@pytest.mark.parametrize("argnums", [0, 1])
def test_a_gradient_call_updates_the_statistics_once_and_in_place(layer, x, backend, wrap, argnums):
    mean = layer.running_mean
    ad.grad(wrap(loss), argnums, backend=backend)(layer, x)
    assert layer.running_mean is mean
    assert_updated_once(layer, x)


def test_a_gradient_penalty_updates_the_statistics_once(layer, x):
    ad.grad(lambda m: np.sum(ad.grad(loss, 1)(m, x) ** 2), backend=Tracker())(layer)
    assert_updated_once(layer, x)


def test_a_plain_call_leaves_the_statistics_alone(layer, x):
    layer(x)
    np.testing.assert_equal([layer.running_mean, layer.running_var], [[0, 0], [1, 1]])


def test_the_statistics_do_not_train(layer, x, backend):
    grads = ad.grad(loss, backend=backend)(layer, x)
    assert grads.running_mean is grads.running_var is grads.momentum is None


def test_statistics_that_are_made_active_get_their_gradient(layer, x, backend):
    def with_statistics(statistics):
        changed = nn.testmode(devices.f64(layer))
        changed.running_mean, changed.running_var = statistics
        return loss(changed, x)

    statistics = np.array([0.5, -1.0]), np.array([2.0, 0.7])
    expected = ad.grad(with_statistics, backend=ad.FiniteDiff())(statistics)
    np.testing.assert_allclose(
        ad.grad(with_statistics, backend=backend)(statistics), expected, 1e-5
    )


def test_a_large_mean_does_not_swamp_the_variance(rng):
    x = (1000 + rng.standard_normal((64, 32, 32, 2))).astype(np.float32)
    y = nn.trainmode(nn.BatchNorm(2))(x).astype(np.float64)
    np.testing.assert_allclose([y.mean(), y.std()], [0, 1], atol=1e-3)


def test_half_precision_does_not_overflow(rng):
    x = (100 * rng.standard_normal((512, 2))).astype(np.float16)
    y = nn.trainmode(nn.BatchNorm(2, dtype=np.float16))(x)
    np.testing.assert_allclose(y.astype(np.float64).std(axis=0), 1, atol=1e-2)


def test_one_value_has_no_variance_and_changes_nothing(layer):
    with pytest.raises(nn.ShapeError, match="more than one value"):
        nn.trainmode(layer)(np.ones((1, 2)))
    np.testing.assert_array_equal(layer.running_mean, 0)


def test_an_activation_with_parameters_trains():
    assert len(functors.trainables(nn.BatchNorm(2, nn.Dense(2, 2)))) == 4


def test_numpy_scalars_as_settings_do_not_train():
    assert len(functors.trainables(nn.LayerNorm(2, eps=np.float32(1e-3)))) == 2


def test_a_list_for_parameters_to_come_must_be_listed_too():
    with pytest.raises(TypeError, match=r"BatchNorm\.gates would not train"):
        nn.BatchNorm(2).gates = []


def test_a_subclass_that_adds_a_parameter_must_list_it():
    class Gated(nn.BatchNorm):
        def __init__(self):
            super().__init__(2)
            self.temperature = 0.5
            self.gate = np.ones(2)

    class Listed(Gated):
        trainable = (*nn.BatchNorm.trainable, "gate")

    with pytest.raises(TypeError, match=r"Gated\.gate would not train"):
        Gated()
    assert len(functors.trainables(Listed())) == 3


def test_it_cannot_train_inside_vmap():
    layer, x = nn.BatchNorm(3), np.arange(24, dtype=np.float32).reshape(2, 4, 3)
    with pytest.raises(RuntimeError, match=r"inside ad\.vmap"):
        ad.vmap(ad.grad(lambda layer, x: layer(x).sum()), (None, 0))(layer, x)
    assert not layer.running_mean.any()
    np.testing.assert_allclose(ad.vmap(layer)(x), layer(x))
    ad.grad(lambda layer: layer(x).sum())(layer)  # The error has left nothing behind.
    assert layer.running_mean.all()
