"""What a function prints, logs and warns of appears once, in order, and from its own lines."""

import logging
import sys
import warnings
from dataclasses import dataclass

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, Declined, build_rrule
from plait.cached._native import compile_rule

from .comparing import natively, normal

log = logging.getLogger(__name__)


@dataclass
class Summary:
    total: float
    arrays: list


def prints(x, name="run"):
    total, y = 0, x.copy()
    for at, item in enumerate(x):
        line = f"{name!r:>8} {at:{len(x)}d}: {total} {y}"
        y[at] = total = total + item**2
        if at % 2 == 0:
            print(line, "%.2f%%" % total, f"{[item, None]}-{at}", sep="|")  # noqa: UP031
    print(
        "done",
        Summary(total, [y]),
        (x.shape, {"total": float(total)}),
        ", ".join([str(x[0])]),
        file=sys.stderr,
    )
    return y.sum()


def test_prints_what_python_does(capsys):
    prints(normal(5))
    expected = capsys.readouterr()
    natively(prints, normal(5))
    assert capsys.readouterr() == expected


def test_a_rehearsal_and_a_pullback_print_nothing(capsys):
    def f(x):
        print(len(x))
        return np.sin(x).sum()

    args = (normal(3),)
    rule = compile_rule(f, args, {}, (0,), False)
    rule.rehearse("value_and_grad", f, args, {}).difference(0.0, (args[0],))
    assert capsys.readouterr().out == ""
    _, pullback = rule.vjp(f, args, {})
    np.testing.assert_allclose(pullback(1.0)[0], np.cos(args[0]))
    assert capsys.readouterr().out == "3\n"


def test_a_run_that_stops_or_starts_again_prints_once(capsys):
    def f(x, at):
        print("before")
        chosen = x[at]
        print("after")
        return chosen

    gradient = ad.grad(f, backend=Cached(native=True))
    gradient(normal(6)[::2], 0)
    with pytest.raises(IndexError):
        gradient(normal(3), 3)
    assert capsys.readouterr().out.split() == ["before", "after", "before"]


def report(step, total):
    log.info("step %d: %.3f", step, total, stacklevel=2)


def logs(x):
    total = 0.0
    for step in range(len(x)):
        total += np.exp(x[step])
        log.debug(f"total {total} at {step}")
    report(len(x), total)
    if log.isEnabledFor(logging.DEBUG):
        logging.getLogger("other").log(logging.ERROR, "x is %s", x)
    return total


@pytest.mark.parametrize("level", [logging.DEBUG, logging.INFO])
def test_logs_what_python_does_from_the_same_place(caplog, level):
    def records(run):
        caplog.clear()
        run(normal(3))
        return [
            (r.name, r.levelno, r.getMessage(), r.pathname, r.lineno, r.funcName)
            for r in caplog.records
        ]

    rule = build_rrule(logs, normal(3), native=True)
    rule.value_and_grad(normal(3))
    caplog.set_level(level, __name__)
    assert records(rule.value_and_grad) == records(logs) != []
    assert rule.tier == "native"


def test_a_loop_with_a_disabled_logger_still_runs_on_vectors(caplog):
    def source():
        return compile_rule(logs, (normal(3),), {}, (0,), False).source()

    assert ("simd" in source(), "logging" in source()) == (True, False)
    caplog.set_level(logging.DEBUG, __name__)
    assert "logging.debug" in source()


def check(level):
    if level < 0:
        warnings.warn(f"level {level:.1f}", RuntimeWarning, stacklevel=2)


def warns(x):
    try:
        for item in x:
            check(item)
    except RuntimeWarning:
        return x[0]
    return x @ x


def test_warns_as_python_does():
    def caught(run):
        with warnings.catch_warnings(record=True) as found:
            warnings.simplefilter("ignore")
            warnings.filterwarnings("default", module=__name__)
            run(np.array([-1.0, 2.0, -1.0, -3.0]))
        return [(str(w.message), w.category, w.filename, w.lineno) for w in found]

    assert len(caught(warns)) == 2
    assert caught(lambda x: natively(warns, x)) == caught(warns)


def test_a_warning_that_is_an_error_is_raised_in_its_place(capsys):
    def f(x):
        print("before")
        check(x[0])
        print("after")
        return x[0]

    with warnings.catch_warnings():
        warnings.filterwarnings("error", "level")
        with pytest.raises(RuntimeWarning, match="level -1"):
            ad.grad(f, backend=Cached(native=True))(-np.ones(1))
    assert capsys.readouterr().out == "before\n"


def test_a_warning_that_blames_a_librarys_line_is_declined():
    def row_total(row):
        warnings.warn("from NumPy's line", stacklevel=2)
        return row.sum()

    with pytest.raises(Declined):
        natively(lambda x: np.apply_along_axis(row_total, 0, x).sum(), normal(2, 2))


def test_a_string_that_cannot_be_made_raises_though_nothing_shows_it():
    def f(x):
        log.debug("%d" % x[0])  # noqa: UP031
        return x[0]

    with pytest.raises(ValueError, match="NaN"):
        ad.grad(f, backend=Cached(native=True))(np.array([np.nan]))
