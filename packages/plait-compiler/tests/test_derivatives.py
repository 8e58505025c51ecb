"""Linearising and transposing give ordinary programs, which can be linearised again."""

import ctypes

import numpy as np
import pytest
import scipy.linalg

from plait import compiler
from plait.compiler import _pipeline
from plait.compiler._ir import statements as ir
from plait.compiler._ir.verifier import verify
from plait.compiler._llvm.program import ENTRY, module_for
from plait.compiler._llvm.symbols import link_fortran
from plait.compiler._passes._derivatives.linearise import linearise
from plait.compiler._passes.pruning import drop_rules, pruned
from plait.compiler._runtime.jobs import load_program


def recurrence(x):
    state, total = 0.5, 0.0
    for value in x.ravel():
        state = np.tanh(state * value) if value > 0 else state + np.exp(value)
        total += np.log1p(state**2)
    return total


def writes_in_place(x):
    y = x * 1
    for step in range(3):
        y[1:] *= np.sin(y[:-1])
        y[0, step] = y[1] @ y[2]
    return np.sum(y**3) + np.max(y) ** 2


def linear_algebra(x):
    a = x @ x.T + np.eye(len(x))
    factor = np.linalg.cholesky(a)
    inner = scipy.linalg.solve_triangular(factor, x, lower=True, check_finite=False)
    return np.sum(np.linalg.solve(a + x, inner) ** 2) + np.linalg.slogdet(a * x)[1]


def large_products(x):
    a, v = np.sin(np.outer(np.arange(96.0) / 40, np.ones(32)[:, None] * x[0])), np.ones(96)
    for _ in range(3):
        v = np.tanh(a @ v / 9)
    return v @ v


def spectra(x):
    return np.sum(np.fft.irfft(np.fft.rfft(x, 4) ** 2) ** 2)


@pytest.fixture
def program_after(monkeypatch):
    """Give the inputs and the block as they were after a stage."""

    def after(stage, f, x):
        seen = {}
        monkeypatch.setattr(_pipeline, "drop_rules", lambda block: None)
        monkeypatch.setattr(_pipeline, "verify", lambda *call: seen.setdefault(call[2], call))
        compiler.build_program(f, (x,), {}, (0,))
        return seen[stage][:2]

    return after


def run(inputs, block, wanted, *arrays):
    """Give the first number that a block exports."""
    verify(inputs, block, "linearising again")
    drop_rules(block)
    module = module_for(inputs, pruned(block, wanted.__contains__), 1, 4)
    link_fortran()
    code, memory = load_program(module), np.zeros(1 << 20)
    types = [ctypes.c_void_p, ctypes.c_int64, *[ctypes.py_object] * (1 + len(arrays))]
    entry = ctypes.PYFUNCTYPE(ctypes.c_int32, *types)(code.address(ENTRY))
    assert entry(memory.ctypes.data, memory.nbytes, None, *arrays) == 0
    return memory[0]


def twin(given):
    return ir.Input(given.atom.derivative(), given.shape, True, given.gradient.derivative())


X, DIRECTION = np.random.default_rng(0).standard_normal((2, 3, 3))
PROGRAMS = [recurrence, writes_in_place, linear_algebra, large_products, spectra]


def slope(f, step=1e-6):
    return (f(X + step * DIRECTION) - f(X - step * DIRECTION)) / (2 * step)


@pytest.mark.parametrize("f", PROGRAMS)
def test_linearising_alone_is_forward_mode(f, program_after):
    (given,), block = program_after("reusing buffers", f, X)
    (loss,) = (s.value for s in block if isinstance(s, ir.Export))
    linear = linearise(block, [given], {given.atom: given.gradient}, [loss])
    block = [*linear.block, ir.Export(0, linear.tangents[loss])]
    np.testing.assert_allclose(run([given], block, set(), X, DIRECTION), slope(f), rtol=1e-6)


@pytest.mark.parametrize("f", PROGRAMS)
def test_linearising_a_gradient_gives_a_hessians_product(f, program_after):
    (given,), block = program_after("transposing", f, X)
    other = twin(given)
    tangents = {given.atom: other.atom, given.gradient: other.gradient}
    block = linearise(block, [given], tangents, [given.gradient]).block
    product, arrays = np.zeros_like(X), (X, np.zeros_like(X), DIRECTION)
    run([given, other], block, {other.gradient}, *arrays, product)

    def along(x, step=1e-4):
        return (f(x + step * X) - f(x - step * X)) / (2 * step)

    np.testing.assert_allclose(np.sum(product * X), slope(along, 1e-4), rtol=1e-4)
