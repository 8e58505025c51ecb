import numpy as np
import pytest

from plait import devices, nn, optimisers, train

X = np.random.default_rng(0).standard_normal((8, 2), np.float32)


def make(seed=0):
    return devices.bf16(
        nn.Chain(nn.Dense(2, 3, rng=seed), nn.BatchNorm(3), nn.Dense(3, 2, rng=seed))
    )


def loss(model, x):
    return nn.losses.mse(model(x), x)


def assert_same(one, other):
    for found, expected in zip(nn.state(one).values(), nn.state(other).values(), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("cast", [devices.bf16, devices.f32])
def test_a_checkpoint_keeps_every_bit(tmp_path, cast):
    train.save(tmp_path / "model.safetensors", make())
    assert_same(train.load(tmp_path / "model.safetensors", cast(make(1))), cast(make()))


def test_a_run_with_master_weights_learns_and_resumes(tmp_path):
    def fitted(epochs, name):
        model, rule = make(), optimisers.chain(optimisers.Adam(0.05), optimisers.MasterWeights())
        train.fit(loss, model, [(X,)], rule, epochs=epochs, checkpoint=tmp_path / name)
        return model

    fitted(3, "stopped.safetensors")
    whole = fitted(6, "whole.safetensors")
    assert_same(fitted(6, "stopped.safetensors"), whole)
    assert loss(nn.trainmode(whole), X) < loss(nn.trainmode(make()), X) / 2
