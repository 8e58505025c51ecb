"""Machine code is made from the source of a composite, whether plait's or a third party's."""

import functools
import operator

import numpy as np
import pytest
from numpy.lib.array_utils import normalize_axis_index
from scipy import integrate, linalg

from plait import ad, rules
from plait.cached import Cached, Declined, build_rrule
from plait.cached._native import compile_rule
from plait.compiler import build_program

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, is_called_back, normal
from .test_numpy import score

NATIVE = Cached(native=True)
AXIS = 0


def with_numbers_of_either_kind(x):
    total = 0
    for row in x:
        total += row[0]
    return np.hstack([total, x[0], 2.0]), np.append(total, [total, 1]), np.atleast_2d(total)


def with_out(x):
    out = np.ndarray(4)
    out.fill(x[0, 0])
    before = out.copy()
    return before, np.nansum(x, 1, out=out), out


# Each is given a matrix of shape (4, 5).
CASES = {
    "keywords": lambda x: (
        np.trapezoid(x, x[:, 0], axis=0),
        np.average(x, AXIS, x[:, 0] ** 2, keepdims=True),
        *np.average(x[None], (2, 1), x.T**2, True),
        np.add.reduce(x, 1, where=x > 0, initial=1.0),
        np.cumulative_sum(x, axis=1, include_initial=True),
    ),
    "lists for arrays": lambda x: (
        np.polyval([x[0, 0], 2, 1], (x[1, 1], 0.5)),
        np.diff([row[0] for row in x]),
        np.trapezoid(x[0], range(5)),
    ),
    "numbers": with_numbers_of_either_kind,
    "polynomials": lambda x: (np.polyval(x[0], x[1, 0]), np.vander(x[0], 3)),
    "SciPy": lambda x: (linalg.block_diag(x, x[0]), linalg.toeplitz(x[0]), linalg.inv(x[:, 1:])),
    "out": with_out,
    "joins": lambda x: (
        np.dstack([x, x * x]),
        np.dstack(list(x)),
        np.block([[[x]], [[x * x]]]),
        np.block([x[0], 1.0]),
        np.append(x, x[:1], 0),
        np.column_stack(list(x[0])),
    ),
    "views": lambda x: (
        *np.array_split(x, 3, axis=1),
        *np.hsplit(x, [1, 2]),
        *np.split(x.ravel(), 10)[-2:],
        np.rot90(x, 3),
        np.rollaxis(x[None], 2, 1),
        np.atleast_3d(x[0]),
        np.flip(x, AXIS),
        *np.meshgrid(x[0], x[1, :2], x[2, :3], sparse=True),
        *np.meshgrid(x[0], x[1, :2], x[2, :3]),
    ),
    "powers": lambda x: (np.linalg.matrix_power(x[:, 1:], -2), np.linalg.matrix_power(x[:, 1:], 0)),
    "callables": lambda x: (
        np.apply_along_axis(lambda row: row @ row, 0, x),
        np.apply_over_axes(np.mean, x, 1),
        np.piecewise(x, [x < 0], [np.exp, lambda a: a + 1]),
        np.fromiter(map(np.sin, x[0]), float),
    ),
    "known values": lambda x: (
        x[operator.index(np.argmax(x[:, 0]))],
        x.sum(normalize_axis_index(-1, x.ndim)),
        x.astype(np.result_type(x, 1.0, np.float32)),
        x * (x.dtype.kind in "fc") * "a,b".count(",") * np.finfo(x.dtype).bits,
    ),
}


@pytest.mark.parametrize("parts", CASES.values(), ids=CASES)
def test_a_composite_is_compiled_with_no_callback(parts):
    def f(x):
        return score(*parts(x))

    assert not is_called_back(f, normal(4, 5))
    assert_tiers_agree(f, normal(4, 5), tolerance=1e-9)


def test_plaits_own_composites_add_no_guards():
    def fetching(f):
        return build_program(f, (normal(4),), {}, (0,)).inputs.lines

    assert len(fetching(lambda x: np.trapezoid(x))) == len(fetching(lambda x: np.sum(x)))


