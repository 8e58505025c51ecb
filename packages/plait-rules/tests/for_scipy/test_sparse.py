"""Sparse matrices whose values need a gradient: SciPy's results, and the slopes of their zeros."""

import copy
import itertools

import numpy as np
import pytest

pytest.importorskip("scipy")

from scipy import sparse

from plait import ad, rules
from plait.tracker import Tracker

from .sparse_checks import (
    COLUMNS,
    DENSE,
    ENGINE,
    GENERIC,
    ROWS,
    VECTOR,
    WITH_ZEROS,
    assembled,
    check,
    thinned,
)

FORMATS = ("csr", "csc", "coo", "bsr", "dia", "lil", "dok")
CONSTANT = sparse.csr_array(DENSE)


def changed(a, method, *args):
    getattr(a, method)(*args)
    return a


def updated(a):
    a *= 2.5
    a /= 3
    a += a.T
    a -= CONSTANT
    return a


# Each of these takes a matrix of any format.
OPERATIONS = {
    "transpose": lambda a: a.T,
    "copy": lambda a: -a.copy(),
    "scalars": lambda a: 2 * a * a.sum() / (3 + a.trace()),
    "a factor of zero": lambda a: a * (a.toarray()[1, 2] - 0.6),
    "sums": lambda a: sum([a, CONSTANT, a.T]),
    "cancellation": lambda a: a + CONSTANT - a - a.T,
    "dense terms": lambda a: (a + DENSE) @ (DENSE - a),
    "square": lambda a: a @ a,
    "constant factors": lambda a: CONSTANT @ a @ sparse.csc_matrix(DENSE),
    "diagonal factors": lambda a: sparse.diags_array(a @ VECTOR) @ a @ sparse.diags_array(VECTOR),
    "vectors": lambda a: (a @ [1, 2, 3, 4]) @ a + a.dot(VECTOR),
    "dense factors": lambda a: DENSE[:3] @ a @ DENSE[:, :2] + np.asarray(a @ DENSE[:, :2])[:3],
    "star": lambda a: a * a,
    "by a column": lambda a: a.multiply(VECTOR[:, None]),
    "by a sparse row": lambda a: a.multiply(CONSTANT[[0]]),
    "division": lambda a: a / VECTOR,
    "powers": lambda a: a**2 + a.power(3),
    "functions": lambda a: np.sin(a.tocsr()) + a.tocsc().expm1(),
    "complex": lambda a: (a * (1 + 2j)).conj().T @ a.astype(complex),
    "halves": lambda a: (a * (1 + 2j)).real + (a * 1j).imag,
    "sums along axes": lambda a: np.ravel(a.sum(0)) * np.ravel(a.mean(axis=1)) + np.sum(a),
    "extremes": lambda a: (a + CONSTANT).tocsr().max(axis=1),
    "maximum": lambda a: (a + sparse.csr_array(np.full((4, 4), 0.2))).maximum(CONSTANT),
    "a mask": lambda a: a.multiply(a > 0.53),
    "diagonal": lambda a: a.diagonal(1),
    "reshape": lambda a: a.reshape((2, 8)),
    "resize": lambda a: changed(a, "resize", (4, 2)),
    "setdiag": lambda a: changed(a.tocsr().asformat(a.format), "setdiag", a @ VECTOR),
    "in place": updated,
    "triangles": lambda a: sparse.tril(a) + sparse.triu(a, 2, format="csr"),
    "kron": lambda a: sparse.kron(a, a),
    "kronsum": lambda a: sparse.kronsum(a, CONSTANT),
    "stacks": lambda a: sparse.hstack([a, a]) @ sparse.vstack([a, CONSTANT], format="csc"),
    "blocks": lambda a: sparse.bmat([[a, None], [CONSTANT, a.T]]),
    "block_diag": lambda a: sparse.block_diag([a, DENSE, a.toarray(), 2.0], "csr"),
    "find": lambda a: np.sum(np.exp(sparse.find(a)[2]) - 1),
    "data": lambda a: np.sum(np.sin(a.tocsr().data)),
}
CLASSES = [getattr(sparse, f"{name}_{kind}") for name in FORMATS for kind in ("array", "matrix")]


