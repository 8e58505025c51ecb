"""The default engine, forward mode and vmap give the host's results, and seldom wait."""

import numpy as np
import pytest

from plait import ad, devices, functors, nn, rules
from plait.cached import Cached, _tiers

from ..twins import assert_same, each_engine, on_both
from .test_engines import PROGRAMS


def test_the_engine_is_the_default():
    assert type(ad.engine.resolve_backend(None)) is Cached


def smooth(x, c):
    return np.sum(np.tanh(x @ c.T) ** 2) + np.mean(np.exp(x) * c) + np.max(x) + np.var(x[0])


def steps(x, c):
    for _ in range(20):
        x = x + 0.1 * np.sin(x * c)
    return np.sum(x)


def steps_around_a_hot_part(x, c):
    """The loop on the host can be compiled, though the whole cannot."""
    scale = 0.0
    for i in range(300):
        scale = 0.5 * scale + np.sin(0.1 * i)
    return steps(scale * x, c)


TRANSFORMS = {
    "grad": lambda f: ad.value_and_grad(f),
    "jvp": lambda f: lambda x, c: ad.jvp(f, (x, c), (c, x)),
    "forward": lambda f: ad.jacobian(f, mode="forward"),
    "reverse": lambda f: ad.jacobian(f, mode="reverse"),
    "hessian": lambda f: ad.hessian(f),
    "hvp": lambda f: lambda x, c: ad.hvp(lambda x: f(x, c), x, c),
    "vmap": lambda f: lambda x, c: ad.vmap(f)(np.stack([x, c]), np.stack([c, x])),
    "vmap of grad": lambda f: lambda x, c: ad.vmap(ad.grad(f), (0, None))(np.stack([x, c]), c),
    "grad of vmap": lambda f: ad.grad(
        lambda x, c: np.sum(ad.vmap(f, (0, None))(np.stack([x, x * c]), c) ** 2)
    ),
}


@pytest.mark.parametrize("name", ["jvp", "forward", "vmap of grad", "grad of vmap"])
@pytest.mark.parametrize("f", PROGRAMS)
def test_every_program(f, name, rng):
    on_both(TRANSFORMS[name](f), *rng.standard_normal((2, 3, 4)))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_single_precision(name, rng):
    on_both(TRANSFORMS[name](smooth), *rng.standard_normal((2, 2, 2), np.float32))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_nothing_waits(name, traffic, rng):
    TRANSFORMS[name](smooth)(*devices.gpu(tuple(rng.standard_normal((2, 2, 2)))))
    assert not traffic["waits"]


@each_engine
@pytest.mark.parametrize("mode", ["auto", "forward"])
def test_transposed_pullbacks_are_checked_in_one_wait(mode, engine, traffic):
    def f(x):
        return np.outer(np.cumprod(x), np.cumprod(x[::-1]))

    ad.jacobian(f, mode=mode, backend=engine)(devices.gpu(np.arange(1.0, 5)))
    assert (traffic["waits"], traffic["copies"]) == (1, 0)


@rules.primitive
def clipped(x):
    return x * 1


@rules.rrule(clipped)
def clipped_rule(x):
    return x * 1, lambda dy: (np.clip(dy, -0.1, 0.1),)


@each_engine
def test_a_pullback_that_is_not_linear_is_still_noticed(engine):
    x = devices.gpu(np.ones(3))
    with pytest.raises(rules.GradientError, match="Use reverse mode"):
        ad.jvp(clipped, (x,), (x,), backend=engine)
    on_both(ad.jacobian(lambda x: clipped(np.tile(x, 4)), backend=engine), np.ones(3))


@pytest.mark.parametrize("f", [steps, steps_around_a_hot_part])
@pytest.mark.parametrize("name", ["grad", "jvp", "vmap"])
def test_a_hot_function_stays_on_the_gpu(name, f, traffic, monkeypatch, rng):
    monkeypatch.setattr(_tiers, "_HOT_SECONDS", 0)
    args = tuple(rng.standard_normal((2, 3)))
    transformed, on_gpu = TRANSFORMS[name](f), devices.gpu(args)
    results = [transformed(*on_gpu) for _ in range(9)]
    assert not traffic["waits"]
    assert_same(results[-1], transformed(*args))


@pytest.mark.parametrize(
    ("f", "options"),
    [
        (lambda row: row[0] if row[0] > 0 else 0.0, {}),
        (lambda row: {"twice": 2 * row}, {"in_axes": 1, "out_axes": -1}),
        (ad.vmap(np.sin), {}),
    ],
    ids=["a number in one branch", "axes", "nested"],
)
def test_vmap(f, options):
    on_both(ad.vmap(f, **options), np.array([[1, 2], [-3, 4], [5, 6]], np.float32))


def loss(model, x, labels):
    return nn.losses.logit_cross_entropy(model(x), labels)


ENSEMBLES = {
    "vmap of grad": ad.vmap(ad.grad(loss), (0, None, None)),
    "grad of vmap": ad.grad(lambda *args: np.sum(ad.vmap(loss, (0, None, None))(*args))),
}


@pytest.fixture
def ensemble(rng):
    def stack(*leaves):
        return np.stack(leaves) if functors.is_array(leaves[0]) else leaves[0]

    models = [nn.Chain(nn.Dense(4, 5, nn.tanh, rng=rng), nn.Dense(5, 2, rng=rng)) for _ in range(3)]
    return functors.fmap(stack, *models), rng.standard_normal((3, 4), np.float32)


@pytest.mark.parametrize("name", ENSEMBLES)
def test_an_ensemble(name, ensemble):
    on_both(ENSEMBLES[name], *ensemble, np.array([0, 1, 1]))


@pytest.mark.parametrize("name", ENSEMBLES)
def test_an_ensembles_labels_are_checked_in_one_wait(name, ensemble, traffic):
    ENSEMBLES[name](*devices.gpu((*ensemble, np.array([0, 1, 1]))))
    assert (traffic["waits"], traffic["copies"]) == (1, 0)
    with pytest.raises(ValueError, match="label"):
        ENSEMBLES[name](*devices.gpu((*ensemble, np.array([0, 1, 2]))))
