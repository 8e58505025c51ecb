import dataclasses
import pickle

import numpy as np
import pytest
from scipy import optimize

from plait import ad

X = np.arange(6.0).reshape(2, 3) / 4


@dataclasses.dataclass
class Affine:
    weight: np.ndarray
    shift: float
    name: str = "affine"


def test_axes_may_be_anywhere_and_in_trees():
    def f(pair, whole, *, scale):
        return {"sum": pair["a"] + pair["b"] * scale, "whole": whole, "name": "x"}

    g = ad.vmap(f, ({"a": -1, "b": None}, None), {"sum": 1, "whole": None, "name": None})
    found = g({"a": X, "b": np.ones(2)}, X, scale=np.arange(3))
    np.testing.assert_array_equal(found["sum"], X + np.arange(3))
    np.testing.assert_array_equal(found["whole"], X)
    assert found["name"] == "x"


def test_a_stack_of_models_shares_its_settings():
    found = ad.vmap(lambda model, x: model.weight @ x + model.shift, (0, None))(
        Affine(X, 1.0), X[0]
    )
    np.testing.assert_allclose(found, X @ X[0] + 1)


def test_side_effects_and_buffers_are_as_in_the_loop():
    rng, buffer = np.random.default_rng(0), np.zeros(3)

    def f(row):
        buffer[:] += row * rng.random()
        return buffer

    draws = np.random.default_rng(0).random((2, 1))
    np.testing.assert_allclose(ad.vmap(f)(X), np.cumsum(X * draws, axis=0))


def test_each_place_of_a_tied_array_has_its_own_axis():
    a = X[:, 1:]
    np.testing.assert_allclose(ad.vmap(lambda p: p[0] @ p[1], ((0, None),))((a, a)), a @ a)
    rows, columns, again = ad.vmap(lambda x: (x, x, x), 0, (0, 1, 0))(a)
    assert again is rows and np.array_equal(rows, a) and np.array_equal(columns, a.T)


@pytest.mark.parametrize("axes", [0, ([0, 0],)])
def test_a_tie_along_one_axis_keeps_its_one_gradient(axes):
    first, second = ad.vmap(ad.grad(lambda p: p[0] @ p[1]), axes)([X, X])
    assert second is None and np.array_equal(first, 2 * X)


@pytest.mark.parametrize("backend", ["cached", "tracker"])
@pytest.mark.parametrize("sign", [1, -1])
def test_results_may_be_one_array_in_only_some_calls(sign, backend):
    def f(x):
        best, latest = ad.vmap(lambda row: (row if sign * (row[0] - 0.5) > 0 else -row, row))(x)
        return np.sum(best * latest)

    expected = 2 * sign * X * [[-1], [1]]
    np.testing.assert_allclose(ad.grad(f, backend=backend)(X), expected)


def test_a_python_number_takes_the_precision_of_the_other_results():
    found = ad.vmap(lambda x: max(x[0], 0.5))(X.astype(np.float32))
    assert found.dtype == np.float32 and found.tolist() == [0.5, 0.75]


def test_it_calls_scipy():
    roots = ad.vmap(lambda a: optimize.brentq(lambda z: z * z - a, 0, 9))(np.array([4.0, 9.0]))
    np.testing.assert_allclose(roots, [2, 3])


@pytest.mark.parametrize("backend", ["cached", "tracker"])
def test_it_composes_with_grad_in_both_orders(backend):
    def f(w, x):
        while x.sum() < 3:
            x = 2 * x
        return np.sum(np.sin(w * x))

    grown = X * [[4], [1]]
    each = ad.vmap(ad.grad(f, backend=backend), (None, 0))(X[1], X)
    total = ad.grad(lambda w: ad.vmap(f, (None, 0))(w, X).sum(), backend=backend)(X[1])
    np.testing.assert_allclose(each, grown * np.cos(X[1] * grown))
    np.testing.assert_allclose(total, each.sum(axis=0))
    of_data = ad.grad(lambda x: ad.vmap(np.dot)(x, x).sum(), backend=backend)(X)
    np.testing.assert_allclose(of_data, 2 * X)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda: ad.vmap(np.add)(X, X.T), "argument 0 has 2 and argument 1 has 3"),
        (lambda: ad.vmap(np.add)(X, 2.0), "axis 0 of argument 1.* give it None"),
        (lambda: ad.vmap(np.sum)([1.0, 2.0]), "no array to go along in argument 0"),
        (lambda: ad.vmap(np.add, (0,))(X, X), "1 entries"),
        (lambda: ad.vmap(np.sin, None)(X), "no array to go along"),
        (lambda: ad.vmap(np.sin)(X[:0]), "length 0"),
        (lambda: ad.vmap(len, ({"b": 0},))({"a": X}), "no integer or None for a"),
        (lambda: ad.vmap(lambda x: x[x > 0])(X), "differs from call to call in shape"),
        (lambda: ad.vmap(np.sin, 0, None)(X), "differs from call to call"),
        (lambda: ad.vmap(lambda x: [x] if x[0] else x)(X), "another structure"),
    ],
)
def test_mistakes_are_named(f, message):
    with pytest.raises(ValueError, match=message):
        f()


def test_it_can_be_pickled():
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ad.vmap(np.sum, 1)))(X), X.sum(axis=0))
