"""Code whose syntax tree is deeper than Python's recursion limit."""

import math
import sys
import threading

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, Declined, build_rrule

X = np.array([0.9, 2.0])
LONG = 1400  # The most that the first releases of Python 3.12 can compile from a tree.


def terms(n):
    return "return " + " + ".join(f"{i}.0 * x[{i % 2}]" for i in range(n))


def clauses(n):
    cases = "".join(f"elif x[0] < {(i + 0.5) / n}: return {i} * x[1]\n    " for i in range(n))
    return f"if x[0] < 0: return x[1]\n    {cases}return x[0]"


@pytest.fixture
def define(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path))

    def define(body):
        path, names = tmp_path / "long.py", {}
        path.write_text(f"def f(x):\n    {body}\n")
        exec(compile(path.read_text(), str(path), "exec"), names)
        return names["f"]

    return define


@pytest.mark.parametrize(("n", "native"), [(300, False), (300, True), (LONG, False)])
def test_a_sum_of_many_terms(define, n, native):
    settings = sys.getrecursionlimit(), threading.active_count()
    rule = build_rrule(define(terms(n)), X, native=native)
    assert rule.value_and_grad(X)[1].tolist() == [sum(range(0, n, 2)), sum(range(1, n, 2))]
    assert f"{n - 1}.0" in rule.source()
    assert (sys.getrecursionlimit(), threading.active_count()) == settings


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        "return x[1]" + " + 1" * LONG,
        "return x" + ".T" * LONG + "[1]",
        "return x" + ".ravel()" * (LONG // 3) + "[1]",
        "return " + "-" * 600 + "x[1]",
    ],
    ids=["constants", "attributes", "calls", "signs"],
)
def test_other_chains(define, body, native):
    assert ad.grad(define(body), backend=Cached(native))(X).tolist() == [0.0, 1.0]


def test_a_long_text_given_to_eval():
    text = " + ".join(["x"] * 500)
    assert ad.grad(lambda x: eval(text), backend=Cached(native=False))(1.0) == 500.0


@pytest.mark.parametrize(
    ("body", "slope"),
    [
        (clauses(300), 270.0),
        ("return x[1] if " + " <= ".join(["x[0]"] * 300) + " else x[0]", 1.0),
        ("return " + "x[0] if x[0] < 0 else " * 300 + "x[1]", 1.0),
    ],
    ids=["elif", "comparisons", "conditionals"],
)
def test_a_long_chain_of_conditions_stays_on_the_general_tier(define, body, slope):
    f = define(body)
    assert ad.grad(f, backend=Cached())(X).tolist() == [0.0, slope]
    with pytest.raises(Declined, match=r"long.py:\d+: more than 200 conditions"):
        build_rrule(f, X, native=True)


def test_a_list_that_holds_itself_is_declined():
    ring = [2.0]
    ring.append(ring)
    with pytest.raises(Declined, match="a list holds itself"):
        build_rrule(lambda x: x * ring[0], 1.0, native=True)


def test_a_long_chain_that_needs_something_loaded(define):
    f = define(terms(300) + " + math.lgamma(x[0])")
    f.__globals__["math"] = math
    found = []
    thread = threading.Thread(
        target=lambda: found.append(build_rrule(f, X, native=True)), daemon=True
    )
    thread.start()
    thread.join(120)
    assert found, "The thread with the large stack waits for a lock that its caller holds."
