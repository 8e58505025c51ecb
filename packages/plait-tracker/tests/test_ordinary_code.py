import array
import functools
import numbers
import tracemalloc
from collections import deque

import numpy as np
import pytest
import scipy.sparse

from plait import ad, rules, tracker
from plait.ad import testing

X = np.array([0.3, 1.2, -0.7, 2.1, 0.9, -1.6])
BYTES = np.array([3, 200, 77, 5, 9, 130], np.uint8)
MATRIX = np.triu(np.arange(36.0).reshape(6, 6) / 30)[:4]


@functools.singledispatch
def doubled_if_an_array(x):
    return x


doubled_if_an_array.register(np.ndarray, lambda x: 2 * x)


def reshaped_in_place(x):
    y = x * x
    before = y[:]
    y.shape = (2, -1)
    y[1, 0] = x[0]
    return np.sum(y @ y.T) + before


def index_in_a_buffer(x):
    index = array.array("i", [0, 1])
    y = x[index]
    index[0] = 3
    return y


def constant_in_a_deque(x):
    weights = deque([1.0, 2.0, 3.0, 4.0, 5.0, 6.0])
    y = np.multiply(x, weights)
    weights[0] = 9.0
    return y


def sparse_changed_after_use(x):
    matrix = scipy.sparse.csr_array(MATRIX)
    y = matrix @ x
    matrix.data[:] = 0
    return y


def little_of_large_views(x):
    table = np.outer(x, np.linspace(0, 1, 1000))
    corner = table.T[5:7]
    total = table.T[3, 1] * table.ravel()[1500] + np.broadcast_to(x, (900, 6))[7:9]
    table[0, 5] = x[1]
    return total * corner.sum() + table[::-1][1:, ::2].sum() / 1000


def outer_array_through_an_inner_call(x):
    y = x * x
    y[0] = x[1]
    (_, same), _ = ad.vjp(lambda t: (t * t, y), x)
    same[1] = x[2]
    return y


PROGRAMS = {
    "isinstance of an array": lambda x: x if isinstance(x, np.ndarray) else -x,
    "isinstance of a float": lambda x: x[0] if isinstance(x[0], float) else -x[0],
    "isinstance of an abstract class": lambda x: x if isinstance(x[0], numbers.Real) else -x,
    "singledispatch": doubled_if_an_array,
    "array namespace": lambda x: x.__array_namespace__().sin(x),
    "shape": reshaped_in_place,
    "stack of a deque": lambda x: np.stack(deque([x, x * x])),
    "index in a buffer": index_in_a_buffer,
    "constant in a deque": constant_in_a_deque,
    "power of bytes": lambda x: BYTES ** (0.1 * x),
    "angle of bytes": lambda x: np.arctan2(BYTES, x),
    "angle of booleans": lambda x: np.arctan2(x > 0, x + 3),
    "division by halves": lambda x: x / BYTES.astype(np.float16),
    "complex power of a negative": lambda x: abs((-2.0) ** (x + 0.1j * x)),
    "sparse on the left": lambda x: scipy.sparse.coo_array(MATRIX) @ np.outer(x, x),
    "sparse on the right": lambda x: x[:4] @ scipy.sparse.csc_matrix(MATRIX),
    "complex sparse": lambda x: abs(scipy.sparse.csr_array(MATRIX + 1j).dot(x * (1 + 2j))),
    "sparse changed after use": sparse_changed_after_use,
    "little of large views": little_of_large_views,
    "outer array through an inner call": outer_array_through_an_inner_call,
}


@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")  # From NumPy 2.5.
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_the_value_is_numpys_and_two_derivatives_match_finite_differences(program):
    def f(x):
        return np.sum(np.sin(program(x)))

    def slope(g, direction):
        return (g(X + 1e-6 * direction) - g(X - 1e-6 * direction)) / 2e-6

    value, gradient = ad.value_and_grad(f)(X)
    assert value == pytest.approx(f(X), rel=1e-12)
    np.testing.assert_allclose(gradient, [slope(f, unit) for unit in np.eye(6)], 1e-6, 1e-7)
    np.testing.assert_allclose(ad.hvp(f, X, X), slope(ad.grad(f), X), 1e-5, 1e-6)


def test_an_idle_parameter_does_not_pass_for_an_array():
    assert not isinstance(tracker.param(X), np.ndarray)


def test_a_shape_that_needs_a_copy_is_refused_as_numpy_refuses_it():
    def f(x):
        x.reshape(2, 3).T.shape = 6

    with pytest.raises(AttributeError, match="in-place"):
        ad.grad(f)(X)


def test_params_are_found_in_any_collection():
    w = tracker.param(X)
    for collection in ({w}, {"w": w}.values(), iter([w])):
        assert w in tracker.Params(collection)


def test_reading_little_of_a_view_makes_no_cotangent_of_its_size(monkeypatch):
    made, zeros_like = [], np.zeros_like
    _, pullback = ad.vjp(lambda x: sum(x.T[i, i] for i in range(100)), np.ones((100, 100)))
    monkeypatch.setattr(np, "zeros_like", lambda *a, **k: made.append(k) or zeros_like(*a, **k))
    np.testing.assert_array_equal(pullback(1.0)[0], np.eye(100))
    assert len(made) == 1


def test_large_constants_that_take_turns_are_each_held_once():
    matrices = np.stack([np.eye(100), np.eye(100)[::-1]])

    def f(x):
        for step in range(200):
            x = matrices[step % 2] @ x
        return x.sum()

    ad.grad(f)(np.ones(100))
    tracemalloc.start()
    ad.grad(f)(np.ones(100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * matrices.nbytes


def test_a_result_returned_twice_takes_both_cotangents():
    _, pullback = ad.vjp(lambda x: [2 * x] * 2, X)
    assert pullback([np.ones(6)] * 2)[0].tolist() == [4.0] * 6


def test_a_rule_that_returns_one_array_twice_gets_two_cotangents():
    twice = rules.primitive(lambda x: (2 * x,) * 2)
    rules.rrule(twice)(lambda x: (twice(x), lambda dy: (2 * (dy[0] + dy[1]),)))
    assert ad.grad(lambda x: np.sum(3 * twice(x)[0] + twice(x)[1]))(X).tolist() == [8.0] * 6


def test_one_cotangent_for_two_places_of_a_tied_argument_is_not_guessed_at():
    total = rules.primitive(lambda xs: sum(xs))
    rules.rrule(total)(lambda xs: (total(xs), lambda dy: ([dy for _ in xs],)))
    with pytest.raises(rules.GradientError, match="once or twice"):
        ad.grad(lambda x: total([x, x]).sum())(X)
    rules.rrule(total)(lambda xs: (total(xs), lambda dy: ([1 * dy for _ in xs],)))
    assert ad.grad(lambda x: total([x, x]).sum())(X).tolist() == [2.0] * 6


def test_a_nan_made_by_adding_infinite_cotangents_is_traced():
    with ad.detect_nans(), pytest.raises(FloatingPointError, match=r"subtract .* backward"):
        ad.grad(lambda x: np.sqrt(x - x).sum())(X)
    with ad.detect_nans(), pytest.raises(FloatingPointError, match="indexed array"):
        ad.grad(lambda x: np.sqrt(x[0] - x[0]))(X)


def test_random_programs_are_right_when_every_read_goes_past_its_view(monkeypatch):
    monkeypatch.setattr("plait.tracker._memory._LARGE", 0)
    monkeypatch.setattr("plait.tracker._indexing.LITTLE", 0)
    testing.check_backend(tracker.Tracker(), "mutation", "nesting")
