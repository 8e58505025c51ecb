"""Every form of einsum, at sizes that reach BLAS as well as those that do not."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.tracker import Tracker

from ...cases import REAL, R, case, table
from ...checks import check_at

test_forms = table(
    case(np.einsum, "ij,jk->ik", R(2, 3), R(3, 4)),
    case(np.einsum, "kj, jB", R(2, 3), R(3, 4)),
    case(np.einsum, "i,i", R(3), R(3, real=True)),
    case(np.einsum, "i,j->ji", R(2), R(3)),
    case(np.einsum, "bij,bjk->kbi", R(2, 2, 3), R(2, 3, 2)),
    case(np.einsum, "ij,k->", R(2, 3), R(3)),
    case(np.einsum, "ii,ii->", R(3, 3), R(3, 3)),
    case(np.einsum, "iji,jkk->i", R(2, 3, 2), R(3, 2, 2)),
    case(np.einsum, "...ij,...j->...i", R(2, 1, 2, 3), R(3, 3)),
    case(np.einsum, "i...,...i", R(3, 2), R(2, 1, 3)),
    case(np.einsum, "ij,ij->i", R(2, 1), R(2, 3)),
    case(np.einsum, "ij,ij->ij", R(2, 1), R(1, 3)),
    case(np.einsum, ",ij->ji", 1.5, R(2, 3)),
    case(np.einsum, ",", R(), R()),
    case(np.einsum, "i,i,i->", R(3), R(3), R(3)),
    case(np.einsum, "i,j,k", R(2), R(3), R(2)),
    case(np.einsum, "ab,bc,cd,da", R(2, 3), R(3, 2), R(2, 3), R(3, 2), optimize=True),
    case(np.einsum, "gs,gbc,bcd->ds", R(4, 2), R(4, 2, 3), R(2, 3, 2), optimize="optimal"),
    case(np.einsum, "ij,jk", R(2, 0), R(0, 3)),
    case(np.einsum, "ij,k->i", R(2, 3), np.arange(3)),
    case(np.einsum, "ij,k->i", R(2, 3), np.array([True, True, False])),
    case(np.einsum, "ij,j", R(2, 2), [1.0, 2.0]),
    case(np.einsum, "ij,jk", R(2, 3), R(3, 2), order="F"),
    case(np.einsum, "ij,jk", R(2, 3), R(3, 2), dtype=float, dtypes=REAL),
    case(np.einsum, "ii", R(3, 3)),
    case(np.einsum, "ijk->ki", R(2, 3, 2)),
    case(np.einsum, "iij->i", R(2, 2, 3)),
    case(np.einsum, "ji", R(2, 3)),
    case(np.einsum, "...ii->...i", R(2, 3, 3)),
    case(np.einsum, "iji->ji", R(2, 3, 2)),
    case(np.einsum, "", R()),
    case(np.einsum, R(2, 3), [0, 1], R(3, 2), [1, 27], [27, 0]),
    case(np.einsum, R(2, 3), [30, ...], R(3), [...]),
    case(np.einsum, R(2, 2), [0, 0], [0]),
)


@st.composite
def contractions(draw):
    """Subscripts, and operands in any memory layout that are large enough for BLAS."""
    sizes = {label: draw(st.sampled_from([1, 3, 6, 7, 8])) for label in "abcde"}
    terms = draw(st.lists(st.text("abcde", min_size=1, max_size=4), min_size=2, max_size=3))
    used = draw(st.permutations(sorted(set("".join(terms)))))
    result = "".join(used[: draw(st.integers(0, len(used)))])
    rng, operands = np.random.default_rng(0), []
    for term in terms:
        axes = draw(st.permutations(range(len(term))))
        stored = rng.standard_normal([sizes[term[axis]] for axis in axes])
        operands.append(stored.transpose(np.argsort(axes)))
    return f"{','.join(terms)}->{result}", operands


def assert_agrees_with_numpy(subscripts, operands):
    """einsum is linear in each operand, so NumPy's own values check its gradients exactly."""
    rng = np.random.default_rng(1)
    value, pullback = Tracker().vjp(lambda *xs: np.einsum(subscripts, *xs), *operands)
    np.testing.assert_allclose(value, np.einsum(subscripts, *operands), atol=1e-9, strict=True)
    dy = rng.standard_normal(np.shape(value))
    for at, found in enumerate(pullback(dy)):
        direction = rng.standard_normal(found.shape)
        change = np.einsum(subscripts, *operands[:at], direction, *operands[at + 1 :])
        np.testing.assert_allclose(np.vdot(found, direction), np.vdot(dy, change), atol=1e-8)


