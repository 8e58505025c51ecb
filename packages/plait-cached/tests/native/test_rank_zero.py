"""Arrays of rank 0 share memory, and copy, where NumPy's do."""

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, Declined

from .comparing import GENERAL, assert_tiers_agree, assert_trees_close, natively, normal
from .generator import compiled


def program(*lines):
    body = "".join(f"    {line}\n" for line in lines)
    return compiled(f"def program(x):\n{body}", f"<rank zero {lines}>")


def assert_as_in_numpy(f, x):
    value, _ = assert_tiers_agree(f, x)
    assert value == pytest.approx(f(x.copy()))


def test_an_oscillator_moves_through_views_of_its_state():
    def sim(s):
        p, v = s[..., 0], s[..., 1]
        for _ in range(2000):
            v -= 0.001 * p
            p += 0.001 * v
        return s[..., 0] ** 2

    step = np.array([[1 - 1e-6, 1e-3], [-1e-3, 1]])
    row = np.linalg.matrix_power(step, 2000)[0]
    assert_trees_close(natively(sim, np.array([1.0, 0.0])), (row[0] ** 2, 2 * row[0] * row))


@pytest.mark.parametrize(
    "part",
    [
        "x[1, 2, ...]",
        "x[1, 2:3].squeeze()",
        "np.squeeze(x[1:2, 2:3], (0, 1))",
        "x[1:2, 2:3].reshape(())",
        "np.reshape(x[1, 2:3], ())",
        "np.asarray(x[..., 1, 2]).T[...]",
        "x[..., 1, 2][None].squeeze()",
        "x[..., 1, 2].astype(float, copy=False)",
        "x[..., 1, 2].copy()",
        "x[..., 1, 2][()]",
        "x[1, 2].squeeze()",
        "np.flip(x[..., 1, 2])",
        "x[np.array(1)]",
        "x[:, np.where(x[0, 0] > 9, 0, 2)]",
        "x[np.array(1), 2, ...]",
        "x[np.arange(3)[..., 1]]",
        "x[np.arange(3)[1]]",
        "np.take(x, np.array(1), 0)",
    ],
)
def test_a_part_sees_writes_and_passes_them_on_only_if_it_is_a_view(part):
    f = program(
        f"part = {part}",
        "part *= x[0, 1]",
        "x[1] = np.sin(x[1])",
        "x -= np.sum(part) * x[..., 0, 0]",
        "return np.sum(x**2) + np.sum(part)",
    )
    assert_as_in_numpy(f, normal(3, 4))


@pytest.mark.parametrize(
    "line",
    [
        "v[...] = x[1] * v",
        "v[()] += x[1]",
        "np.multiply(v, x[1], out=v)",
        "v.fill(x[1])",
        "x[..., 0] *= v",
        "x[:] = x * v",
        "x[np.array(0)] *= v",
        "for _ in x: v = v * x[1]",
        "if x[1] > -9: v = v * x[1]",
        "v = sum([x[..., k] for k in range(len(x))]) * v",
        "x[1] = sum([v * 1] * np.arange(3)[..., 2])",
        "x[1] = float(v) * math.exp(v) * np.float64(v)",
    ],
)
def test_a_view_can_be_used_as_an_array_and_as_a_number(line):
    assert_as_in_numpy(program("v = x[..., 0]", line, "return v * np.sum(x**2)"), normal(3))


def test_a_view_can_be_the_result():
    x = normal(3)
    assert_tiers_agree(lambda x: (x[..., 0], x[..., 1]), x, has_aux=True)
    _, pullback = ad.vjp(lambda x: (x * x)[..., 1], x, backend=Cached(native=True))
    assert_trees_close(pullback(np.array(1.0)), (2 * x * [0, 1, 0],))


@pytest.mark.parametrize(
    "lines",
    [
        ("v = x[..., 0] if x[1] > -9 else 0.0", "v += 1", "return x[0] * x[1]"),
        ("v = x[..., 0] if x[1] > -9 else 0.0", "x *= 2", "return v * x[1]"),
        ("v = max(x[..., 0], -9.0)", "v += 1", "return x[0] * x[1]"),
        ("a = np.array(x[0])", "v = max(a, -9.0)", "a += 1", "return v * x[1]"),
        ("vs = [x[..., k] for k in range(len(x))]", "x *= 2", "return vs[0] * x[1]"),
        ("vs = [x[..., k] for k in range(len(x))]", "v = vs[0]", "v += 1", "return x[0] * x[1]"),
        ("vs = [x[..., 0]] * len(x)", "x *= 2", "return vs[1] * x[1]"),
        ("t = 0", "for v in [np.array(x[0])] * 2:", "    v *= 2", "    t += v", "return t"),
        ("k = np.array(0) if x[1] > -9 else 0", "v = x[k, None]", "v += 1", "return x[0] * x[1]"),
    ],
)
def test_a_write_is_declined_if_a_number_stands_for_the_array(lines):
    with pytest.raises(Declined, match="rank 0"):
        natively(program(*lines), normal(3))


def test_a_view_from_outside_sees_what_is_written_to_its_array():
    def f(x, state, first):
        state[0] = 5.0
        return x * first

    gradient, state = ad.grad(f, backend=Cached(native=True)), np.ones(2)
    assert gradient(1.0, state.copy(), np.array(1.0)) == 1
    with pytest.raises(Declined, match="rank 0"):
        gradient(1.0, state, state[..., 0])
    assert ad.grad(f, backend=GENERAL)(1.0, state, state[..., 0]) == 5
