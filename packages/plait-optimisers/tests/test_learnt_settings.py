"""Derivatives with respect to a rule's settings, against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from plait import ad, optimisers, tracker
from plait.optimisers import Adam, ClipNorm, Descent, Momentum, WeightDecay, by_path, chain, setup
from plait.optimisers.schedules import Cosine, Warmup

RATES = "Descent Nesterov Adam AdamW AMSGrad OAdam AdaGrad RMSProp Rprop Lion Muon"
RULES = {name: getattr(optimisers, name) for name in RATES.split()} | {
    "schedule": lambda v: Adam(Warmup(Cosine(v, 5), 1)),
    "momentum": lambda v: Momentum(0.1, v),
    "betas": lambda v: optimisers.RAdam(0.1, (v, 0.8 + v)),
    "momentum_decay": lambda v: optimisers.NAdam(0.1, momentum_decay=v),
    "before a kernel": lambda v: chain(ClipNorm(v), WeightDecay(v), Momentum(0.1)),
    "beside a kernel": lambda v: by_path({"w": Momentum(0.1)}, Descent(v)),
}


def after_training(state, model, steps):
    """One element of the gradient is always zero, where Adam's root has an infinite slope."""
    for _ in range(steps):
        grads = {"w": model["w"] ** 3 * np.array([1.0, 2.0, 0.0]), "b": np.sin(model["b"])}
        state, model = optimisers.update(state, model, grads)
    return np.sum(model["w"] ** 2) + model["b"] ** 2


def start():
    return {"w": np.array([1.0, -2.0, 0.5]), "b": 0.7}


@pytest.mark.parametrize("name", RULES)
def test_a_gradient_reaches_the_settings(name, backend):
    def f(v):
        return after_training(setup(RULES[name](v), start()), start(), 6 if name == "betas" else 2)

    assert_allclose(ad.grad(f, backend=backend)(0.1), (f(0.100001) - f(0.099999)) / 2e-6, 1e-5)


def test_adjusted_rates_have_second_derivatives_and_keep_the_dtype(backend):
    def f(rates):
        x = np.ones(1, np.float32)
        state = setup(Descent(), x)
        for lr in rates:
            state, x = optimisers.update(optimisers.adjust(state, lr=lr), x, x)
        assert x.dtype == np.float32
        return x[0]

    assert_allclose(ad.hessian(f, backend=backend)(np.array([0.5, 0.25])), [[0, 1], [1, 0]])


@pytest.mark.parametrize("rule", [Adam, lambda lr: Descent(lambda step: lr)])
def test_step_refuses_to_lose_the_gradient_of_a_wrapped_setting(rule):
    x = np.ones(2)

    def f(lr):
        optimisers.step(setup(rule(lr), x), x, np.ones(2))

    with pytest.raises(TypeError, match="setting of the optimiser is being differentiated"):
        ad.grad(f, backend=tracker.Tracker())(0.1)
    assert x.tolist() == [1, 1]


def test_a_learnt_setting_is_checked(backend):
    with pytest.raises(ValueError, match="not negative"):
        ad.grad(lambda lr: Adam(lr).lr, backend=backend)(-0.1)