@pytest.mark.parametrize(("name", "cls"), [*zip(OPERATIONS, itertools.cycle(CLASSES[1:]))])
def test_operations(name, cls):
    check(lambda x: OPERATIONS[name](thinned(x, cls)), WITH_ZEROS)
    check(lambda x: OPERATIONS[name](assembled(x)), GENERIC)


@pytest.mark.parametrize("source", FORMATS)
def test_conversions(source):
    def converted(x):
        a = thinned(x).asformat(source)
        return np.stack([a.asformat(target) @ VECTOR for target in FORMATS])

    check(converted, WITH_ZEROS)


def unsorted(x):
    return sparse.csr_array((x * 1, [2, 0, 2, 1, 3, 0, 3], [0, 3, 4, 4, 7]), shape=(4, 4))


def shared_with_its_transpose(x):
    a = unsorted(x)
    transpose, values = a.T, a.data
    a.sort_indices()
    a.data[1] *= x[0]
    return transpose @ VECTOR + values[:4]


def written_over(x):
    a = thinned(x)
    a.data = np.sin(a.data)
    a.data *= 2
    return a @ VECTOR


def changing_constant(x):
    a = CONSTANT.copy()
    first = a @ x[:4] + a @ thinned(x) @ VECTOR
    a.data[0], a.indices[0] = 7, 1
    return first * (a @ x[:4])


PROGRAMS = {
    "triplets in lists": lambda x: sparse.csc_matrix((list(x), (list(ROWS), list(COLUMNS)))),
    "duplicates are kept": lambda x: sparse.tril(sparse.coo_array((x, (ROWS, COLUMNS))) * 2),
    "from an array": lambda x: sparse.csr_matrix(np.outer(x, x[::-1])),
    "diags": lambda x: sparse.diags([x[1:], x[1], x], [-1, 0, 2], shape=(7, 7), format="csr"),
    "spdiags": lambda x: sparse.spdiags([x, x * x], [0, 2], 7, 7) @ x,
    "blocks": lambda x: sparse.bsr_array(
        (np.outer(x[:3], x[3:]).reshape(3, 2, 2), [0, 1, 1], [0, 2, 3])
    ).T @ x[:4],
    "one axis": lambda x: sparse.coo_array(x) @ sparse.diags_array(x) @ sparse.csr_array(x),
    "sum_duplicates": lambda x: changed(unsorted(x), "sum_duplicates").data,
    "eliminate_zeros": lambda x: changed(assembled(x), "eliminate_zeros"),
    "shared memory": shared_with_its_transpose,
    "data written over": written_over,
    "checkpoint": lambda x: ad.checkpoint(thinned)(x),
    "into a checkpoint": lambda x: ad.checkpoint(lambda a, v: a @ v)(thinned(x), x[:4]),
    "a constant that changes": changing_constant,
    "deepcopy": lambda x: copy.deepcopy(thinned(x)),
    "zeros that must be dropped": lambda x: 1 / sparse.csr_array(DENSE * x[0]).data,
    "a negative power": lambda x: sparse.csr_array(DENSE * x[0]).power(-1),
}  # fmt: skip


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    check(PROGRAMS[name], WITH_ZEROS)


def test_second_derivatives():
    check(lambda x: thinned(x) @ thinned(x).T @ x[:4] * (1 + 1j), WITH_ZEROS, second_order=True)


KEYS = [(0, 0), (-2, 1), 1, np.s_[1:, ::2], np.ix_([0, 1], [2, 0]), np.s_[VECTOR > 0, :]]


@pytest.mark.parametrize(
    "cls", [sparse.csr_array, sparse.csc_matrix, sparse.lil_matrix, sparse.dok_array]
)
def test_parts_are_read_and_written(cls):
    def program(x):
        a, total = thinned(x, cls), 0
        for count, key in enumerate(KEYS):
            total = total + count * np.sum(a[key])
            a[key] = a[key] * x[count]
        a[3, :], a[1, 1] = 0, total
        a[:2, 2:] = np.outer(x[:2], x[2:4])
        return a.tocsr().toarray()

    check(program, WITH_ZEROS)


def rescaled(a):
    sums = a.sum(axis=1) + 4
    sums[0] = 2 * sums[1]
    return a.multiply(1 / sums)


