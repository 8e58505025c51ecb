"""Solves, eigenvalues and functions of sparse matrices whose values need a gradient."""

import tracemalloc

import numpy as np
import pytest

pytest.importorskip("scipy")

from scipy import sparse
from scipy.sparse import linalg

from plait import ad, rules

from .sparse_checks import DENSE, ENGINE, GENERIC, VECTOR, WITH_ZEROS, check, thinned

COLUMNS, START = DENSE[:, :2], np.ones(7)


def square(x, cls=sparse.csc_array):
    return cls(thinned(x) + sparse.diags_array([4, 5, 6, 7.5]))


def twisted(x, cls=sparse.csc_array):
    return square(x, cls) * (1 + 1j) + cls(DENSE)


def stiffness(x):
    return sparse.diags([x[:6], np.arange(3.0, 10) + x, x[:6]], [-1, 0, 1], format="csr")


def mass(x):
    return sparse.diags([0.1 * x[1:], 2 + x * x, 0.1 * x[1:]], [-1, 0, 1], format="csc")


def values_of(a, k, **options):
    return linalg.eigsh(
        a, k, v0=np.cos(np.arange(a.shape[0]) ** 2), return_eigenvectors=False, **options
    )


def recombined(w, v):
    return (v * np.sin(w)) @ v.T


def element_by_element(x, cls):
    matrix = cls((8, 8))
    for at in range(7):
        matrix[np.ix_([at, at + 1], [at, at + 1])] += x[at] * np.array([[1, -1], [-1, 1]])
        matrix[at, at] += 4
    matrix[7, :], matrix[7, 7] = 0, 1
    return linalg.spsolve(matrix.tocsr(), np.arange(8.0))


def written_after_factorising(x):
    matrix = square(x)
    solve = linalg.factorized(matrix)
    matrix *= 3
    return solve(x[:4]) + matrix @ VECTOR


def membrane(x):
    """A square one has repeated frequencies, which these parameters do not split."""
    line = sparse.diags([-1.0, 2, -1], [-1, 0, 1], shape=(4, 4))
    return values_of(x[0] * sparse.kronsum(line, line) + x[1] * sparse.eye(16), 3, sigma=-5)


TO_SECOND_ORDER = {
    "spsolve": lambda x: linalg.spsolve(twisted(x, sparse.csr_matrix), COLUMNS * x[0]),
    "a transposed solve": lambda x: linalg.splu(twisted(x)).solve(x[:4], "T"),
    "eigenvectors": lambda x: recombined(*linalg.eigsh(stiffness(x), 2, mass(x), 0, v0=START)),
}
TO_FIRST_ORDER = {
    "a complex right side": lambda x: linalg.spsolve(square(x), x[:4, None] * (1 + 2j)),
    "integers": lambda x: linalg.spsolve(sparse.csc_array(DENSE.astype(int)), x[:4]),
    "a sparse right side": lambda x: linalg.spsolve(square(x), thinned(x, sparse.csc_array)),
    "inv": lambda x: linalg.inv(square(x)),
    "an adjoint solve": lambda x: linalg.splu(twisted(x)).solve(x[:4], trans="H"),
    "constant factors": lambda x: linalg.splu(sparse.csc_array(DENSE)).solve(COLUMNS * x[:2]),
    "factors outlive their matrix": written_after_factorising,
    "a determinant": lambda x: np.log(linalg.splu(twisted(x)).U.diagonal()),
    "lower": lambda x: linalg.spsolve_triangular(sparse.tril(square(x), format="csr"), x[:4]),
    "upper": lambda x: linalg.spsolve_triangular(
        sparse.triu(twisted(x), format="csc"), COLUMNS, lower=False, unit_diagonal=True
    ),
    "assembly in LIL": lambda x: element_by_element(x, sparse.lil_matrix),
    "assembly in DOK": lambda x: element_by_element(x, sparse.dok_array),
    "the largest eigenvalues": lambda x: values_of(stiffness(x).toarray(), 3),
    "the least eigenvalues": lambda x: values_of(stiffness(x), 3, M=mass(x), which="SA"),
    "repeated eigenvalues": membrane,
    "expm": lambda x: linalg.expm(square(x) / 20) @ linalg.matrix_power(thinned(x), 2),
    "expm_multiply": lambda x: linalg.expm_multiply(-4j * (thinned(x) + thinned(x).T), COLUMNS),
    "from zero": lambda x: linalg.expm_multiply(thinned(x) * x[1], VECTOR),
    "at times": lambda x: linalg.expm_multiply(-square(x), x[:4], start=0, stop=x[0], num=3),
    "norms": lambda x: np.array([linalg.norm(square(x), order) for order in (None, 1, 2, np.inf)]),
    "norms of columns": lambda x: linalg.norm(square(x, sparse.csr_matrix), axis=0),
}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", [*TO_FIRST_ORDER, *TO_SECOND_ORDER])
def test_gradients(name):
    program = TO_FIRST_ORDER.get(name) or TO_SECOND_ORDER[name]
    check(program, WITH_ZEROS, second_order=name in TO_SECOND_ORDER, tolerance=1e-5)