@given(contractions())
def test_random_contractions_agree_with_numpy(contraction):
    assert_agrees_with_numpy(*contraction)


@pytest.mark.parametrize(
    "subscripts",
    [
        "abc,bd->adc",
        "bd,abc->dca",
        "abc,abd->dac",
        "abc,cb->a",
        "abc,b->ca",
        "abc,cba->",
        "ab,ab->b",
    ],
)
def test_large_contractions_agree_with_numpy(subscripts):
    sizes, rng = {"a": 20, "b": 40, "c": 30, "d": 5}, np.random.default_rng(0)
    terms = subscripts.partition("->")[0].split(",")
    assert_agrees_with_numpy(subscripts, [rng.random([sizes[i] for i in term]) for term in terms])


def test_the_accumulating_form_has_gradients_for_its_coefficients():
    def accumulate(alpha, beta, a, b, c):
        c = c.copy()
        c[...] = beta * c + alpha * np.einsum("iaj,ak->kij", a, b)
        return c

    normal = np.random.default_rng(0).standard_normal
    check_at(accumulate, 0.7, -1.3, normal((2, 3, 2)), normal((3, 2)), normal((2, 2, 2)))


def test_a_result_is_written_to_out():
    def product(a):
        out = np.zeros_like(a)
        np.einsum("ij,jk->ki", a, a, out=out)
        return out

    check_at(product, np.random.default_rng(0).standard_normal((3, 3)))


def test_a_diagonal_is_a_view_in_both_directions():
    def through_view(a):
        a = a * 1
        diagonal = np.einsum("ii->i", a)
        diagonal *= a[0, 1]
        a[2, 2] = a[1, 0]
        np.einsum("ij->ji", a)[0, 2] = diagonal[0]
        return a, diagonal * 2

    check_at(through_view, np.random.default_rng(0).standard_normal((3, 3)))


@pytest.mark.parametrize(
    ("subscripts", "shapes", "message"),
    [
        ("ij,jk", [(2, 3), (4, 2)], "size of 'j'"),
        ("ii,i", [(1, 3), (3,)], "size of 'i'"),
        ("ij,jk->iq", [(2, 2), (2, 2)], "never appeared"),
        ("ijk,j", [(2, 2), (2,)], "too many subscripts"),
    ],
)
def test_bad_subscripts_are_refused(subscripts, shapes, message):
    with pytest.raises(ValueError, match=message):
        Tracker().vjp(lambda *xs: np.einsum(subscripts, *xs), *map(np.ones, shapes))


@pytest.mark.parametrize(
    ("subscripts", "others"),
    [
        ("gbc,gs,bcd->ds", [(200, 16), (40, 40, 4)]),
        ("gbc,cbd->dg", [(40, 40, 4)]),
        ("gbc,bd->gdc", [(40, 2)]),
    ],
)
def test_a_large_operand_is_copied_only_on_entry(subscripts, others):
    a, others = np.ones((200, 40, 40)), list(map(np.ones, others))

    def peak_of_gradient():
        tracemalloc.start()
        Tracker().vjp(lambda *xs: np.einsum(subscripts, *xs).sum(), a, *others)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_of_gradient()  # The first call imports opt_einsum.
    assert peak_of_gradient() < 1.5 * a.nbytes


def test_tensor_regression_trains():
    normal = np.random.default_rng(0).standard_normal
    x = normal((12, 64))
    target = normal((3, 12)) @ x

    def loss(p):
        return np.mean((np.einsum("gs,gbc,bcd->ds", x, *p) - target) ** 2)

    p = [0.1 * normal((12, 5, 5)), 0.1 * normal((5, 5, 3))]
    start = loss(p)
    for _ in range(200):
        (slopes,) = Tracker().vjp(loss, p)[1](1.0)
        p = [leaf - 0.1 * slope for leaf, slope in zip(p, slopes, strict=True)]
    assert loss(p) < 1e-6 * start
