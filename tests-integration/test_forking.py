"""A child forked while another thread is in plait's first-use work can do that work itself."""

import os
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PRELUDE = """
import faulthandler, os, signal, sys, threading, time
import numpy as np
from plait import ad, nn

faulthandler.dump_traceback_later(200, exit=True)

def fork_inside(place, work, in_child=None):
    '''Fork while a thread that runs `work` is held up in a function or module of that name.'''
    arrived = threading.Event()

    def hold_up(frame, event, argument):
        code = frame.f_code
        name = frame.f_globals.get("__name__") if code.co_name == "<module>" else code.co_qualname
        if event == "call" and name == place:
            sys.setprofile(None)
            arrived.set()
            time.sleep(0.2)

    def held_up():
        sys.setprofile(hold_up)
        work()

    thread = threading.Thread(target=held_up)
    thread.start()
    while not arrived.wait(0.1):
        assert thread.is_alive() or arrived.is_set(), f"{place} was never reached"
    if (child := os.fork()) == 0:
        faulthandler.register(signal.SIGALRM, chain=True)
        signal.alarm(60)
        (in_child or work)()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, f"the child failed, when forked in {place}"
    thread.join()
"""


@pytest.fixture
def run(tmp_path):
    def run(source):
        (tmp_path / "main.py").write_text(PRELUDE + textwrap.dedent(source))
        caches = dict.fromkeys(["PLAIT_CACHE_DIR", "NUMBA_CACHE_DIR"], str(tmp_path))
        command = [sys.executable, str(tmp_path / "main.py")]
        result = subprocess.run(command, env=os.environ | caches, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    return run


def test_while_engines_and_rules_load_and_functions_are_derived_and_compiled(run):
    run("""
        def slope(f, expected, backend="cached"):
            def work():
                np.testing.assert_allclose(ad.grad(f, backend=backend)(np.ones(2)), expected)
            return work

        fork_inside("plait.tracker", slope(lambda x: x @ x, 2, "tracker"))
        fork_inside("Rewriter.rewrite", slope(lambda x: 2 * x @ x, 4))
        fork_inside("opt_einsum", slope(lambda x: np.einsum("i,i,i", x, x, x), 3, "tracker"))
        from scipy.special import expit
        fork_inside("plait.rules.scipy.special", slope(lambda x: expit(x - 1).sum(), 0.25))
        from plait.cached import Cached
        native = Cached(native=True)
        fork_inside("plait.compiler._pipeline", slope(lambda x: 3 * x @ x, 6, native))
        fork_inside("TargetMachine.emit_object", slope(lambda x: 4 * x @ x, 8, native))
    """)


def test_while_kernels_load_and_compile(run):
    run("""
        x = np.float32([-1, 2])
        fork_inside("plait.cpu", lambda: nn.relu(x))
        fork_inside("TargetMachine.emit_object", lambda: nn.gelu(x))
    """)


def test_while_the_programs_own_numba_function_compiles(run):
    run("""
        import numba, plait.cpu
        own, x = numba.njit(lambda: 1), np.float32([-1, 2])
        fork_inside("compile_extra", own, lambda: nn.gelu(x))
    """)


def test_while_a_cached_property_is_computed(run):
    run("""
        from plait import rules
        fork_inside("Rule._signature", lambda: rules.rule_for(np.sum)._signature)
    """)


def test_a_pullback_that_was_running_is_refused_and_a_new_one_works(run):
    run("""
        from plait.rules import GradientError

        def f(x):
            return x * x

        _, pullback = ad.vjp(f, 3.0, backend="cached")

        def in_child():
            with np.testing.assert_raises_regex(GradientError, "forked"):
                pullback(1.0)
            assert ad.vjp(f, 3.0, backend="cached")[1](1.0) == (6.0,)

        fork_inside("Recording._pull", lambda: pullback(1.0), in_child)
    """)
