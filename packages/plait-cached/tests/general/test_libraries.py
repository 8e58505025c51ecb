"""Built-ins, the standard library and other people's Python."""

import bisect
import cmath
import colorsys
import functools
import heapq
import itertools
import logging
import math
import operator
import random
import statistics
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.spatial.distance
import scipy.special
import scipy.stats

from plait import functors

from .programs import Table

program = Table()


@program
def the_math_module(x):
    a, b, c, d = x
    names = "sin cos tan asin acos atan sinh cosh tanh asinh atanh exp exp2 expm1 log log2 log10"
    names += " log1p sqrt cbrt fabs degrees radians erf erfc gamma lgamma"
    total = sum(getattr(math, name)(a) for name in names.split()) + math.acosh(c) + math.gamma(b)
    total += math.atan2(a, b) + math.pow(c, b) + math.copysign(a, b) + math.fmod(c, d)
    total += math.log(c, a) + math.hypot(a, b, c) + math.dist(x[:2], (c, d)) + math.ldexp(a, 3)
    total += math.remainder(c, d) + math.modf(c)[0] + math.frexp(c)[0] + math.fsum(v * v for v in x)
    return total + a * math.floor(c) * math.isfinite(b) + math.prod(x, start=d)


@program
def complex_numbers(x):
    z = complex(x[0], x[1]) * complex(x[2]) + 1j * float(x[3])
    return abs(z**2) + z.real * z.conjugate().imag + cmath.exp(z).real + cmath.phase(z)


