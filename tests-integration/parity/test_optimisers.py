"""Fifty steps of each optimiser, on a problem whose gradient depends on where they lead."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pytest
import torch
from torch import optim
from torch.optim import lr_scheduler, swa_utils

from plait import devices
from plait import optimisers as ours
from plait.optimisers import chain, schedules

from .comparison import normal

STEPS = 50
SHAPES = [(5, 3), (3, 6), (7,)]


@dataclass
class Twins:
    rule: Any
    optimiser: Callable[..., optim.Optimizer]
    scheduler: Callable[..., Any] | None = None
    clip: Callable[..., Any] | None = None
    tolerance: float = 1e-10


def sgd(**settings):
    return partial(optim.SGD, lr=0.05, **settings)


def scheduled(schedule, scheduler, **settings):
    return Twins(ours.Descent(schedule), sgd(), partial(scheduler, **settings))


CASES = {
    "Descent": Twins(ours.Descent(0.05), sgd()),
    "Momentum": Twins(ours.Momentum(0.05), sgd(momentum=0.9)),
    "Nesterov": Twins(ours.Nesterov(0.05, 0.8), sgd(momentum=0.8, nesterov=True)),
    "RMSProp": Twins(ours.RMSProp(), optim.RMSprop),
    "RMSProp, centred": Twins(
        ours.RMSProp(rho=0.9, momentum=0.5, centred=True),
        partial(optim.RMSprop, alpha=0.9, momentum=0.5, centered=True),
    ),
    "Rprop": Twins(ours.Rprop(), optim.Rprop),
    "AdaGrad": Twins(ours.AdaGrad(), optim.Adagrad),
    "AdaDelta": Twins(ours.AdaDelta(), optim.Adadelta),
    "Adam": Twins(ours.Adam(), optim.Adam),
    "Adam, tuned": Twins(
        ours.Adam(0.05, (0.8, 0.9), 0.01), partial(optim.Adam, lr=0.05, betas=(0.8, 0.9), eps=0.01)
    ),
    "AdamW": Twins(ours.AdamW(0.02), partial(optim.AdamW, lr=0.02)),
    "AMSGrad": Twins(
        ours.AMSGrad(0.05, (0.9, 0.9)), partial(optim.Adam, lr=0.05, betas=(0.9, 0.9), amsgrad=True)
    ),
    "AdaMax": Twins(ours.AdaMax(), optim.Adamax),
    # PyTorch keeps the product of the momenta in float32.
    "NAdam": Twins(ours.NAdam(), optim.NAdam, tolerance=1e-8),
    "RAdam": Twins(ours.RAdam(0.02), partial(optim.RAdam, lr=0.02)),
    "WeightDecay": Twins(
        chain(ours.WeightDecay(0.1), ours.Adam()), partial(optim.Adam, weight_decay=0.1)
    ),
    "ClipValue": Twins(
        chain(ours.ClipValue(0.3), ours.Descent(0.05)),
        sgd(),
        clip=partial(torch.nn.utils.clip_grad_value_, clip_value=0.3),
    ),
    # PyTorch adds 1e-6 to the norm.
    "ClipNorm": Twins(
        chain(ours.ClipNorm(2.0), ours.Descent(0.05)),
        sgd(),
        clip=partial(torch.nn.utils.clip_grad_norm_, max_norm=2.0),
        tolerance=1e-6,
    ),
    "Warmup": scheduled(
        schedules.Warmup(0.05, 10), lr_scheduler.LinearLR, start_factor=0.1, total_iters=9
    ),
    "Cosine": scheduled(
        schedules.Cosine(0.05, STEPS, 0.01),
        lr_scheduler.CosineAnnealingLR,
        T_max=STEPS,
        eta_min=0.01,
    ),
    "Step": scheduled(schedules.Step(0.05, 15), lr_scheduler.StepLR, step_size=15),
    "Exponential": scheduled(
        schedules.Exponential(0.05, 0.95), lr_scheduler.ExponentialLR, gamma=0.95
    ),
    "OneCycle": scheduled(
        schedules.OneCycle(0.05, STEPS),
        lr_scheduler.OneCycleLR,
        max_lr=0.05,
        total_steps=STEPS,
        cycle_momentum=False,
    ),
}


def gradient(x, step):
    return x + np.sin(x) + normal(*x.shape, seed=step + 1).astype(x.dtype)


def run_ours(rule, start, in_place=True):
    model = [x.copy() for x in start]
    state = ours.setup(rule, model)
    for step in range(STEPS):
        gradients = [gradient(x, step) for x in model]
        if in_place:
            ours.step(state, model, gradients)
        else:
            state, model = ours.update(state, model, gradients)
    return state, model


def steps_of_theirs(twins, parameters):
    optimiser = twins.optimiser(parameters)
    scheduler = twins.scheduler and twins.scheduler(optimiser)
    for step in range(STEPS):
        for x in parameters:
            x.grad = torch.tensor(gradient(x.detach().numpy(), step))
        if twins.clip:
            twins.clip(parameters)
        optimiser.step()
        if scheduler:
            scheduler.step()
        yield


def as_parameters(arrays):
    return torch.nn.ParameterList(torch.tensor(x) for x in arrays)


def assert_close(model, parameters, tolerance):
    for found, expected in zip(model, parameters, strict=True):
        np.testing.assert_allclose(
            found, expected.detach().numpy(), rtol=0, atol=tolerance, strict=True
        )


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("in_place", [False, True], ids=["update", "step"])
@pytest.mark.parametrize(("dtype", "rounding"), [(np.float32, 1e-5), (np.float64, 0)])
def test_fifty_steps(name, in_place, dtype, rounding):
    twins, start = CASES[name], devices.astype([normal(*shape) for shape in SHAPES], dtype)
    parameters = as_parameters(start)
    list(steps_of_theirs(twins, parameters))
    assert_close(run_ours(twins.rule, start, in_place)[1], parameters, twins.tolerance + rounding)


@pytest.mark.parametrize("shape", [(5, 3), (3, 6)])
def test_fifty_steps_of_muon(shape, monkeypatch):
    # PyTorch orthogonalises in bfloat16, whose rounding would hide a real difference.
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    start = normal(*shape)
    weight = torch.tensor(start.T.copy(), requires_grad=True)
    optimiser = optim.Muon([weight], lr=0.02)
    for step in range(STEPS):
        weight.grad = torch.tensor(gradient(weight.detach().numpy().T, step).T.copy())
        optimiser.step()
    assert_close(run_ours(ours.Muon(0.02), [start])[1], [weight.T], 1e-10)


def test_fifty_steps_of_a_moving_average():
    start = [normal(*shape) for shape in SHAPES]
    parameters = as_parameters(start)
    average = swa_utils.AveragedModel(parameters, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.9))
    for _ in steps_of_theirs(CASES["Descent"], parameters):
        average.update_parameters(parameters)
    state, model = run_ours(chain(ours.Descent(0.05), ours.MovingAverage(0.9)), start)
    assert_close(ours.averaged(state, model), average.module, 1e-10)
