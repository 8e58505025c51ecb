"""A matrix that a loop keeps using, at sizes for plain loops and for BLAS."""

import subprocess
import sys

import numpy as np
import pytest

from plait import ad
from plait.cached._native import compile_rule

from .comparing import GENERAL, assert_trees_close, normal


def used_both_ways(matrix, steps):
    h = matrix[0]
    for step in range(steps):
        if step % 5:
            h = np.tanh(np.sin(matrix @ h) @ matrix + matrix[:, ::-1][1])
    return h @ h


def changed_between_uses(given, steps):
    matrix, h = given.copy(), given[0]
    for step in range(steps):
        h = h + np.sum(np.sin(matrix @ h)) / 100
        matrix[step % 3] *= h
    return h @ h


def with_strides_that_blas_refuses(matrix, steps):
    backward, total = matrix[::-1], 0.0
    for step in range(steps):
        total += np.sum(np.sin(backward @ matrix[step % 3]) * (matrix @ matrix[0, ::-1]))
    return total


@pytest.mark.parametrize(
    ("f", "dtype"),
    [
        (used_both_ways, np.float64),
        (used_both_ways, np.float32),
        (changed_between_uses, np.float64),
        (with_strides_that_blas_refuses, np.float64),
    ],
)
def test_the_tiers_agree(f, dtype):
    rule = compile_rule(f, (normal(3, 3).astype(dtype), 1), {}, (0,), False)
    for rows, columns, steps in ((4, 7, 9), (90, 101, 2), (130, 70, 80), (90, 101, 170)):
        args = ((normal(rows, columns) / (2 * rows**0.5)).astype(dtype), steps)
        expected = ad.value_and_grad(f, (0,), backend=GENERAL)(*args)
        assert_trees_close(rule.value_and_grad(f, args, {}), expected, 1e3 * np.finfo(dtype).eps)


FIRST_USE = """
import sys
import numpy as np
from plait import ad
from plait.cached import Cached

def f(a):
    h = a[0]
    for _ in range(3):
        h = np.tanh(a @ h)
    return h @ h + np.linalg.slogdet(a @ a.T + np.eye(len(a)))[1]

for size in (3, 100):
    a = np.random.default_rng(0).normal(size=(size, size)) / size
    found = ad.grad(f, backend=Cached(native=True))(a)
    print("scipy.linalg" in sys.modules)
np.testing.assert_allclose(found, ad.grad(f, backend=Cached(native=False))(a), atol=1e-12)
"""


def test_blas_is_loaded_only_when_a_matrix_is_large(tmp_path):
    (script := tmp_path / "main.py").write_text(FIRST_USE)
    assert subprocess.check_output([sys.executable, script]).split() == [b"False", b"True"]
