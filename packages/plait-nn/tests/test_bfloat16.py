"""bfloat16 is stored narrow, and everything that computes with it does so in float32."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from plait import ad, devices, functors, nn, optimisers, rules

X = np.array([0.5, 1.5, 3], bfloat16)


def test_a_gradient_sums_beyond_256_terms(backend):
    value, dx = ad.value_and_grad(lambda x: np.sum(x * np.ones((1024, 1))), backend=backend)(X)
    assert value == 5 * 1024
    np.testing.assert_array_equal(dx, np.full(3, 1024, bfloat16), strict=True)


def cubes(x):
    return np.sum(x**3)


@pytest.mark.parametrize(
    ("derive", "expected"),
    [
        (lambda: ad.grad(cubes)(X[1]), 6.75),
        (lambda: ad.hvp(cubes, X, np.ones_like(X)), [3, 9, 18]),
        (lambda: ad.hessian(cubes)(X), np.diag([3, 9, 18])),
        (lambda: ad.jvp(cubes, [X], [np.ones_like(X)])[1], 34.5),
        (lambda: ad.grad(lambda s: np.sum(ad.grad(lambda x: s * cubes(x))(X)))(2.0), 34.5),
        (lambda: ad.grad(ad.checkpoint(cubes))(X), [0.75, 6.75, 27]),
        (lambda: ad.grad(cubes, backend=ad.FiniteDiff())(X), [0.75, 6.75, 27]),
    ],
)
def test_every_kind_of_derivative_takes_it(derive, expected, backend):
    with ad.using(backend):
        np.testing.assert_allclose(np.asarray(derive(), np.float32), expected, rtol=1e-6)


def test_a_cast_inside_a_loss_rounds_the_value_and_keeps_the_gradient(backend):
    model = nn.Dense(1, 1, init=[[1.001]], bias=False)

    def loss(model):
        return np.sum(devices.bf16(model)(np.float32([1.001])))

    value, grads = ad.value_and_grad(loss, backend=backend)(model)
    assert value == loss(model) == np.float32(1.001)
    np.testing.assert_array_equal(grads.weight, np.float32([[1.001]]), strict=True)


def test_a_result_in_it_is_refused(backend):
    with pytest.raises(rules.GradientError, match="result in bfloat16"):
        ad.grad(lambda x: x[0] + np.sum(x, dtype=bfloat16), backend=backend)(np.ones(2))


@pytest.mark.parametrize(
    "f",
    [
        nn.softmax,
        nn.gelu,
        nn.elu,
        nn.softplus,
        nn.logsumexp,
        lambda x: nn.losses.mse(x, x[::-1]),
        lambda x: nn.losses.logit_cross_entropy(x[None], np.array([1])),
    ],
)
def test_activations_and_losses_widen_it(f):
    x = np.linspace(-2, 2, 1000).astype(bfloat16)
    np.testing.assert_array_equal(f(x), f(x.astype(np.float32)), strict=True)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("rule", [optimisers.Adam(0.1), optimisers.RMSProp(0.1)], ids=repr)
def test_a_step_is_that_of_float32_rounded(rule, dtype):
    narrow = nn.Dense(2, 3, rng=0, dtype=dtype)
    wide, grads = devices.f32(narrow), nn.Dense(2, 3, bias=np.ones(3), rng=1, dtype=dtype)
    _, updated = optimisers.update(optimisers.setup(rule, narrow), narrow, grads)
    for model in (narrow, wide):
        optimisers.step(optimisers.setup(rule, model), model, grads)
    leaves = map(functors.trainables, (narrow, updated, devices.astype(wide, dtype)))
    for stepped, copied, expected in zip(*leaves, strict=True):
        np.testing.assert_array_equal(stepped, expected, strict=True)
        np.testing.assert_array_equal(copied, expected, strict=True)


def test_master_weights_add_up_changes_that_it_would_round_away():
    x = np.ones(1, bfloat16)
    state = optimisers.setup(
        optimisers.chain(optimisers.Descent(2**-10), optimisers.MasterWeights()), x
    )
    for _ in range(64):
        optimisers.step(state, x, np.ones_like(x))
    assert x == 1 - 2**-4
