"""PyTorch's loaders, data sets and samplers as the data of `fit`."""

import numpy as np
import pytest
import torch
from torch.utils import data

from plait import nn, optimisers, train

X = np.random.default_rng(0).normal(size=(10, 3)).astype(np.float32)
Y = (X[:, 0] > 0).astype(np.int64)
PAIRS = data.TensorDataset(torch.from_numpy(X), torch.from_numpy(Y))


def loss(model, x, y):
    assert type(x) is type(y) is np.ndarray
    return nn.losses.logit_cross_entropy(model(x), y)


def run(batches, loss=loss, **options):
    model = nn.Dense(3, 2, rng=0)
    options |= {"epochs": 2, "validation": batches}
    history = train.fit(loss, model, batches, optimisers.Adam(0.1), **options)
    return history.curves, history.step_loss, model.weight.tolist()


def test_it_trains_as_plaits_own_loader_does(backend):
    expected = run(train.DataLoader((X, Y), 4), backend=backend)
    assert run(data.DataLoader(PAIRS, 4), backend=backend) == expected
    assert run(train.DataLoader(PAIRS, 4), backend=backend) == expected
    named = data.DataLoader([{"x": x, "y": y} for x, y in PAIRS], 4)
    assert run(named, lambda model, batch: loss(model, **batch), backend=backend) == expected
    whole = data.DataLoader(PAIRS, 4)
    assert run(whole, lambda model, batch: loss(model, *batch), backend=backend) == expected


def test_a_stream_needs_no_length():
    class Stream(data.IterableDataset):
        def __iter__(self):
            return zip(X, Y, strict=True)

    assert run(data.DataLoader(Stream(), 4)) == run(train.DataLoader((X, Y), 4))


@pytest.mark.parametrize(
    "make",
    [
        lambda: data.DataLoader(PAIRS, 4, shuffle=True),
        lambda: data.DataLoader(PAIRS, 4, shuffle=True, generator=torch.Generator().manual_seed(1)),
        lambda: train.DataLoader((X, Y), 4, sampler=data.WeightedRandomSampler(Y + 1.0, 10)),
    ],
)
def test_a_shuffled_run_resumes_in_mid_epoch_to_the_same_bits(tmp_path, make):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        expected = run(make())
        torch.manual_seed(0)
        stop = train.Every(4, lambda model, history: history.stop())
        assert len(run(make(), checkpoint=tmp_path / "run", callbacks=[stop])[1]) == 4
        torch.manual_seed(5)
        assert run(make(), checkpoint=tmp_path / "run") == expected
