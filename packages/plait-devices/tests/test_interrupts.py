import itertools
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from plait.devices.extend import uninterrupted


@pytest.fixture
def handle():
    """Install handlers for the length of a test."""
    earlier = {}
    yield lambda number, handler: earlier.setdefault(number, signal.signal(number, handler))
    for number, handler in earlier.items():
        signal.signal(number, handler)


def test_signals_wait_for_the_call_and_none_is_lost(handle):
    events = []
    handle(signal.SIGINT, signal.default_int_handler)
    handle(signal.SIGTERM, lambda *_: events.append("saved"))

    def work():
        uninterrupted(signal.raise_signal, signal.SIGINT)
        signal.raise_signal(signal.SIGTERM)
        events.append("finished")

    with pytest.raises(KeyboardInterrupt):
        uninterrupted(work)
    assert events == ["finished", "saved"]


def test_handlers_are_put_back_after_an_error(handle):
    handle(signal.SIGINT, signal.default_int_handler)
    handle(signal.SIGTERM, signal.SIG_IGN)
    with pytest.raises(ZeroDivisionError):
        uninterrupted(divmod, 1, 0)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_IGN


def test_it_serves_any_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(uninterrupted, divmod, 7, 2).result() == (3, 1)


def test_the_handler_is_put_back_whenever_ctrl_c_comes(handle):
    handle(signal.SIGINT, signal.default_int_handler)

    def is_interrupted(line):
        lines = itertools.count()

        def trace(frame, event, _):
            if event == "line" and next(lines) == line:
                signal.raise_signal(signal.SIGINT)
            return trace if frame.f_code is uninterrupted.__code__ else None

        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            uninterrupted(max, 1, 2)
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(earlier)
        return False

    for line in itertools.takewhile(is_interrupted, itertools.count()):
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler, line
    assert line > 20
