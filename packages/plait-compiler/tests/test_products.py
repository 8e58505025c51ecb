"""Large products of float32 matrices, which the team of threads shares."""

import numpy as np
import pytest

from plait import compiler, jit
from plait.compiler._runtime import entry

LAYOUTS = {
    "plain": lambda a, b: a @ b,
    "transposed": lambda a, b: (b.mT @ a.mT).mT,
    "copied by columns": lambda a, b: a.mT.copy().mT @ b.mT.copy().mT,
    "with gaps": lambda a, b: a[..., ::-2] @ b[..., ::2, :],
}
MATRICES = [(131, 77, 103), (1, 600, 701), (4099, 65, 1), (600, 1, 501), (7, 1031, 49)]


def whole_numbers(*shape):
    """Their sums are exact, so any order of adding gives the same bits."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype("f")


def check(product, shapes):
    def f(factors, weights):
        return np.sum(product(*factors) * weights)

    launcher = None
    for left, right in shapes:
        factors = whole_numbers(*left), whole_numbers(*right)
        args = factors, whole_numbers(*product(*factors).shape)
        program = launcher or compiler.build_program(f, args, {}, (0,), is_regular=False)
        launcher = launcher or compiler.Launcher(program, lambda _, x: x, None)
        value, (gradients,) = launcher.run(args, *launcher.fetch(f, args, {}))
        assert value == f(*args)
        for at, gradient in enumerate(gradients):
            step = whole_numbers(2, *gradient.shape)[0]  # The function is linear in each factor.
            assert np.sum(gradient * step) == f(
                (step, factors[1]) if at == 0 else (factors[0], step), args[1]
            )


@pytest.fixture(autouse=True)
def two_threads():
    jit.set_threads(2)
    yield
    jit.set_threads(None)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_edge_and_layout(layout):
    check(LAYOUTS[layout], [((m, k), (k, n)) for m, k, n in MATRICES])


def test_stacks_that_broadcast():
    stacks = [((3, 2, 2), (3, 2, 2)), ((7, 1, 2), (1, 5, 1)), ((1, 1, 1), (9, 3, 1))]
    check(np.matmul, [((*a, 65, 33), (*b, 33, 37)) for a, b in stacks])


@pytest.mark.parametrize(
    ("subscripts", "left", "right"),
    [
        ("bqhd,bkhd->bhqk", (3, 40, 2, 33), (1, 41, 2, 33)),
        ("btd,hde->htbe", (3, 40, 33), (2, 33, 35)),
        ("...hd,dhe", (120, 2, 33), (33, 2, 35)),
        ("iij,jk->ik", (3, 3, 4), (4, 5)),
        ("ijl,jk->ik", (3, 4, 2), (4, 5)),
    ],
)
def test_contractions(subscripts, left, right):
    check(lambda a, b: np.einsum(subscripts, a, b), [(left, right)])


def test_narrower_vectors(monkeypatch):
    monkeypatch.setattr(entry, "_lanes", lambda: 4)
    check(LAYOUTS["plain"], [((m, k), (k, n)) for m, k, n in MATRICES])
