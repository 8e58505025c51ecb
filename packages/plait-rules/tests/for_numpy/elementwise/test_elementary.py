import numpy as np
import pytest

from ...checks import assert_gradient, check_at
from ...tables import MASK, assert_fails_as_numpy_does, cases, check, mistakes, sample

UNARY = """positive negative reciprocal square exp exp2 expm1 log1p sin cos tan arcsin arccos arctan
sinh cosh tanh arcsinh arctanh absolute rint"""
OF_POSITIVES = "sqrt log log2 log10 arccosh"
UNARY_REAL_ONLY = "cbrt deg2rad radians rad2deg degrees fabs floor ceil trunc modf frexp"
BINARY = "add subtract multiply divide maximum minimum fmax fmin"
BINARY_REAL_ONLY = """remainder fmod floor_divide divmod logaddexp logaddexp2 hypot arctan2 copysign
heaviside nextafter"""


def named(both, real=""):
    pairs = [(name, np.float32) for name in f"{both} {real}".split()]
    pairs += [(name, np.complex64) for name in both.split()]
    return pytest.mark.parametrize(("name", "dtype"), pairs)


@named(UNARY, UNARY_REAL_ONLY)
def test_unary(name, dtype):
    check_at(getattr(np, name), sample("m", dtype))


@named(OF_POSITIVES)
def test_unary_on_part_of_the_real_line(name, dtype):
    check_at(getattr(np, name), sample("m", dtype) * 3 + (4 if dtype is np.float32 else 0))


@named(BINARY, BINARY_REAL_ONLY)
def test_binary_with_broadcasting(name, dtype):
    check_at(getattr(np, name), sample("column", dtype), sample("row", dtype))


@named(BINARY, BINARY_REAL_ONLY)
def test_binary_with_a_python_number(name, dtype):
    check_at(getattr(np, name), sample("v", dtype), 0.37)


@cases(
    lambda m, row: np.power(m + 1, row),
    lambda m, row: np.float_power(m + 1, row),
    lambda m: m**2 + m**3 + m**4 + m**7 + m**9 + m**-1 + m**0 + m**1,
    lambda m: 2.0**m,
    lambda m: np.multiply(m, range(4)),
    lambda row: row ** np.arange(4, dtype=np.uint8),
    lambda x, s: x**2 * s + (1 + x) ** s,
    lambda m: np.round(m, 0) + m.round() + np.around(m),
    lambda m, s: np.add(m, [s, 1.0, s * s, 2.0]),
    lambda m, n: np.multiply(m, m, out=n),
    lambda m: np.multiply(m, m, m),
    lambda m, n, row: np.divide(row, m, out=n, where=MASK),
    lambda m, row: np.exp(row, out=m),
    lambda m, n: np.add(m, n, dtype=np.complex128),
    lambda m, n: np.add(m, n, order="F").ravel("K"),
    lambda m, n: np.less(m, n, out=n),
    real=[
        lambda m: np.ldexp(m, np.arange(4)),
        lambda m, n, row: np.divmod(m, row, out=(n, None)),
        lambda m: np.add(m, 1, dtype=np.float64),
        lambda m, n: np.add(m * 9, n, dtype=np.int64, casting="unsafe") * m,
    ],
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@pytest.mark.filterwarnings("ignore:numpy.fix is deprecated")
def test_fix_is_a_step():
    check(lambda m: np.fix(m * 3) * m, np.float32)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (np.abs, [-2, 0, 2], [-1, 0, 1]),
        (np.abs, [0j, 3 + 4j], [0, 0.6 + 0.8j]),
        (lambda x: np.maximum(x, 1), [0, 1, 2], [0, 0.5, 1]),
        (lambda x: np.minimum(1, x), [0, 1, 2], [1, 0.5, 0]),
        (lambda x: np.maximum(x, x), [np.inf, 1], [1, 1]),
        (lambda x: np.fmax(x, [np.nan, 1, 1]), [0, 1, np.nan], [1, 0.5, 0]),
        (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
        (lambda x: np.arctan2(x[0], x[1]), [0, 0], [0, 0]),
        (lambda x: np.arctan2(x, 1e200), [0], [1e-200]),
        (lambda x: x ** np.arange(3), [0, 0, 0], [0, 1, 0]),
        (lambda x: x**0 + x**1 + x**2.0, [0, 2], [1, 5]),
        (lambda x: 0.0**x, [1, 2], [0, 0]),
        (lambda x: np.logaddexp(0, x), [-800, 0, 800], [0, 0.5, 1]),
        (lambda x: np.logaddexp(x, [-np.inf, 0]), [0, np.inf], [1, 1]),
        (lambda x: np.logaddexp(x[0], x[1]), [1e20, 1e20], [0.5, 0.5]),
        (lambda x: np.logaddexp(np.logaddexp(x[0], x[0]), x[1]), [-np.inf, 0], [0, 1]),
        (np.arcsin, [1, -1], [np.inf, np.inf]),
    ],
)
def test_kinks_and_extremes(f, x, expected):
    assert_gradient(f, x, expected)


@pytest.mark.parametrize("side", [lambda z: z, np.conjugate], ids=["above", "below"])
@pytest.mark.parametrize("f", [np.arcsin, np.arccos, np.arccosh, np.sqrt, lambda z: z**z.real])
def test_the_slope_along_a_branch_cut_is_that_of_the_side_taken(f, side):
    check_at(lambda x: f(side(x + 0j)), np.array([-2.5, -0.4, 1.5]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("f", [np.sqrt, np.log, np.reciprocal, np.cbrt, lambda x: x**0.5])
def test_the_side_of_where_not_taken_cannot_poison_the_result(f):
    assert_gradient(lambda x: np.where(x > 0, f(x), x), [-1, 0], [1, 1])


@pytest.mark.parametrize("floor", [lambda x: np.maximum(x, 0), lambda x: np.clip(x, 0, 9)])
def test_an_operand_not_chosen_gets_zero_even_from_an_infinite_cotangent(floor):
    assert_gradient(lambda x: np.sqrt(floor(x)), [-1, 4], [0, 0.25])


def test_elements_left_out_by_where_do_not_warn():
    def safe_inverse(x):
        return np.divide(1, x, out=np.zeros_like(x), where=x != 0)

    with np.errstate(all="raise"):
        assert_gradient(safe_inverse, [0, 2], [0, -0.25])


@mistakes(
    lambda m, row: np.add(m, m, out=row),
    lambda m: np.multiply(m, 1j, out=m),
    lambda m: np.add(m, m, dtype=np.int64),
    lambda m: np.add(m, m, dtype=np.float32, casting="safe"),
)
def test_a_mistake_is_refused_as_by_numpy(f):
    assert_fails_as_numpy_does(f)
