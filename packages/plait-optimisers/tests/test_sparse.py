"""Rules that pass over rows with no gradient, and gradients that list only the other rows."""

import numpy as np
import pytest

from plait import functors
from plait.optimisers import (
    Accumulate,
    Adam,
    ClipNorm,
    ClipValue,
    Descent,
    MovingAverage,
    NAdam,
    Rows,
    SkipNonFinite,
    Sparse,
    SparseAdaGrad,
    SparseAdam,
    SparseDescent,
    WeightDecay,
    chain,
    setup,
    step,
    update,
)


class SparseNAdam(Sparse, NAdam):
    """Its memory holds a number beside the arrays."""


def gradients():
    rng = np.random.default_rng(0)
    for _ in range(6):
        values = rng.normal(size=(3, 2))
        values[0] = 0  # A row that was read, to no effect.
        yield Rows(rng.permutation(7)[:3], values, 7)
    yield Rows([4], np.zeros((1, 2)), 7)


@pytest.mark.parametrize(
    ("rule", "is_sparse"),
    [
        (SparseDescent(), True),
        (SparseAdaGrad(), True),
        (SparseAdam(0.1), True),
        (SparseNAdam(0.1), True),
        (chain(SkipNonFinite(), ClipValue(1.0), ClipNorm(0.5), SparseAdam(0.1)), True),
        (chain(Accumulate(2), SparseAdam(0.1)), False),
        (chain(WeightDecay(0.1), SparseDescent(), MovingAverage()), False),
        (chain(ClipNorm(0.5), Descent()), False),
        (Adam(0.1), False),
    ],
    ids=repr,
)
def test_rows_give_the_step_that_the_whole_gradient_does(rule, is_sparse):
    ours, theirs = np.ones((7, 2)), np.ones((7, 2))
    state, other = setup(rule, ours), setup(rule, theirs)
    assert state.sparse == [is_sparse]
    for rows in gradients():
        step(state, ours, rows)
        other, theirs = update(other, theirs, np.asarray(rows))
    np.testing.assert_allclose(ours, theirs, rtol=1e-13)
    for name, array in state.arrays().items():
        np.testing.assert_allclose(array, other.arrays()[name], rtol=1e-13)


@pytest.mark.parametrize("form", [np.asarray, lambda rows: rows])
def test_sparse_adam_moves_only_rows_that_have_a_gradient(form):
    x, expected, mean, square = np.ones((7, 2)), np.ones((7, 2)), *np.zeros((2, 7, 2))
    state = setup(SparseAdam(0.1), x)
    for t, rows in enumerate(gradients(), 1):
        step(state, x, form(rows))
        for at, dx in zip(rows.ids[1:], rows.values[1:], strict=True):
            mean[at], square[at] = 0.9 * mean[at] + 0.1 * dx, 0.999 * square[at] + 0.001 * dx**2
            scale = np.sqrt(square[at] / (1 - 0.999**t)) + 1e-8
            expected[at] -= 0.1 * mean[at] / (1 - 0.9**t) / scale
    np.testing.assert_allclose(x, expected, rtol=1e-12)


@pytest.mark.parametrize(
    "f",
    [
        lambda g: -g / 2,
        lambda g: g + 1,
        lambda g: g + g[::-1],
        lambda g: g.sum(axis=0),
        lambda g: np.concatenate([g, g]),
        lambda g: functors.fmap_trainables(np.add, [g], [g])[0],
    ],
)
def test_rows_compute_as_the_whole_array(f):
    rows = next(gradients())
    np.testing.assert_array_equal(np.asarray(f(rows)), f(np.asarray(rows)))


@pytest.mark.parametrize(
    "write",
    [
        lambda g: g.__imul__(2),
        lambda g: g.__setitem__(0, 1),
        lambda g: g.fill(0),
        lambda g: np.copyto(g, 0),
    ],
)
def test_a_write_to_rows_is_refused(write):
    with pytest.raises((TypeError, ValueError), match=r"cannot be written|read-only"):
        write(next(gradients()))


@pytest.mark.parametrize("ids", [[0, 0], [0, 3], [-1, 0], [0], [0.0, 1.0]])
def test_bad_ids_are_refused(ids):
    with pytest.raises(ValueError, match="Rows needs"):
        Rows(ids, np.ones((2, 2)), 3)
