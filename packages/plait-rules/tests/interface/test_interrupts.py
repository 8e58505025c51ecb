"""Ctrl-C can arrive anywhere in a gradient call, and must leave nothing of that call in force."""

import contextlib
import contextvars
import heapq
import itertools
import sys

import numpy as np
import pytest

from plait import ad, rules, tracker
from plait.cached import Cached
from plait.tracker import Tracker

CACHED = Cached(native=False)
ENGINES = {"tracker": Tracker(), "cached": CACHED, "finite differences": ad.FiniteDiff()}

# An interrupt in a generator that is being dropped is reported, and not raised.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def run_traced(call, event, at_step):
    """Call ``at_step`` with the place of each line or opcode. Stop at a KeyboardInterrupt."""

    def trace(frame, kind, _):
        frame.f_trace_opcodes = event == "opcode"
        if kind == event:
            at_step((frame.f_code, frame.f_lasti))
        return trace

    previous = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # Python 3.12 needs to know before tracing starts.
    with contextlib.suppress(KeyboardInterrupt):
        try:
            sys.settrace(trace)
            call()
        finally:
            sys.settrace(previous)


def interruptions(call, event="line"):
    """Interrupt a call at each place that it reaches, the last time that it is there."""
    call()
    places = []
    run_traced(call, event, places.append)
    assert len(places) > 100
    for place, target in {place: at for at, place in enumerate(places)}.items():
        steps = itertools.count()

        def at_step(_, steps=steps, target=target):
            if next(steps) == target:
                raise KeyboardInterrupt

        run_traced(call, event, at_step)
        yield place


def settings():
    return dict(contextvars.copy_context()), sys.getprofile(), np.geterr()


def square(x):
    return x * x


@pytest.mark.parametrize("engine", [Tracker(), CACHED], ids=repr)
def test_no_opcode_leaves_a_gradient_call_open(engine):
    gradient, before = ad.grad(square, backend=engine), settings()
    for place in interruptions(lambda: gradient(3.0), "opcode"):
        assert not rules.within_gradient(), place
        assert settings() == before, place
    assert gradient(3.0) == 6.0


CALLS = {
    "hvp": lambda: ad.hvp(square, 3.0, 1.0),
    "jvp": lambda: ad.jvp(square, (3.0,), (1.0,)),
    "jacobian": lambda: ad.jacobian(square)(3.0),
    "finite differences": lambda: ad.grad(square, backend=ad.FiniteDiff())(3.0),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_other_derivatives_leave_the_settings_as_they_were(call):
    before = settings()
    for place in interruptions(call):
        assert settings() == before, place


def test_cached_stops_deriving_and_takes_its_hook_off():
    closures = []

    def f(x):
        closures.append(lambda: callers_name())
        return heapq.heappushpop([(x, 1)], (2 * x, 2))[0]

    def callers_name():
        return sys._getframe().f_code

    gradient = ad.grad(f, backend=CACHED)
    for place in interruptions(lambda: gradient(3.0)):
        assert sys.getprofile() is None, place
        assert closures[0]() is callers_name.__code__, place


def test_a_backward_pass_leaves_written_arrays_as_it_found_them():
    buffer = np.ones(1)

    def f(x):
        buffer[0] = x
        return buffer @ buffer

    _, pullback = ad.vjp(f, 3.0, backend=CACHED)
    for place in interruptions(lambda: pullback(1.0)):
        assert buffer[0] == 3.0, place
    assert pullback(1.0) == (6.0,)


def test_tracked_values_and_parameters_act_as_plain_ones_afterwards():
    w, kept = tracker.param(3.0), []

    def loss():
        kept.append(w * w)
        return kept[-1]

    for place in interruptions(lambda: tracker.gradient(loss, [w])):
        assert float(kept[-1]) == 9.0, place
        assert float(w) == 3.0, place


@pytest.mark.parametrize("engine", ENGINES.values(), ids=ENGINES)
def test_a_context_variable_that_the_function_sets_stays_set(engine):
    seen = contextvars.ContextVar("seen", default=False)

    def f(x):
        seen.set(True)
        return x * x

    ad.grad(f, backend=engine)(3.0)
    assert seen.get()
