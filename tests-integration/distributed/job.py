"""What each rank runs: python job.py SCENARIO FOLDER. Alone, it is the reference."""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np

from plait import ad, nn, optimisers, train

x = np.random.default_rng(10).normal(size=(29, 4))  # Batches of 7, and a last one of 1.
y = np.sin(x[:, :2])


def make_model(*middle):
    first = nn.Dense(4, 5, nn.tanh, dtype=np.float64, rng=rng)
    return nn.Chain(first, *middle, nn.Dense(5, 2, bias=False, dtype=np.float64, rng=rng))


def loss(model, x, y):
    return nn.losses.mse(model(x), y)


def fit():
    model = make_model()
    state = optimisers.freeze(optimisers.setup(optimisers.Momentum(0.1), model), "layers.0.bias")
    history = train.fit(
        loss,
        model,
        train.DataLoader((x, y), 7, shuffle=True, rng=rng),
        state,
        epochs=3,
        backend=options[0],
        validation=train.DataLoader((x[:9], y[:9]), 4),
        distributed=True,
    )
    return nn.state(model) | history.curves


def by_hand():
    model = world.broadcast(make_model())
    state = optimisers.setup(optimisers.Momentum(0.1), model)
    batches = train.DataLoader((x, y), 7, shuffle=True, rng=rng, distributed=world)
    for _ in range(3):
        for inputs, targets in batches:
            grads = world.average(ad.grad(loss)(model, inputs, targets), len(inputs))
            optimisers.step(state, model, grads)
    return nn.state(model)


def own_data():
    """The first rank has three batches, and the second only one."""
    rows = [[slice(0, 3), slice(8, 10), slice(10, 14)], [slice(3, 8)]][world.rank]
    if world.size == 1:
        rows[0] = slice(0, 8)
    model = make_model()
    batches = [(x[part], y[part]) for part in rows]
    train.fit(loss, model, batches, optimisers.Momentum(0.1), epochs=2, distributed=True)
    return nn.state(model)


def mixed_types():
    rank = world.rank
    tree = {
        "half": np.full(2, 60000, np.float16),
        "strided": np.arange(6.0, dtype=np.float32).reshape(2, 3).T * (rank + 1),
        "complex": np.array([1j * rank]),
        "number": float(rank),
    }
    return world.average(tree, weight=[1, 3][rank])


def keys_in_any_order():
    names = [["a", "b", "c"], ["c", "a", "b"]][world.rank]
    model = dict.fromkeys(names, 0.0)

    def error(model, x, y):
        return np.mean((model["a"] * x[:, 0] + model["b"] * x[:, 1] + model["c"] - y) ** 2)

    batches = train.DataLoader((x, x[:, 0] - 2 * x[:, 1] + 3), len(x))
    train.fit(error, model, batches, optimisers.Descent(0.4), epochs=80, distributed=True)
    metrics = {name: lambda model, x, y, name=name: model[name] for name in names}
    return train.evaluate(metrics, model, batches, distributed=True)


def trees_that_differ():
    """Each rank catches each error, so a rank that was left waiting would hang the job."""
    one = np.ones(6)
    pairs = {
        "key": [{"a": one}, {"b": one}],
        "shape": [{"a": one.reshape(2, 3)}, {"a": one.reshape(3, 2)}],
        "dtype": [{"a": one}, {"a": one.astype(np.float32)}],
        "frozen": [{"a": one, "b": None}, {"a": None, "b": one}],
        "empty": [{"a": one}, {"a": None}],
    }
    calls = {name: partial(world.average, pair[world.rank]) for name, pair in pairs.items()}
    calls["weight"] = partial(world.average, one, [3, -1][world.rank])
    metrics = {"ab"[world.rank]: lambda model, x: 0.0}
    calls["metrics"] = partial(train.evaluate, metrics, None, [x], distributed=world)
    calls["broadcast"] = partial(world.broadcast, pairs["key"][world.rank])
    messages = {}
    for name, call in calls.items():
        try:
            call()
        except ValueError as error:
            messages[name] = str(error)
    return messages | world.average({"afterwards": float(world.rank)})


def resumable():
    """With the option ``fail``, the last rank raises in the second epoch."""
    calls = []

    def failing_loss(model, x, y):
        calls.append(None)
        if options == ["fail"] and world.rank == world.size - 1 and len(calls) == 7:
            raise RuntimeError("The disk of this rank has gone")
        return loss(model, x, y)

    model = make_model(nn.BatchNorm(5, dtype=np.float64), nn.Dropout(0.3, rng=0))
    batches = train.DataLoader((x, y), 7, shuffle=True, drop_last=True, rng=rng)
    checkpoint = Path(folder, "run.safetensors")
    rule = optimisers.Adam(0.01)
    train.fit(failing_loss, model, batches, rule, epochs=3, checkpoint=checkpoint, distributed=True)
    return nn.state(model) | {"own_draw": model[2].rng.random(), "own_calls": len(calls)}


def by_steps():
    """With the option ``stop``, a callback ends the run in the middle of its second epoch."""

    def with_size(model, x, y):
        return loss(model, x, y), {"size": np.mean(y)}

    model = make_model()
    order = train.WholeMetric(lambda model, x, y: model(x)[:, 0], lambda z: z @ np.arange(len(z)))
    history = train.fit(
        with_size,
        model,
        train.DataLoader((x, y), 7, shuffle=True, rng=rng, workers=2),
        optimisers.Momentum(0.1),
        epochs=2,
        has_aux=True,
        checkpoint=Path(folder, "run.safetensors"),
        validation=train.DataLoader((x[:9], y[:9]), 4),
        validate_every=3,
        metrics={"order": order},
        callbacks=[train.Every(7, lambda _, history: history.stop())] if options else [],
        distributed=True,
    )
    return nn.state(model) | history.curves


def fail_by_hand():
    if world.rank == 1:
        raise RuntimeError("The disk of this rank has gone")
    return world.average({"x": x})


def unequal_data():
    return list(train.DataLoader(x[world.rank :], 7, distributed=True))


if __name__ == "__main__":
    scenario, folder, *options = sys.argv[1:]
    world = train.World()
    # When a job aborts, the launcher drops what it has not yet forwarded. A file loses nothing.
    os.dup2(os.open(Path(folder, f"{world.rank}.log"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    # Each rank is seeded apart, so only the library can bring their weights and orders together.
    rng = np.random.default_rng(world.rank)
    np.savez(Path(folder, f"{world.rank}.npz"), **globals()[scenario]())
