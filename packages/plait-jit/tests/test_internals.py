import ctypes
import math
import os

import numpy as np
import pytest

from plait import jit
from plait.jit import _internals


@pytest.mark.parametrize("field", ["type", "data", "rank", "dtype", "flags"])
def test_a_field_that_has_moved_is_noticed(field):
    layout, probe = jit.array_layout(), np.empty((3, 5))
    assert _internals._describes(layout, probe)
    moved = layout._replace(**{field: getattr(layout, field) + 1})
    assert not _internals._describes(moved, probe)


def test_a_special_function_is_found_by_its_name_and_signature():
    kind = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_int32)
    assert kind(jit.special_function("erf", 1))(0.5, 0) == pytest.approx(math.erf(0.5))
    assert jit.special_function("erf", 2) is None


def test_blas_takes_the_integers_that_are_said():
    x, sizes = np.arange(3.0), np.array([3, 1], jit.blas_integer())
    ddot = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 5)(jit.blas_routine("ddot"))
    vector = x.ctypes.data, sizes[1:].ctypes.data
    assert ddot(sizes.ctypes.data, *vector, *vector) == 5
    with pytest.raises(jit.UnsupportedError, match="no dnothing"):
        jit.blas_routine("dnothing")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_another_user_of_llvm(run):
    run("""
        import os, signal, threading, time
        from llvmlite.binding import ffi

        def use_llvm():
            with ffi.lib._lock:
                has_lock.set()
                time.sleep(0.2)

        has_lock = threading.Event()
        threading.Thread(target=use_llvm).start()
        has_lock.wait()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            jit.load_module("")
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        thread = threading.Thread(target=jit.load_module, args=[""])
        thread.start()
        thread.join()
    """)
