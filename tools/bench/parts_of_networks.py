"""Parts of networks beside eager PyTorch, in float32: each case is one gradient, or one step."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .harness import Benchmark, Job, warmed_up

ROWS, SIZE, READS = 500_000, 64, 4096
NODES, EDGES, FEATURES = 2000, 20_000, 64
TASKS, SHOTS, INNER_RATE = 4, 10, 0.01
POINTS = 256
IMAGES, GROUPS = (8, 64, 32, 32), 8


def _normal(*shape: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).standard_normal(shape, "f")


def _weights(*widths: int) -> list[Any]:
    return [_normal(n, m, seed=n + m) * n**-0.5 for n, m in itertools.pairwise(widths)]


def _batches_of_ids() -> Any:
    return itertools.cycle(np.random.default_rng(0).integers(0, ROWS, (16, READS)))


def _graph() -> tuple[Any, Any, Any]:
    """The sources of the edges, their targets in order, and the first edge of each target."""
    rng = np.random.default_rng(0)
    targets = np.sort(np.append(np.arange(NODES), rng.integers(0, NODES, EDGES - NODES)))
    return rng.integers(0, NODES, EDGES), targets, np.searchsorted(targets, np.arange(NODES))


def _tasks() -> list[tuple[Any, Any, Any, Any]]:
    """For each task, inputs and targets to adapt on, and others to be judged on."""
    inputs = _normal(TASKS, 2, SHOTS, 1)
    return [(a, np.sin(a + at), b, np.sin(b + at)) for at, (a, b) in enumerate(inputs)]


def _mlp(activation: Any, *widths: int) -> Any:
    from plait import nn

    *hidden, last = _weights(*widths)
    layers = [nn.Dense(w.shape[0], w.shape[1], activation, init=w) for w in hidden]
    return nn.Chain(*layers, nn.Dense(*last.shape, init=last))


def _gradient_job(loss: Any, parameters: Any, *arguments: Any) -> Job:
    from plait import ad, functors

    value_and_grad = ad.value_and_grad(loss)

    def job() -> Any:
        value, gradient = value_and_grad(parameters, *arguments)
        return value, functors.trainables(gradient)[0]

    return warmed_up(job)


def _embedding(rule: str) -> Job:
    from plait import nn, optimisers, train

    table = nn.Embedding(ROWS, SIZE, rng=0, init=_normal(ROWS, SIZE))
    state = optimisers.setup(getattr(optimisers, rule)(1e-3), table)
    value_and_grad = train.value_and_grad(lambda table, ids: np.mean(table(ids) ** 2), state)
    batches = _batches_of_ids()

    def job() -> Any:
        value, gradient = value_and_grad(table, next(batches))
        optimisers.step(state, table, gradient)
        return value

    return job


def _messages(method: str) -> Job:
    def loss(nodes: Any, sources: Any, targets: Any, starts: Any) -> Any:
        messages = np.tanh(nodes)[sources]
        if method == "maximum_at":
            pooled = np.full_like(nodes, -np.inf)
            np.maximum.at(pooled, targets, messages)
        elif method == "maximum_reduceat":
            pooled = np.maximum.reduceat(messages, starts)
        else:
            pooled = np.add.reduceat(messages, starts)
        return np.mean(pooled**2)

    return _gradient_job(loss, _normal(NODES, FEATURES), *_graph())


def _maml() -> Job:
    from plait import ad, functors, nn

    def error(model: Any, x: Any, y: Any) -> Any:
        return nn.losses.mse(model(x), y)

    def loss(model: Any, tasks: Any) -> Any:
        total = 0.0
        for x, y, later_x, later_y in tasks:
            gradient = ad.grad(error)(model, x, y)
            adapted = functors.fmap_trainables(lambda w, dw: w - INNER_RATE * dw, model, gradient)
            total = total + error(adapted, later_x, later_y)
        return total / len(tasks)

    return _gradient_job(loss, _mlp(nn.relu, 1, 40, 40, 1), _tasks())


def _pinn() -> Job:
    from plait import ad, nn

    def loss(model: Any, x: Any) -> Any:
        slope = ad.grad(lambda x: np.sum(model(x)))
        curvature = ad.grad(lambda x: np.sum(slope(x)))
        return np.mean((curvature(x) + np.sin(x)) ** 2)

    return _gradient_job(loss, _mlp(nn.gelu, 1, 64, 64, 64, 1), _normal(POINTS, 1))


def _images(case: str) -> Job:
    from plait import nn

    layer: Any = nn.Chain(nn.GroupNorm(IMAGES[1], GROUPS), nn.silu)
    if case.startswith("upsample_"):
        layer = nn.Upsample(2, mode="nearest" if case == "upsample_nearest" else "linear")
    images = np.ascontiguousarray(np.moveaxis(_normal(*IMAGES), 1, -1))
    job = _gradient_job(lambda x: np.mean(layer(x) ** 2), images)
    return lambda: job()[0]


def _torch_gradient_job(loss: Callable[..., Any], *arrays: Any) -> Job:
    import torch

    parameters = [torch.from_numpy(array).requires_grad_() for array in arrays]

    def job() -> Any:
        value = loss(*parameters)
        return value.detach(), torch.autograd.grad(value, parameters, allow_unused=True)[0]

    return job


def _torch_embedding(rule: str) -> Job:
    import torch

    weight = torch.from_numpy(_normal(ROWS, SIZE))
    table = torch.nn.Embedding.from_pretrained(weight, freeze=False, sparse=True)
    optimiser = getattr(torch.optim, rule)(table.parameters(), 1e-3)
    batches = _batches_of_ids()

    def job() -> Any:
        optimiser.zero_grad()
        value = table(torch.from_numpy(next(batches))).square().mean()
        value.backward()
        optimiser.step()
        return value.detach()

    return job


def _torch_messages(reduction: str) -> Job:
    import torch

    sources, targets, _ = map(torch.from_numpy, _graph())
    index = targets[:, None].expand(-1, FEATURES)

    def loss(nodes: Any) -> Any:
        messages, empty = nodes.tanh().index_select(0, sources), torch.zeros(nodes.shape)
        pooled = empty.scatter_reduce(0, index, messages, reduction, include_self=False)
        return pooled.square().mean()

    return _torch_gradient_job(loss, _normal(NODES, FEATURES))


def _layers(*widths: int) -> list[Any]:
    return [x for w in _weights(*widths) for x in (w, np.zeros(w.shape[1], "f"))]


def _torch_mlp(activation: Any, parameters: Any, x: Any) -> Any:
    for weight, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
        x = activation(bias.addmm(x, weight))
    return parameters[-1].addmm(x, parameters[-2])


def _torch_maml() -> Job:
    import torch

    tasks = [[*map(torch.from_numpy, task)] for task in _tasks()]

    def error(parameters: Any, x: Any, y: Any) -> Any:
        return torch.nn.functional.mse_loss(_torch_mlp(torch.relu, parameters, x), y)

    def loss(*parameters: Any) -> Any:
        total = 0.0
        for x, y, later_x, later_y in tasks:
            gradient = torch.autograd.grad(error(parameters, x, y), parameters, create_graph=True)
            adapted = [w - INNER_RATE * dw for w, dw in zip(parameters, gradient, strict=True)]
            total = total + error(adapted, later_x, later_y)
        return total / len(tasks)

    return _torch_gradient_job(loss, *_layers(1, 40, 40, 1))


def _torch_pinn() -> Job:
    import torch

    points = _normal(POINTS, 1)

    def loss(*parameters: Any) -> Any:
        x = torch.from_numpy(points).requires_grad_()
        y = _torch_mlp(torch.nn.functional.gelu, parameters, x)
        for _ in range(2):
            (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return (y + x.sin()).square().mean()

    return _torch_gradient_job(loss, *_layers(1, 64, 64, 64, 1))


def _torch_images(case: str) -> Job:
    import torch

    layer: Any = torch.nn.Sequential(torch.nn.GroupNorm(GROUPS, IMAGES[1]), torch.nn.SiLU())
    if case.startswith("upsample_"):
        layer = torch.nn.Upsample(scale_factor=2, mode=case.removeprefix("upsample_"))
    job = _torch_gradient_job(lambda x: layer(x).square().mean(), _normal(*IMAGES))
    return lambda: job()[0]


def _both(ours: Any, theirs: Any, setting: str, their_setting: str = "") -> tuple[Any, Any]:
    return functools.partial(ours, setting), functools.partial(theirs, their_setting or setting)


# What makes plait's job, and what makes PyTorch's.
CASES = {
    "embedding_adam": _both(_embedding, _torch_embedding, "SparseAdam"),
    "embedding_descent": _both(_embedding, _torch_embedding, "SparseDescent", "SGD"),
    "maximum_at": _both(_messages, _torch_messages, "maximum_at", "amax"),
    "maximum_reduceat": _both(_messages, _torch_messages, "maximum_reduceat", "amax"),
    "add_reduceat": _both(_messages, _torch_messages, "add_reduceat", "sum"),
    "maml": (_maml, _torch_maml),
    "pinn_gelu": (_pinn, _torch_pinn),
    **{
        case: _both(_images, _torch_images, case)
        for case in ("group_norm_silu", "upsample_nearest", "upsample_bilinear")
    },
}

BENCHMARK = Benchmark(
    cases=list(CASES),
    sides={"torch": lambda case: CASES[case][1](), "plait": lambda case: CASES[case][0]()},
    ratios=[("plait", "torch")],
    tolerance=1e-3,
    shows_first_call=False,
)
