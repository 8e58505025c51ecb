import numpy as np
import pytest

from plait import rules

from ...checks import ENGINE
from ...tables import cases, check

EDGES = np.array([-0.8, -0.05, 0.05, 0.85])


@cases(
    real=[
        lambda v: np.bincount([0, 3, 3, 1, 0], v, minlength=6),
        lambda m: np.histogram(m, 3),
        lambda m: np.histogram(m, 3, density=True),
        lambda m, n: np.histogram(m, EDGES, weights=n),
        lambda m, n, s: np.histogram(m, 3, (-1, s), density=True, weights=n + 1),
        lambda m, s: np.histogram(m, [-1, s, 1], density=True),
        lambda m: np.histogram_bin_edges(m, "sturges"),
        lambda u, v: np.histogram2d(u, v, 2, weights=u + 1, density=True),
        lambda u, v: np.histogram2d(u, v, EDGES, weights=v)[0],
        lambda m, row: np.histogramdd(m.T, (2, EDGES, 1), weights=row),
    ],
)
def test_matches_numpy_and_finite_differences(f, dtype):
    check(f, dtype)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_a_complex_sample_is_refused():
    with pytest.raises(rules.NoRuleError, match="the sample is complex"):
        ENGINE.vjp(lambda x: np.histogram(x, 3, density=True), np.array([1 + 1j, 2, 4]))
