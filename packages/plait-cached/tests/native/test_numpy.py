"""Each function that the tier lowers itself, against the rules that the general tier uses."""

import math

import numpy as np
import pytest
from scipy import linalg, special

from plait import ad
from plait.cached._native import compile_rule
from plait.compiler._runtime import entry

from .comparing import (
    GENERAL,
    assert_tiers_agree,
    assert_trees_close,
    is_called_back,
    natively,
    normal,
)

PICKS = np.array([2, 0, 2, -1])


def score(*parts):
    """A number that tells every element of every part from the others."""
    total = 0.0
    for part in parts:
        flat = np.ravel(part * 1.0)
        total = total + np.sum(np.sin(flat + np.arange(len(flat))))
    return total


def spd(x):
    return x @ x.T + np.eye(len(x), dtype=x.dtype)


def with_gaps(x):
    return np.where(x == x.max(0), np.nan, x)


# Each is given a matrix of shape (4, 5).
ON_A_MATRIX = {
    "arithmetic": lambda x: (x + 1, 2 - x, x * x[0], x / x[:, :1], -x, x % 0.7, x // 0.7),
    "powers": lambda x: (x**2, x**3, abs(x) ** -1.5, abs(x) ** x, 2**x, x**0, np.square(x)),
    "exponentials": lambda x: (np.exp(x), np.expm1(x), np.exp2(x), np.logaddexp(x, x[0])),
    "logarithms": lambda x: (np.log(x * x), np.log1p(x * x), np.log2(x * x), np.log10(x * x)),
    "circular": lambda x: (np.cos(x), np.tan(x / 3), np.arctan(x), np.arctan2(x, x[0])),
    "hyperbolic": lambda x: (np.tanh(x), np.sinh(x), np.cosh(x), np.arcsinh(x), np.hypot(x, 2)),
    "kinks": lambda x: (abs(x), np.maximum(x, x[0]), np.fmin(x, 0), np.clip(x, -0.5, x[1])),
    "steps": lambda x: (np.floor(x) * x, np.sign(x) * x, np.round(x) * x, np.heaviside(x, 0.5)),
    "masks": lambda x: (np.where((x > 0) & ~(x > 1), x, 0), x * (x < 0), np.isfinite(x) * x),
    "special": lambda x: (special.expit(x), special.erf(x), special.gammaln(x), special.ndtr(x)),
    "more special": lambda x: (
        special.digamma(x * x),
        special.xlogy(x, x * x),
        special.log_ndtr(x),
    ),
    "softmax": lambda x: (special.softmax(x, 1), special.log_softmax(x), special.logsumexp(x, 0)),
    "sums": lambda x: (x.sum(), x.sum(0), np.sum(x, -1, keepdims=True), x.mean((0, 1)), x.T.sum(0)),
    "spreads": lambda x: (x.var(), x.std(1, ddof=1), np.linalg.norm(x), np.linalg.norm(x, 1, 0)),
    "extremes": lambda x: (x.max(), x.min(0), np.max(x, 1, keepdims=True), np.max(x * 0, 0)),
    "positions": lambda x: (x[x[:, 0].argmax()], x[0, np.argmin(x, 1)], x * np.any(x > 1, 0)),
    "running": lambda x: (x.cumsum(), np.cumsum(x, 0), x.cumprod(1), x.prod(0), np.diff(x, 2)),
    "slices": lambda x: (x[1:], x[::-2, -3:], x[-9:9, 3:1], x[..., None, 2], x[3:0:-1, ::3]),
    "gathers": lambda x: (x[PICKS], x[:, PICKS], x[PICKS, PICKS], x[PICKS[:, None], [0, 1]]),
    "apart": lambda x: (x[:, None][PICKS, :, PICKS], x[x > 0], x[x[:, 0] > 0], x.take(PICKS, 1)),
    "reshapes": lambda x: (
        x.reshape(2, -1, 2),
        x.T.reshape(-1),
        x[:, 1].reshape(2, 2),
        x.flatten(),
    ),
    "axes": lambda x: (np.expand_dims(x, 1).swapaxes(0, 2), np.moveaxis(x[None], 0, -1).squeeze()),
    "shifts": lambda x: (np.roll(x, -2, 1), np.roll(x, 7), np.roll(x, (1, 2), (0, 1)), np.flip(x)),
    "copies": lambda x: (np.tile(x[0], (2, 2)), x.repeat(2, 0), np.broadcast_to(x[0], (2, 5))),
    "joins": lambda x: (np.concatenate([x, x[:1]]), np.stack([x[0], x[1]], 1), np.hstack([x, x])),
    "more joins": lambda x: (np.vstack([x, x[0]]), np.append(x, 1), np.column_stack([x, x[:, 0]])),
    "padding": lambda x: (np.pad(x, 1), np.pad(x[0], (2, 0), constant_values=3.0)),
    "mirrors": lambda x: (np.pad(x, ((1, 2), (0, 9)), "reflect"), np.pad(x[:1], 2, "reflect")),
    "edges": lambda x: (np.pad(x, ((1, 2), (0, 6)), "wrap"), np.pad(x, (2, 1), mode="edge")),
    "filters": lambda x: (
        *[np.convolve(x[0], x[:, 1], mode) for mode in ("full", "same", "valid")],
        np.convolve(x[0, :2], x[1], "same"),
        np.correlate(x[0], x[1, :3]),
        np.polyval(x[0], x),
    ),
    "lookups": lambda x: (
        x[0][np.searchsorted(np.arange(4) - 1.5, x)],
        *np.meshgrid(x[0], x[:, 0]),
    ),
    "methods": lambda x: (
        np.subtract.outer(x, x[0]),
        np.logaddexp.reduce(x),
        x.prod(keepdims=True),
    ),
    "splits": lambda x: (*np.split(x, 2), *np.split(x, [1, 3], 1), np.ascontiguousarray(x.T)),
    "averages": lambda x: (np.average(x, 0, x * x), np.linalg.norm(x, 3, 1), x.mean(dtype=float)),
    "blocks": lambda x: (np.kron(x, x[:2, :3]), np.linalg.matrix_power(x[:, 1:] / 2, 5)),
    "halves": lambda x: (x[np.triu_indices(4, 1)], x[np.tril_indices(3, m=5)]),
    "ellipses": lambda x: (np.einsum("...i,...i", x, x[0]), np.einsum("i...->...i", x[None])),
    "made": lambda x: (np.array([[x[0, 0], 1], [0.5, x[1, 1]]]), np.full((2, 2), x[0, 1])),
    "ranges": lambda x: (np.linspace(x[0, 0], 2, 5), np.arange(1, 3, 0.4) * x, np.eye(4, 5, 1) * x),
    "diagonals": lambda x: (
        np.diag(x),
        np.diag(x[0], -1),
        np.trace(x, 1),
        np.triu(x),
        np.tril(x, -1),
    ),
    "vectors": lambda x: (x @ x[0], x[:, 0] @ x, x[0] @ x[1], np.outer(x[0], x[:, 1]), x.dot(2)),
    "matrices": lambda x: (x @ x.T, x.T @ x[:, ::2], np.stack([x, -x]) @ x.T, np.inner(x, x)),
    "einsum": lambda x: (np.einsum("ij,kj,k", x, x, x[:, 0]), np.einsum("ii->i", x[:, 1:])),
    "cross": lambda x: (np.cross(x[:, :3], x[0, 2:]), np.vdot(x, x)),
    "solves": lambda x: (np.linalg.solve(x[:, 1:], x), np.linalg.solve(x[:, :4], x[:, 0] ** 2)),
    "factors": lambda x: (np.linalg.cholesky(spd(x) + x[:, 1:] / 9), np.linalg.inv(spd(x))),
    "determinants": lambda x: (
        *np.linalg.slogdet(x[:, 1:]),
        np.linalg.det(np.stack([x, -x])[..., 1:]),
    ),
    "triangles": lambda x: (
        linalg.solve_triangular(spd(x), x, trans="T"),
        linalg.cho_solve((linalg.cholesky(spd(x), lower=True), True), x[:, 0]),
        linalg.cho_solve(linalg.cho_factor(spd(x)), x),
    ),
    "sorts": lambda x: (np.sort(x), np.sort(x, 0), np.sort(x, None), x[0][np.argsort(-x[1])]),
    "stable sorts": lambda x: (np.argsort(x.round(), None, "stable"), np.sort(np.maximum(x, 0))),
    "tensordot": lambda x: (np.tensordot(x, x), np.tensordot(x, x, 0), np.tensordot(x, x, (0, 0))),
    "chains": lambda x: (np.linalg.multi_dot([x, x.T, x]), np.linalg.multi_dot([x.T, x, x[0]])),
    "assembled": lambda x: (np.block([[x, x[:, :1]], [x[0], 1.0]]), np.flipud(x), np.fliplr(x)),
    "lists joined": lambda x: (
        np.concatenate([row * 2 for row in x]),
        np.concatenate([np.outer(row, row[1:]) for row in x], 1),
        np.vstack([np.outer(row, row[1:]) for row in x]),
        np.vstack(list(x[0])),
        np.hstack(list(x)),
        np.column_stack(list(x)),
    ),
    "tables": lambda x: (
        np.interp(2 * x, np.sort(x[0]), x[1]),
        np.interp(x[2, 0], np.arange(5), x[1]),
        np.bincount(PICKS + 1, x[:, 0], 6),
        np.bincount(PICKS + 1),
        np.trapezoid(x, x[0]),
        np.trapezoid(x[1], dx=x[0, 0]),
    ),
    "slopes": lambda x: (np.gradient(x[0]), np.gradient(x, x[0, 0], axis=0)),
    "built by the rules": lambda x: (np.nansum(x), np.ptp(x, axis=0), linalg.solve(spd(x), x)),
    "index makers": lambda x: (x[np.diag_indices_from(x[:, 1:])], x[range(3), range(4, 1, -1)]),
    "weighted": lambda x: (special.logsumexp(x, 1, x[0] ** 2), special.logsumexp(x[0], b=0.5)),
    "matrix norms": lambda x: (np.linalg.norm(x, 1), np.linalg.norm(x, np.inf)),
    "by columns": lambda x: (x.reshape(2, -1, order="F"), x.flatten("F"), np.ravel(x, "F")),
    "stacked diagonals": lambda x: (
        np.trace(np.stack([x, x * x]), axis1=1, axis2=2),
        np.diagonal(np.stack([x, x * x]), 1, -1, 0),
    ),
    "other norms": lambda x: (
        np.linalg.norm(np.stack([x, x * x]), -1, (2, 1)),
        np.linalg.norm(x, -np.inf, keepdims=True),
        np.linalg.norm(x, 0, 1),
        np.linalg.norm(x, -0.5, 0),
        np.linalg.vector_norm(x, ord=-np.inf),
    ),
    "left out": lambda x: (
        x.sum(0, where=x > 0, initial=x[0, 0]),
        np.prod(x, where=x[0] > 0),
        x.mean(1, where=x > x.min(), keepdims=True),
        np.max(x, 0, where=x < 0, initial=-0.5),
    ),
    "missing": lambda x: (
        np.nanmean(with_gaps(x), 0),
        np.nanstd(with_gaps(x), ddof=1),
        np.nanmax(with_gaps(x), 1),
        np.nan_to_num(with_gaps(x), nan=2),
    ),
    "medians": lambda x: (np.median(x), np.median(x, 1), np.median(abs(x) // 1 + x - x, 0)),
    "records": lambda x: (np.maximum.accumulate(x), np.logaddexp.accumulate(x, 1)),
    "picked along": lambda x: (
        np.take_along_axis(x, x.argmax(1, keepdims=True), 1),
        x[np.ix_(PICKS, x[0] > 0)],
        x[0, np.flatnonzero(x[1] > 0)],
        np.average(x, 0, PICKS),
    ),
    "formulas": lambda x: (
        np.sinc(x - x[0, 0]),
        np.select([x > 1, x > 0], [x, x * x], 2),
        special.softplus(x),
        *np.modf(3 * x),
        special.factorial(PICKS) * special.comb(3, PICKS + 2) * x[0, 0],
    ),
    "keywords": lambda x: (
        np.log(x, out=x * x, where=x > 0),
        np.exp(x, dtype=float),
        np.matmul(x, x[0], out=np.empty(4, x.dtype)),
        np.array(x, order="F", ndmin=3),
    ),
    "brackets": lambda x: (
        np.r_[x[0], 1, x[1, 0]],
        np.c_[x, x[:, 0]],
        np.diff(x, 2, prepend=x[0, 0], append=x[:, :2]),
    ),
    "stacked products": lambda x: (
        np.dot(x, np.moveaxis(np.stack([x, x * x]), (1, 2), (-1, 1))),
        np.vecdot(x, x[:, 0], axis=0),
        np.tri(4, 5, 1) * x,
    ),
    "ufunc reductions": lambda x: (
        np.add.reduce(x),
        np.multiply.reduce(x, 1),
        np.maximum.reduce([x[0], x[1]]),
        np.minimum.reduce(x, None),
    ),
    "math": lambda x: (
        math.atan2(x[0, 0], x[0, 1]) * math.sqrt(abs(x[1, 1])) + math.log(x[2, 2] ** 2, 3),
        math.lgamma(x[0, 2] ** 2) + math.floor(x[0, 3]) * x[0, 3] + round(x[1, 0]) + int(x[1, 2]),
        min(x[0]) * max(x[1, 0], x[1, 1], 0) + sum(x[2]) * math.pi + x[3, 3].item(),
    ),
}


@pytest.mark.parametrize("parts", ON_A_MATRIX.values(), ids=ON_A_MATRIX)
def test_agrees_with_the_rules(parts):
    def f(x):
        return score(*parts(x))

    assert not is_called_back(f, normal(4, 5))
    assert_tiers_agree(f, normal(4, 5), tolerance=1e-9)


@pytest.mark.parametrize("size", [1, 2, 7, 16, 45])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_linear_algebra_agrees_whether_loops_or_lapack_do_it(size, dtype):
    def f(x):
        a = spd(x) / len(x) + x[:, :-1] / 5000
        solved = np.linalg.solve(np.linalg.cholesky(a), x).T @ a[::-1]
        return np.sum(np.sin(solved)) + np.linalg.slogdet(a)[1] + np.sum(x.T @ x[:, 0])

    x = normal(size, size + 1).astype(dtype)
    assert_tiers_agree(f, x, tolerance=1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sinh", "cosh", "arctan"]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_polynomials_are_within_a_few_roundings_everywhere(name, dtype):
    ufunc, rng = getattr(np, name), np.random.default_rng(0)
    edges = [0, np.inf, np.nan, 1, 5e-324, 1e-310, 709.7, 709.9, 745, 746, 800, 1e9, 1e22, 1e308]
    sizes = [
        *edges,
        *np.arange(80, 110, 0.1),
        1e-40,
        *np.pi / 2 * np.arange(200),
        *10 ** rng.uniform(-20, 10, 4000),
    ]
    x = np.concatenate([sizes, np.negative(sizes), rng.normal(size=4000)])
    with np.errstate(all="ignore"):
        x = x.astype(dtype)
        expected = ufunc(x.astype(float)).astype(dtype)

    def f(scale, x):
        return scale, (ufunc(x), np.array([ufunc(item) for item in x]))

    (_, results), _ = natively(f, 1.0, x, has_aux=True)
    for found in results:
        limits = np.finfo(dtype)
        np.testing.assert_allclose(found, expected, 3 * limits.eps, 2 * limits.smallest_subnormal)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_built_on_the_polynomials_are_as_close(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    edges = [0, 1, np.inf, np.nan, limits.smallest_subnormal, limits.max]
    near_one = 1 + rng.normal(size=500) * 10 ** rng.uniform(-16, 0, 500)
    x = np.r_[edges, near_one, 10 ** rng.uniform(-37, 37, 500), rng.uniform(0, 3, 500)]
    x = np.r_[x, -x].astype(dtype)
    y = np.r_[edges, np.negative(edges), 0.7, -2].astype(dtype)[:, None]

    def values(x, y):
        circular = np.arcsin(x), np.arccos(x), np.arctan2(x, y), np.hypot(x, y)
        return *circular, np.arcsinh(x), np.arccosh(x), np.arctanh(x), np.log2(x), np.log10(x)

    def f(scale, x, y, tens):
        return scale, (np.log10(tens), *values(x, y))

    tens = (10.0 ** np.arange(11)).astype(dtype)
    (_, (digits, *results)), _ = natively(f, 1.0, x, y, tens, has_aux=True)
    assert digits.tolist() == list(range(11))
    with np.errstate(all="ignore"):
        expected = [value.astype(dtype) for value in values(x.astype(float), y.astype(float))]
    for found, value in zip(results, expected, strict=True):
        np.testing.assert_allclose(found, value, 4 * limits.eps, 2 * limits.smallest_subnormal)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_are_within_a_few_roundings_and_whole_ones_are_exact(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    edges = [0, -2, 1, np.inf, np.nan, limits.smallest_subnormal, limits.max]
    x = np.concatenate([edges, 2 ** rng.uniform(-120, 120, 150), rng.uniform(0, 3, 150)])
    y = np.concatenate([[0, 3, -2, np.inf, np.nan, 40.5], rng.uniform(-6, 6, 100)])
    x, y = x.astype(dtype), y.astype(dtype)[:, None]

    def f(scale, x, y):
        return scale, (x**y, 3.0 ** np.arange(20))

    (_, (found, whole)), _ = natively(f, 1.0, x, y, has_aux=True)
    with np.errstate(all="ignore"):
        expected = (x.astype(float) ** y.astype(float)).astype(dtype)
    np.testing.assert_allclose(found, expected, 4 * limits.eps, 2 * limits.smallest_subnormal)
    assert whole.tolist() == [3**n for n in range(20)]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0.0)),
        lambda x: np.sum(np.sqrt(np.maximum(x - 1, 0))),
        lambda x: np.linalg.norm(x * 0) + np.sum(abs(x)) + np.std(x * 0),
        lambda x: np.prod(x) + np.sum(x**1.0) + np.max(np.minimum(x, 0)),
    ],
)
def test_kinks_and_poles_follow_the_conventions(f):
    with np.errstate(all="ignore"):
        _, gradient = assert_tiers_agree(f, np.array([-1.0, 0.0, 4.0]))
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize(
    ("f", "dtype"),
    [
        (lambda x: np.sum(x * 0.1 + len(x)), np.float32),
        (lambda x: sum(math.pi * np.exp(item) for item in x), np.float32),
        (lambda x: np.sum(x * np.float64(0.1)), np.float64),
        (lambda x: np.sum(x * np.arange(len(x))), np.float64),
        (lambda x: np.mean(x.astype(float) * (x > 0)), np.float64),
    ],
)
def test_float32_is_promoted_as_numpy_does(f, dtype):
    value, gradient = assert_tiers_agree(f, normal(21).astype(np.float32), tolerance=1e-5)
    assert type(value) is dtype
    assert gradient.dtype == np.float32


def test_sorting_agrees_for_every_length():
    def f(x):
        return np.sort(x)[: len(x) // 2] @ np.arange(len(x) // 2)

    rule = compile_rule(f, (normal(2),), {}, (0,), False)
    for length in range(40):
        args = (np.where(np.arange(length) % 7 == 3, np.nan, normal(length).round(1)),)
        expected = ad.value_and_grad(f, (0,), backend=GENERAL)(*args)
        assert_trees_close(rule.value_and_grad(f, args, {}), expected)


def test_a_long_float32_sum_does_not_drift():
    x = np.full(3_000_000, 0.1, np.float32)
    assert natively(lambda x: np.sum(x), x)[0] == pytest.approx(3e5, rel=1e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64])
def test_integers_of_any_width_index_and_wrap_as_in_numpy(dtype):
    def f(x, labels):
        return np.sum(x[labels % 3] * (labels * labels // 7 - labels)) + x[labels[0]] * labels.max()

    assert_tiers_agree(f, normal(3), np.array([2, 100, 17, 0], dtype))


@pytest.mark.parametrize("lanes", [4, 8])
def test_every_length_of_row_is_right_for_each_width_of_vector(monkeypatch, lanes):
    def f(x):
        return np.sum(np.tanh(x[:, 1:] * x[:, :-1]).sum(1) * (x @ x[0])) + np.sum(x.max(1) ** 2)

    monkeypatch.setattr(entry, "_lanes", lambda: lanes)
    rule = compile_rule(f, (normal(2, 2),), {}, (0,), False)
    for length in range(1, 36):
        args = (normal(length % 7 + 1, length),)
        expected = ad.value_and_grad(f, (0,), backend=GENERAL)(*args)
        assert_trees_close(rule.value_and_grad(f, args, {}), expected)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: score(np.median(x), np.median(x, 0), np.median(x, 1, keepdims=True)),
        lambda x: score(np.nanmin(x, 0), x.max(initial=0.5), np.linalg.norm(x, np.inf)),
    ],
)
def test_ties_are_settled_as_the_rules_settle_them(f):
    assert_tiers_agree(f, normal(4, 5).round())


@pytest.mark.parametrize(
    ("f", "values"),
    [
        (lambda x: np.maximum.accumulate(x).sum(), [1.0, 1.0, 1.0]),
        (lambda x: x.max(initial=0), [0.0, 0.0]),
        (lambda x: np.nanmax(x) + np.nanmean(x), [np.nan]),
        (lambda x: np.median(x), [1.0, 2.0, np.nan]),
    ],
)
def test_awkward_reductions_are_left_to_the_general_tier(f, values):
    args = (np.array(values),)
    assert compile_rule(f, args, {}, (0,), False).value_and_grad(f, args, {}) is None


def test_a_generator_is_not_read_once_any_or_all_has_its_answer():
    def doubled(x, at):
        x[at] *= 2
        return x[at]

    def f(x):
        found = any(doubled(x, at) > 1 for at in range(len(x)))
        return x @ x + found + all(math.log(value) < 0 for value in x[1:])

    assert_tiers_agree(f, np.array([0.1, 0.2, 0.7, -3.0]))


def test_functions_of_a_few_numbers():
    def f(x):
        near = math.isclose(x[0, 0], x[0, 1], abs_tol=9) + math.isclose(x[0, 0], math.inf)
        ways = sum(math.comb(2 * x.size, k) / (k + 1) for k in range(15))
        lengths = math.hypot(*x[0]) * near + math.dist(x[0], x[1]) * ways
        return lengths + sum(i * j * item for (i, j), item in np.ndenumerate(x))

    assert_tiers_agree(f, normal(2, 3))
