"""Small whole jobs, through every package that is installed."""

import numpy as np
import pytest

from plait import ad, functors, nn, optimisers, tracker


@pytest.mark.parametrize("backend", ["tracker", "cached"])
def test_a_convolutional_network_learns_from_one_image(backend):
    rng = np.random.default_rng(0)
    model = nn.Chain(
        nn.Conv((3, 3), 3, 5, padding=1, bias=False, rng=rng),
        nn.BatchNorm(5, nn.relu),
        nn.Conv((3, 3), 5, 3, stride=16, rng=rng),
    )
    image = rng.random((1, 224, 224, 3), np.float32)
    evaluate = ad.value_and_grad(lambda m: np.mean(m(image) ** 2), backend=backend)
    model(image)
    assert not model[1].running_mean.any()

    before, grads = evaluate(model)
    _, model = optimisers.update(optimisers.setup(optimisers.Adam(1e-2), model), model, grads)

    assert evaluate(model)[0] < before
    assert grads[0].bias is grads[1].running_mean is None
    assert type(model[1].running_mean) is np.ndarray
    assert model[1].running_mean.all()
    assert {leaf.dtype for leaf in functors.trainables([model, grads])} == {np.dtype(np.float32)}


@pytest.mark.parametrize("backend", ["tracker", "cached"])
def test_tied_weights_get_one_summed_update_and_stay_tied(backend):
    tied, apart = (nn.Chain(*(nn.Dense(3, 3, rng=0) for _ in range(2))) for _ in range(2))
    tied[1].weight = tied[0].weight
    gradient = ad.grad(lambda m: np.sum(m(np.eye(3, dtype=np.float32)) ** 2), backend=backend)
    parts = gradient(apart)

    optimisers.step(optimisers.setup(optimisers.Descent(0.1), tied), tied, gradient(tied))

    assert tied[1].weight is tied[0].weight
    expected = apart[0].weight - 0.1 * (parts[0].weight + parts[1].weight)
    np.testing.assert_allclose(tied[0].weight, expected, atol=1e-6)


@pytest.mark.parametrize("seed", [1.0, np.float64(1)], ids=["float", "float64"])
def test_the_implicit_style_runs_an_epoch_in_single_precision(seed):
    rng = np.random.default_rng(0)
    x = rng.random((100_000, 113), np.float32)
    y = np.sum(x**2, axis=1, keepdims=True)
    model = tracker.track(nn.Chain(nn.Dense(113, 1000, rng=rng), nn.Dense(1000, 1, rng=rng)))
    params = tracker.Params(model)
    state = optimisers.setup(optimisers.Adam(1e-4, (0.9, 0.99)), model)

    losses = []
    for start in range(0, len(x), 256):

        def loss(rows=slice(start, start + 256)):
            return nn.losses.logit_binary_cross_entropy(model(x[rows]), y[rows])

        value, back = tracker.forward(loss, params)
        optimisers.step(state, model, back(seed))
        losses.append(value)

    assert np.array(losses).dtype == np.float32
    assert np.isfinite(losses).all()
    assert losses[-1] < losses[0]
    assert all(p.dtype == np.float32 and np.isfinite(p).all() for p in params)


@pytest.mark.parametrize("backend", ["tracker", "cached"])
def test_a_checkpointed_block_draws_and_moves_its_statistics_once(backend):
    def run(wrap):
        model = nn.Chain(nn.Dense(4, 4, rng=0), nn.BatchNorm(4), nn.Dropout(0.5, rng=0))
        x = np.random.default_rng(0).random((8, 4), np.float32)
        gradient = ad.grad(lambda m: np.sum(np.sin(wrap(m)(x))), backend=backend)
        return [*functors.trainables([gradient(model), gradient(model)]), model[1].running_mean]

    for got, expected in zip(run(ad.checkpoint), run(lambda m: m), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)