@program
def built_in_functions(x):
    a, b, c, d = x.tolist()
    total = abs(b) * pow(a, c) + divmod(c, d)[1] + c % d + a * (c // d) + a * int(c) * round(c)
    total += min(x) * max(a, b, key=abs) + max(map(operator.mul, x, x)) + sum(x, start=d) ** 2
    total += sum(filter(lambda v: v > 0, x)) * sorted(x, reverse=True)[1] + next(iter(x)) ** 2
    return total + next(reversed(x)) * x.item(1) * x[2].item() * x[:1].item() + any(x) * tuple(x)[1]


@program
def the_operator_module(x):
    total = functools.reduce(operator.mul, x) + functools.reduce(lambda a, b: a * a + b, x, x[1])
    total += operator.itemgetter(1)(x) * sum(operator.itemgetter(0, 2)(x)) + operator.neg(x[0])
    total += operator.attrgetter("T.real")(x) @ x + operator.methodcaller("var", ddof=1)(x)
    y = operator.iadd(x.copy(), x)
    operator.setitem(y, 0, operator.getitem(x, 3) ** 2)
    return total + y.__matmul__(x) + x[0].__rmul__(x[1]) + sum(map(x.__getitem__, [0, 0, 1]))


@program
def the_itertools_module(x):
    total = sum(itertools.accumulate(x)) * sum(itertools.accumulate(x, operator.mul, initial=x[0]))
    total += sum(itertools.starmap(operator.mul, itertools.combinations(x, 2)))
    total += sum(itertools.starmap(math.atan2, x.reshape(2, 2)))
    total += sum(a * b for a, b in itertools.product(x, repeat=2))
    total += sum(a / b for a, b in itertools.pairwise(itertools.chain(x, [x[0]])))
    total += sum(itertools.chain.from_iterable([x, x * x]))
    total += sum(itertools.islice(itertools.count(x[0], x[1]), 3)) ** 2
    total += sum(itertools.islice(itertools.cycle(x), 6)) + sum(itertools.repeat(x[2], 2))
    total += sum(itertools.takewhile(lambda v: v > 0, x))
    return total + sum(math.prod(run) for _, run in itertools.groupby(x, key=lambda v: v > 0))


@program
def heaps_and_bisection(x):
    heap, ordered = [], sorted(x)
    for at, v in enumerate(x):
        heapq.heappush(heap, (v * v, at))
    bisect.insort(ordered, x[0] * x[3])
    total = heapq.heappop(heap)[0] + sum(heapq.nlargest(2, x)) + heapq.nsmallest(2, x, key=abs)[1]
    return total + ordered[bisect.bisect(ordered, 0.0)]


@program
def the_statistics_module(x):
    total = statistics.mean(x) * statistics.fmean(x) + statistics.median(x) + statistics.stdev(x)
    total += statistics.pvariance(list(x)) + statistics.geometric_mean(abs(x))
    normal = statistics.NormalDist(x[0], x[2])
    return total + normal.pdf(x[1]) + normal.cdf(x[3])


@program
def pure_python_from_the_standard_library(x):
    draws = random.Random(0)
    total = draws.gauss(x[0], x[2]) * draws.uniform(x[1], x[3]) + Fraction(1, 3) * float(x[0])
    return total + sum(colorsys.rgb_to_hls(x[0], x[3], 0.1)) + draws.choice(x)


@program
def logging_warning_and_timing(x):
    start = time.perf_counter()
    logging.getLogger("plait.tests").debug("%s and %s", x, x[0])
    with warnings.catch_warnings(action="ignore"):
        warnings.warn(f"{x[0]}", stacklevel=2)
    print(x, x[0], end="")
    np.testing.assert_allclose(x, x)
    return x[0] * x[1] * (time.perf_counter() >= start)


@np.errstate(all="ignore")
def _quietly(v):
    return v**3


@program
def a_context_manager_as_a_decorator(x):
    return _quietly(x[0]) * x[1]


@functools.cache
def _square(v):
    return v * v


@program
def memoised_functions(x):
    @functools.cache
    def fibonacci(n):
        return x[n] if n < 2 else fibonacci(n - 1) + x[3] * fibonacci(n - 2)

    equal = x[0] + (x[1] - x[1])
    return fibonacci(25) / 1e3 + _square(0.7) + _square(x[0]) + _square(equal) + _square(x[0])


_SETTINGS = {}


@functools.cache
def _current_square():
    return _SETTINGS["scale"] ** 2


@program
def a_memoised_function_that_is_cleared(x):
    total = 0.0
    for value in x:
        _SETTINGS["scale"] = value
        _current_square.cache_clear()
        total += _current_square()
    return total


@program
def an_ordering_by_comparison(x):
    seen = []

    def compare(a, b):
        seen.append(a * b)
        return b - a

    return sorted(x, key=functools.cmp_to_key(compare))[0] ** 2 + seen[0]


@program
def a_harmonic_mean_and_a_complex_logarithm(x):
    mean = statistics.harmonic_mean((x * x).tolist(), weights=[1, 2, 3, x[0]])
    return mean + cmath.log(complex(x[0], x[1]), x[2]).imag


@program
def a_thread_pool(x):
    with ThreadPoolExecutor(2) as pool:
        parts = list(pool.map(lambda at: x[at] ** 2, range(4)))
        return sum(parts) + pool.submit(np.sum, x**3).result() + pool.submit(abs, -1).result()


@program
def numpy_with_callbacks(x):
    total = np.vectorize(lambda a, b: a * b if a > 0 else math.sin(a))(x, x[0]).sum()
    total += np.vectorize(lambda k: k * x[1] ** 2)(np.arange(3)).sum()
    total += np.apply_along_axis(lambda row: row @ x[:2], 1, np.ones((3, 2))).sum() ** 2
    total += np.fromfunction(lambda i: x[2] ** i, (3,)).sum()
    total += np.piecewise(np.ones(2), [[True, False]], [lambda v: v * x[3] ** 2, 0.0]).sum()
    return total + np.fromiter((v * v for v in x), float).sum()


class _Weighted:
    def __init__(self, values, weights):
        self.values, self.weights = values, weights

    def __array__(self, dtype=None, copy=None):
        return self.values

    def mean(self, axis=None, dtype=None, out=None):
        return self.values @ self.weights / self.weights.sum()


@program
def objects_that_numpy_does_not_take_for_arrays(x):
    sample, p = _Weighted(x, x * x), np.poly1d(x)
    slope = np.polyder(np.polymul(p, p))
    return np.mean(sample) * np.sum(sample) + slope[0] * slope(0.5) + np.polyval(p, p)[1]


@program
def scipy_called_directly(x):
    matrix = np.outer(x, x) + np.eye(4)
    total = scipy.special.logsumexp(x) + scipy.special.erf(x).sum() + scipy.special.expit(x[0])
    total += scipy.stats.norm.logpdf(x, x[0], x[2]).sum() + scipy.linalg.solve(matrix, x).sum()
    return total + scipy.optimize.rosen(x) / 100 + scipy.integrate.trapezoid(x**2, dx=x[3])


@program
def pure_python_from_scipy(x):
    area = scipy.integrate.fixed_quad(lambda t: np.exp(x[0] * t), 0, x[3])[0]
    return area + scipy.spatial.distance.cosine(x, x**2) + scipy.integrate.simpson(x**3)


@program
def scipys_statistics_and_splines(x):
    return scipy.stats.entropy(x**2) + scipy.interpolate.interp1d(range(4), x**2)(1.5)


@program
def scipys_random_draws(x):
    draws = scipy.stats.norm.rvs(x[0], x[2], size=3, random_state=0)
    return np.prod(draws) + scipy.stats.t.rvs(4, x[1], x[3], random_state=0) ** 2


_TABLE = pd.DataFrame({"dose": [0.5, 1.0, 2.0], "group": [0, 1, 1]})


@program
def variables_that_pandas_finds_by_name(x):
    least, dose = 0.7, x[0] ** 2  # noqa: F841
    rows = _TABLE.query("dose > @least")
    return dose * rows.eval("dose * @least").sum() + x[1] * pd.eval("least * 2")


@program
def data_in_a_data_frame(x):
    total = np.sum(np.exp(x[0] * _TABLE["dose"].to_numpy()) * x[_TABLE.group])
    return total + sum(x[key] ** 2 * rows.dose.mean() for key, rows in _TABLE.groupby("group"))


@program
def constant_sparse_matrices(x):
    dense = np.triu(np.arange(16.0).reshape(4, 4)) / 10
    array, matrix = scipy.sparse.coo_array(dense), scipy.sparse.csr_matrix(dense)
    total = (array @ x) @ (x @ matrix) + np.sum((matrix * x) ** 2) + matrix.dot(x**2).sum()
    return total + np.sum((np.outer(x, x**2) @ array) ** 2) / 100


@program
def sparse_matrices_whose_values_need_a_gradient(x):
    pattern = np.array([[1.0, 0, 1, 0], [0, 0, 0, 1], [0, 1, 0, 0]])
    by_rows, by_columns = scipy.sparse.csr_array(pattern), scipy.sparse.csc_array(pattern)
    by_rows.data = x * x
    by_columns.data[:] = np.sin(x)
    total = np.prod(by_rows @ x) + np.sum(np.sin(by_columns @ np.outer(x, [1, 2])))
    return total + np.prod(by_rows @ np.arange(1.0, 5))


@program
def compiled_solvers_on_constants(x):
    area = scipy.integrate.quad(lambda t: t * t, 0, 1)[0]
    return x[0] * area + x[1] * x[2] * scipy.optimize.brentq(math.cos, 1, 2)


class _Reading:
    def __init__(self, value):
        self.value = value

    def __float__(self):
        return float(self.value)


@program
def arrays_of_objects(x):
    table, floats = np.empty((2, 4), object), np.zeros(4)
    table[0], table[1, :2], table[1, 2:] = x, [_Reading(x[0] * x[1]), 2], x[3]
    floats[:] = table[1]
    row = np.array(["name", x[2], 1], dtype=object)
    total = np.prod(table.T.copy().astype(float) + 1) + row[1] * len(row[0])
    return total + floats @ x + x.astype(object).tolist()[1] ** 2


@program
def trees(x):
    squares = functors.fmap(lambda v, w: v * w, {"a": x, "b": [x[0]]}, {"a": x, "b": [x[1]]})
    return sum(np.sum(leaf) for leaf in functors.fleaves(squares))


test_matches_python_and_differences = program.test()
