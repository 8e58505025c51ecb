"""A loop is compiled even if what it goes through comes from code that cannot be."""

from os import getpid

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.interpolate import KroghInterpolator

from plait.cached import build_rrule
from plait.rules import GradientError

from .comparing import line_of, normal, settled

STEPS = 24
TABLE = pd.DataFrame({"x": normal(STEPS), "name": "a"}, index=range(5, 5 + STEPS))
TABLE["y"], TABLE["n"] = normal(STEPS, seed=1).astype(np.float32), np.arange(STEPS) % 3


def arrays(p):
    total = 0.0
    for a, b in zip(TABLE["x"].to_numpy(), TABLE["n"].values, strict=True):
        total = np.sin(total) + a * p[b]
    return total + getpid() * 0


def length(p):
    total, x = 0.0, TABLE["x"].values
    for t in range(len(TABLE)):
        total = np.sin(total) + x[t] * p[0]
    return total + getpid() * 0


def series(p):
    total = 0.0
    for t, (a, b, label) in enumerate(zip(TABLE["x"] * p[1], TABLE["y"], TABLE.index, strict=True)):
        total = np.sin(total) + a * (b / 3) * p[t % 3] / label  # The division is in float64.
    return total + getpid() * 0


def rows(p):
    total = 0.0
    for row in TABLE.assign(z=TABLE["x"] * p[1]).itertuples():
        total = np.sin(total) + row.z * (row.y / 3) * p[row.n] / row.Index
        if row.Index == 15:
            getpid()
    return total + row.x * p[0] + getpid() * 0


@pytest.mark.parametrize(("f", "served"), [(arrays, 1), (length, 1), (series, 1), (rows, 2)])
def test_a_loop_over_a_table_is_one_part(runs, f, served):
    rule = settled(f, runs, served=served)
    assert f"py:{line_of(f, ' for ')}-" in rule.explain()


def test_explain_says_that_only_the_body_of_a_loop_is_compiled(runs):
    def f(p):
        total = 0.0
        for a in iter(SERIES):
            total = np.sin(total) + a * p[0]
        return total

    assert f"Python enters it {STEPS} times" in settled(f, runs, served=STEPS).explain()


def test_the_for_line_runs_once_and_in_its_turn(runs):
    log = []

    def noted(name, value):
        log.append(name)
        return value * (getpid() > 0)

    def f(p):
        total = noted("before", 0.0)
        for a, b in zip(noted("a", normal(STEPS)), noted("b", np.resize(p, STEPS)), strict=True):
            total = np.sin(total) + a * b
        return noted("after", total)

    settled(f, runs)
    assert log == ["before", "a", "b", "after"] * (len(log) // 4)


def whole_row(p):
    total = 0.0
    for row in TABLE.itertuples():
        total += np.sin(row.x * p[0]) * len(row)
    return total


def text_column(p):
    total = 0.0
    for row in TABLE.itertuples(index=False):
        total += np.sin(row.x * p[0]) * len(row.name)
    return total


def tuples_method(p):
    total = 0.0
    for row in TABLE.itertuples():
        total += np.sin(row.x * p[0]) * row.count("a")
    return total


@pytest.mark.parametrize("f", [whole_row, text_column, tuples_method])
def test_rows_stay_pandas_own_if_more_than_their_numbers_is_used(runs, f):
    settled(f, runs, served=0)


def test_a_series_that_changes_under_the_loop_gives_its_new_items(runs):
    def f(p):
        total, x = 0.0, np.ones(STEPS)
        for t, a in enumerate(pd.Series(x, copy=False)):
            total = total + np.sin(a * p[0])
            x[(t + 1) % STEPS] = t
        return total + getpid() * 0

    settled(f, runs, served=None)


SERIES, MATRIX = TABLE["x"], scipy.sparse.csr_array(np.eye(3))
CURVE = KroghInterpolator([0, 1, 2], [0, 1, 4])
PANDAS = "pandas is outside the native subset"


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda p: p[0] * TABLE["x"].sum(), PANDAS),
        (lambda p: p[0] * TABLE.x[5], PANDAS),
        (lambda p: p[0] * len(TABLE), PANDAS),
        (lambda p: (SERIES * p[0]).sum(), PANDAS),
        (lambda p: pd.Series(p).sum(), PANDAS),
        (lambda p: scipy.sparse.csr_array(np.diag(p)).sum(), ": scipy.sparse.csr_array is outside"),
        (lambda p: CURVE(p).sum(), "calling an object of type KroghInterpolator is outside"),
        (lambda p: (p @ MATRIX).sum(), "csr_array is used where .* needs a real number or array"),
    ],
)
def test_a_reason_names_what_the_user_wrote(f, reason):
    with pytest.raises(GradientError, match=reason):
        build_rrule(f, normal(3), native=True)