def test_an_axis_that_changes_gets_other_code():
    def f(x, axis):
        return score(np.diff(x, axis=axis))

    for axis in (0, 1, -2):
        found, expected = (ad.grad(f, backend=b)(normal(3, 4), axis) for b in (NATIVE, GENERAL))
        assert_trees_close(found, expected)


def test_a_stop_inside_a_composite_names_the_users_line():
    def f(x):
        return np.split(x, 2)[0].sum()

    args = (normal(5),)
    rule = compile_rule(f, args, {}, (0,), False)
    assert rule.value_and_grad(f, args, {}) is None
    assert rule.stopped_at == f"test_composites.py:{f.__code__.co_firstlineno + 1}"


def test_a_refusal_inside_a_composite_names_the_users_line_and_function():
    def f(x):
        return np.apply_along_axis(lambda row: row, 1, x).sum()

    place = f"test_composites.py:{f.__code__.co_firstlineno + 1}"
    with pytest.raises(Declined, match=f"{place}: this call of numpy.apply_along_axis"):
        build_rrule(f, normal(3), native=True)


def test_an_array_may_be_written_to_after_a_composite_has_reshaped_it_inside():
    def f(x):
        y = x.T * 2
        z = np.diagflat(y)
        y[0] = 1
        return score(y, z)

    assert_tiers_agree(f, normal(2, 3))


def in_the_order_of_memory(x):
    return score(np.ravel(x.T, "K"))


def writes_through_an_array_that_needed_no_copy(x):
    y = x.copy()
    np.asfortranarray(y.T)[0] = 0
    return score(y)


@pytest.mark.parametrize("f", [in_the_order_of_memory, writes_through_an_array_that_needed_no_copy])
def test_what_depends_on_a_layout_is_not_done_on_a_copy(f):
    with pytest.raises(Declined, match=r"test_composites\.py"):
        ad.grad(f, backend=NATIVE)(normal(2, 3))


def opaquely(f, *args):
    """Make a call by a route that the compiler cannot follow."""
    return eval("f(*args)")


@rules.primitive
def length(x, axis=None):
    return opaquely(np.linalg.norm, x, None, axis)


@rules.composite(length)
def length_from_squares(x, axis=None):
    return np.sqrt(np.sum(np.square(x), axis))


@rules.primitive
def spread(x):
    return opaquely(np.ptp, x)


@rules.composite(spread)
def spread_by_another_route(x):
    return functools.partial(sorted, key=float)(x)[-1] - np.min(x)


@rules.primitive
def bump(x, width):
    return opaquely(np.exp, -x * x / width)


rules.scalar_rule(bump, lambda x, w, y: -2 * x / w * y, lambda x, w, y: (x / w) ** 2 * y)


@rules.primitive
def reverse(x):
    return opaquely(np.flip, x).copy()


@rules.rrule(reverse)
def reverse_rule(x):
    return reverse(x), lambda dy: (dy[::-1],)


@pytest.mark.parametrize(
    ("call", "needs_python"),
    [
        (lambda row: length([row, row * row], axis=0), False),
        (spread, True),
        (lambda row: bump(row, 1 + row[0] ** 2), True),
        (reverse, True),
    ],
    ids=["composite", "composite outside the subset", "scalar_rule", "rrule"],
)
def test_a_third_partys_rule_works_though_the_primitive_cannot_be_compiled(call, needs_python):
    def f(x):
        total = 0.0
        for row in x:
            total += score(call(row + total / 10))
        return total

    assert_tiers_agree(f, normal(3, 4))
    assert is_called_back(f, normal(3, 4)) == needs_python


def test_scipys_trapezoids():
    def f(y):
        x = np.cumsum(y**2, axis=-1)
        running = integrate.cumulative_trapezoid(y, np.arange(5) ** 2, initial=0)
        whole = integrate.trapezoid(running, x) + integrate.trapezoid(y, dx=0.3)
        return np.sum(whole**2) + np.sum(np.sin(integrate.cumulative_trapezoid(y, x)))

    assert_tiers_agree(f, normal(2, 5))