def written(a):
    dense = a.todense()
    dense[:, 1] *= 2
    dense[:, 2] = dense.sum(axis=1)
    dense.flat[::5] = max(dense.flat)
    return dense


MATRIX_CODE = {
    "written": written,
    "a Laplacian": lambda a: sparse.diags(np.asarray(a.sum(axis=1)).ravel()) - a,
    "flattened": lambda a: np.power(a.sum(1) + 5, -0.5).A1 * a.sum(0).T.A[:, 0],
    "rescaled": rescaled,
    "products": lambda a: a.todense() * a.todense().T + a.todense() ** 2,
    "rows": lambda a: sum((row @ row.T)[0, 0] for row in a.todense()),
    "linear algebra": lambda a: (a + 5 * np.eye(4)).I * np.linalg.norm(a.todense()),
}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", MATRIX_CODE)
def test_the_dense_results_of_sparse_matrices(name):
    check(lambda x: MATRIX_CODE[name](thinned(x, sparse.csr_matrix)), WITH_ZEROS)


def test_a_design_at_zero_takes_one_run():
    runs = []

    def loss(x):
        runs.append(None)
        matrix = CONSTANT.T @ sparse.diags_array(x[:4]) @ CONSTANT + thinned(x).T
        return VECTOR @ sparse.kron(matrix[1:, 1:], matrix).tocsc()[:4, :4] @ VECTOR

    ad.grad(loss, backend=ENGINE)(WITH_ZEROS)
    assert len(runs) == 1


@pytest.mark.parametrize("name", FORMATS)
def test_the_gradient_of_an_argument_has_its_pattern(name):
    matrix = sparse.csr_matrix(DENSE).asformat(name)
    gradient = ad.grad(lambda a: VECTOR @ a @ VECTOR**2, backend=ENGINE)(matrix)
    assert (type(gradient), gradient.nnz) == (type(matrix), matrix.nnz)
    stored = DENSE != 0
    np.testing.assert_allclose(gradient.toarray()[stored], np.outer(VECTOR, VECTOR**2)[stored])


def test_the_stored_zeros_of_an_argument_have_slopes():
    matrix = assembled(WITH_ZEROS)
    gradient = ad.grad(lambda a: np.sum(np.sin((a + a).data)), backend=ENGINE)(matrix)
    np.testing.assert_allclose(gradient.data, 2 * np.cos(2 * matrix.data))


def test_single_precision_is_kept():
    def loss(x):
        return (thinned(x).astype("f") @ assembled(x)).sum()

    value, gradient = ad.value_and_grad(loss, backend=ENGINE)(GENERIC.astype("f"))
    assert value.dtype == gradient.dtype == np.float32
    np.testing.assert_allclose(gradient, ad.grad(loss, backend=ENGINE)(GENERIC), 1e-5)


def test_a_large_product_is_sampled_in_blocks(monkeypatch):
    monkeypatch.setattr("plait.rules.scipy.sparse._products._BLOCK", 3)
    check(lambda x: thinned(x) @ CONSTANT @ assembled(x), WITH_ZEROS)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ad.jacobian(assembled)(GENERIC),
        lambda: ad.jacobian(lambda a: a @ VECTOR)(CONSTANT),
        lambda: ad.vjp(assembled, GENERIC)[1](CONSTANT),
        lambda: ad.hvp(lambda a: a.power(3).sum(), CONSTANT, CONSTANT),
    ],
)
def test_derivatives_that_have_no_pattern_are_refused(call):
    with pytest.raises(TypeError, match="only as an argument of grad"):
        call()


def test_a_rule_that_gives_a_sparse_matrix_is_refused():
    made = rules.primitive(assembled)
    rules.rrule(made)(lambda x: (made(x), lambda da: (da.toarray()[ROWS, COLUMNS],)))
    with pytest.raises(rules.GradientError, match="gives a sparse matrix"):
        ad.grad(lambda x: made(x).sum(), backend=ENGINE)(GENERIC)


def test_tracker_refuses():
    with pytest.raises(rules.GradientError, match="Cached"):
        ad.grad(lambda x: assembled(x).sum(), backend=Tracker())(GENERIC)
    with pytest.raises(rules.GradientError, match="Cached"):
        ad.grad(lambda a: a.sum(), backend=Tracker())(CONSTANT)
