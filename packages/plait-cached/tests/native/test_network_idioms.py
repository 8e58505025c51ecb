"""What hand-written layers use, where the compiler picks a quicker form than the plain one."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from plait import ad
from plait.cached import Cached, Declined, build_rrule
from plait.cached._native import compile_rule
from plait.compiler import build_program

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, is_called_back, normal


@pytest.mark.parametrize(
    ("subscripts", "shapes", "optimize"),
    [
        ("bqd,bkd->bqk", [(2, 8, 9), (2, 10, 9)], False),
        ("neh,ehd,ne->nd", [(9, 2, 10), (2, 10, 8), (9, 2)], False),
        ("bi,oij,bj->ob", [(8, 3), (8, 3, 5), (8, 5)], True),
        ("...i,ij,...j", [(2, 4, 9), (9, 8), (2, 4, 8)], False),
    ],
)
def test_a_heavy_einsum_multiplies_matrices(subscripts, shapes, optimize):
    def f(operands):
        return np.sum(np.sin(np.einsum(subscripts, *operands, optimize=optimize)))

    operands = [normal(*shape) for shape in shapes]
    assert "multiply_float64" in build_program(f, (operands,), {}, (0,)).printer()()
    assert_tiers_agree(f, operands)


def test_an_einsum_that_was_heavy_may_shrink_or_broadcast():
    def f(a, b):
        return np.sum(np.sin(np.einsum("ij,jk->ik", a, b)))

    native = ad.grad(f, backend=Cached(native=True))
    for rows, inner in (8, 8), (2, 8), (8, 1):
        args = normal(rows, inner), normal(8, 8)
        assert_trees_close(native(*args), ad.grad(f, backend=GENERAL)(*args))


def test_running_totals_down_a_middle_axis_agree_for_any_length():
    def f(x):
        totals = np.cumsum(x, 1) + np.cumprod(x, 1) + np.logaddexp.accumulate(x, 1)
        return np.sum(np.sin(totals))

    rule = compile_rule(f, (normal(2, 3, 5),), {}, (0,), False)
    for length in (0, 1, 2, 7):
        x = normal(2, length, 19).round()  # With zeros, and ties.
        expected = ad.value_and_grad(f, (0,), backend=GENERAL)(x)
        assert_trees_close(rule.value_and_grad(f, (x,), {}), expected)


def test_running_totals_and_gram_matrices_have_second_derivatives():
    def f(x):
        return np.sum(np.sin(np.cumprod(x @ x.T / x.shape[1], 0)))

    def penalty(x):
        return np.sum(ad.grad(f)(x) ** 2)

    rule = build_rrule(penalty, normal(3, 2), native=True)
    for x in normal(3, 2), normal(3, 300):
        assert_trees_close(rule.value_and_grad(x), ad.value_and_grad(penalty, backend=GENERAL)(x))


def test_a_mask_on_the_last_axes_is_filled_in_one_pass():
    def f(x):
        y = x * x
        y[..., np.tri(4, 5, dtype=bool)] = x[0, 0, 0]
        y[:, :, y[1, 0] > 0.5] = -1
        y[:1, x[0] > 0] = 2.0
        return np.sum(np.sin(y) * x)

    assert_tiers_agree(f, normal(3, 4, 5))


def test_the_top_scores_of_float32_may_tie():
    def f(x):
        scores = -np.maximum(x, 0)
        top = np.argsort(scores)[:, :30], scores.argsort(axis=0)
        return np.sum(np.take_along_axis(x, top[0], -1) ** 2) + np.sum(top[1] * x)

    assert_tiers_agree(f, normal(3, 40).astype(np.float32), tolerance=1e-5)


@pytest.mark.parametrize(
    ("window", "axis"), [((2, 3), (1, 2)), (3, -1), ((2, 2), (2, 0)), ((1, 4, 2, 3), None)]
)
def test_windows_overlap_in_machine_code(window, axis):
    def f(x):
        windows = sliding_window_view(x[::-1], window, axis)
        return np.sum(np.sin(windows + np.arange(windows.size).reshape(windows.shape)))

    assert not is_called_back(f, normal(2, 4, 5, 3))
    assert_tiers_agree(f, normal(2, 4, 5, 3))


def test_the_windows_of_a_long_moving_average_are_never_copied():
    def f(x):
        return np.sum(sliding_window_view(x, 500).mean(axis=-1) ** 2)

    with pytest.raises(Declined, match="large copy"):
        ad.grad(f, backend=Cached(native=True))(normal(5000))


def test_a_convolution_by_windows_and_einsum():
    def f(p):
        windows = sliding_window_view(p["image"], (3, 2), axis=(1, 2))
        return np.sum(np.sin(np.einsum("bhwcij,ijco->bhwo", windows, p["kernels"][1])))

    assert_tiers_agree(f, {"image": normal(2, 5, 4, 3), "kernels": normal(2, 3, 2, 3, 8)})