def test_the_backward_pass_reuses_the_factors(monkeypatch):
    calls, splu = [], linalg.splu
    monkeypatch.setattr(
        linalg, "splu", lambda *args, **kwargs: calls.append(0) or splu(*args, **kwargs)
    )
    ad.grad(lambda x: linalg.spsolve(square(x), VECTOR).sum(), backend=ENGINE)(GENERIC)
    assert len(calls) == 1


def test_nothing_is_made_dense():
    def compliance(springs):
        stretch = sparse.eye_array(len(springs)) - sparse.eye_array(len(springs), k=-1)
        matrix = stretch.T @ sparse.diags_array(springs) @ stretch
        return linalg.spsolve(matrix.tocsc(), np.arange(len(springs)) == len(springs) - 1)[-1]

    slope, springs = ad.grad(compliance, backend=ENGINE), np.linspace(1, 2, 5000)
    slope(springs[:5])
    tracemalloc.start()
    gradient = slope(springs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(gradient, -1 / springs**2, 1e-6)
    assert peak < 1000 * len(springs)


def test_a_zero_keeps_its_slope_where_data_is_read_before_an_ill_conditioned_solve():
    line = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(200, 200))
    beam, load = line @ line, np.ones(200)

    def compliance(ties, scale):
        matrix = scale(beam + sparse.diags_array(ties, offsets=150).tocsr())
        return load @ linalg.spsolve(matrix, load)

    def in_its_data(matrix):
        matrix.data *= 3
        return matrix

    slope = ad.grad(compliance, backend=ENGINE)
    expected = slope(np.zeros(50), lambda matrix: 3 * matrix)
    assert np.all(expected < 0)
    np.testing.assert_allclose(slope(np.zeros(50), in_its_data), expected, 1e-5)


def test_a_singular_matrix_warns_as_in_scipy():
    with pytest.warns(linalg.MatrixRankWarning):
        value, _ = ad.value_and_grad(
            lambda x: linalg.spsolve(thinned(x), VECTOR).sum(), backend=ENGINE
        )(WITH_ZEROS)
    assert np.isnan(value)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (lambda x: linalg.spilu(square(x)).solve(VECTOR), "incomplete factorisation"),
        (lambda x: linalg.splu(square(x)).L @ VECTOR, "beyond the diagonal"),
        (lambda x: linalg.spsolve_triangular(square(x), VECTOR), "outside its triangle"),
        (lambda x: values_of(linalg.aslinearoperator(stiffness(x)), 2), "LinearOperator"),
    ],
)
def test_refusals(program, words):
    with pytest.raises(rules.NoRuleError, match=words):
        ad.grad(lambda x: program(x).sum(), backend=ENGINE)(GENERIC)
