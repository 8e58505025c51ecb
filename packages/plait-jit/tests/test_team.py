import ctypes
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from plait import jit
from plait.jit import _team

VARIABLES = ["PLAIT_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS"]
JOB = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
BUSY = 2


def share(count, pieces, seconds=0):
    """Run a job. Give the ``(start, stop, thread, scratch)`` of each piece, in order."""
    done = []

    @JOB
    def job(words, start, stop, scratch):
        time.sleep(seconds)
        done.append((start, stop, threading.get_ident(), scratch, words))

    board = jit.team_board()
    request = np.array([board.ctypes.data, ctypes.cast(job, ctypes.c_void_p).value, 77])
    JOB(int(board[0]))(request.ctypes.data, pieces, count, jit.this_thread.scratch.ctypes.data)
    assert {piece[-1] for piece in done} == {77}
    return sorted(piece[:-1] for piece in done)


def assert_is_cut_evenly(count, pieces):
    bounds = [piece[:2] for piece in share(count, pieces)]
    assert bounds == [(at * count // pieces, (at + 1) * count // pieces) for at in range(pieces)]


def workers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("plait-")]


@pytest.fixture
def unset(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(_team, "_default", None)


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize(("count", "pieces"), [(1, 1), (5, 5), (1000, 3), (2**40 + 1, 24)])
def test_each_piece_is_done_once_whatever_the_team(threads, count, pieces):
    jit.set_threads(threads)
    assert_is_cut_evenly(count, pieces)


def test_the_workers_help_each_with_its_own_scratch():
    jit.set_threads(3)
    pairs = {piece[2:] for piece in share(60, 60, seconds=0.01)}
    threads, scratches = map(set, zip(*pairs, strict=True))
    assert len(pairs) == len(threads) == len(scratches) > 1
    assert all(scratch % 64 == 0 for scratch in scratches)


def test_a_thread_that_finds_the_team_busy_does_the_whole_job():
    board = jit.team_board()
    board[BUSY] = 1
    try:
        assert [piece[:3] for piece in share(10, 5)] == [(0, 10, threading.get_ident())]
    finally:
        board[BUSY] = 0


def test_python_threads_post_jobs_at_once():
    jit.set_threads(3)
    with ThreadPoolExecutor(4) as pool:
        for count, done in enumerate(pool.map(share, range(8, 108), [8] * 100), start=8):
            assert [at for piece in done for at in range(*piece[:2])] == list(range(count))


def test_a_job_is_finished_when_no_worker_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    jit.set_threads(11)
    assert_is_cut_evenly(100, 22)


def test_a_new_count_replaces_the_workers():
    jit.set_threads(4)
    share(8, 8)
    old = workers()
    jit.set_threads(5)
    share(8, 8)
    for thread in old:
        thread.join(60)
    assert len(workers()) == 4


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"PLAIT_NUM_THREADS": "5", "OMP_NUM_THREADS": "2"}, 5),
        ({"NUMBA_NUM_THREADS": "6"}, 6),
        ({"OMP_NUM_THREADS": "4,2"}, 4),
    ],
)
def test_the_environment_sets_the_count(variables, expected, unset, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert jit.threads() == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_the_default_count_follows_the_affinity(unset, run):
    source = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(jit.threads())
    """
    assert run(source) == "1"


@pytest.mark.parametrize(("quota", "expected"), [("max", 8), (250_000, 3), (10_000, 1), (10**7, 8)])
def test_the_default_count_keeps_within_a_quota(quota, expected, unset, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(_team, "_QUOTA", tmp_path / "cpu.max")
    _team._QUOTA.write_text(f"{quota} 100000\n")
    assert jit.threads() == expected


def test_a_bad_count_is_refused_by_name(unset, monkeypatch):
    jit.set_threads(3)
    with pytest.raises(ValueError, match="set_threads got 0"):
        jit.set_threads(0)
    with pytest.raises(TypeError):
        jit.set_threads(1.5)
    assert jit.threads() == 3
    jit.set_threads(None)
    monkeypatch.setenv("PLAIT_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="PLAIT_NUM_THREADS is 'many'"):
        jit.threads()
