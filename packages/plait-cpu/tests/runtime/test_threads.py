import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from plait import ad, cpu, devices, functors, nn, optimisers
from plait.cpu._routines._sharing import _BUSY
from plait.cpu._runtime import _threads
from plait.cpu._runtime._threads import team

from ..programs import run_program

UNSET = dict.fromkeys(["PLAIT_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS"])


def loss(model, x, labels):
    return nn.losses.logit_cross_entropy(model(x), labels)


def train(seed=0, steps=4):
    """Give the parameters of a small network, large enough to be shared, after a few steps."""
    rng = np.random.default_rng(seed)
    model = nn.Chain(
        nn.Conv((3, 3), 2, 20, padding=1, bias=False, rng=rng),
        nn.BatchNorm(20, nn.relu),
        nn.MaxPool((2, 2)),
        nn.flatten,
        nn.Dense(20 * 64, 10, rng=rng),
    )
    x, labels = rng.standard_normal((48, 16, 16, 2), np.float32), rng.integers(10, size=48)
    state = optimisers.setup(optimisers.Momentum(0.01), model)
    for _ in range(steps):
        optimisers.step(state, model, ad.grad(loss)(model, x, labels))
    return np.concatenate([leaf.ravel() for leaf in functors.trainables(model)])


def test_training_agrees_with_the_portable_kernels():
    with devices.portable():
        expected = train()
    np.testing.assert_allclose(train(), expected, atol=1e-5)


@pytest.mark.parametrize("count", [1, 2, 7])
def test_the_same_seed_and_thread_count_give_the_same_bits(count):
    cpu.set_threads(count)
    assert len({train().tobytes() for _ in range(4)}) == 1


def test_python_threads_train_at_once_to_the_bits_that_each_gets_alone():
    alone = [train(seed, 10).tobytes() for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda seed: train(seed, 10).tobytes(), range(4))) == alone


def test_a_thread_that_finds_the_team_busy_gets_the_same_bits():
    expected, board = train(steps=10).tobytes(), team().woken()
    board[_BUSY] = 1
    try:
        assert train(steps=10).tobytes() == expected
    finally:
        board[_BUSY] = 0


def test_a_job_is_finished_when_no_worker_comes():
    expected = train().tobytes()
    team().dismiss()
    assert train().tobytes() == expected
    cpu.set_threads(2)
    team()  # So that no later test gets the dismissed one.


def test_a_job_is_finished_when_no_worker_can_start():
    source = """
        import threading

        def refuse(thread):
            raise RuntimeError("can't start new thread")

        threading.Thread.start = refuse
        work()
    """
    run_program(source)


def test_a_new_count_replaces_the_workers():
    def workers():
        return [thread for thread in threading.enumerate() if thread.name.startswith("plait-cpu")]

    train()
    old = workers()
    cpu.set_threads(5)
    train()
    for thread in old:
        thread.join(60)
    assert len(workers()) == 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_another_thread_works_has_its_own_workers_and_memory():
    run_program("""
        import os, threading

        def busy():
            while not done:
                work()

        done = False
        kept = activation(np.ones(100_000, np.float32), "relu")
        thread = threading.Thread(target=busy)
        thread.start()
        codes = []
        for _ in range(10):
            if (child := os.fork()) == 0:
                work()
                kept[:] = 5
                os._exit(threading.active_count())
            codes.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        done = True
        assert codes == [3] * 10, codes
        assert (kept == 1).all()
    """)


def test_a_program_exits_cleanly_while_workers_spin():
    assert run_program("work()").stdout == ""


def test_denormal_arithmetic_is_left_as_it_was():
    train()
    assert np.float32(1e-38) * np.float32(0.01) > 0


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"PLAIT_NUM_THREADS": 5, "OMP_NUM_THREADS": 2}, "5"),
        ({"NUMBA_NUM_THREADS": 6}, "6"),
        ({"OMP_NUM_THREADS": "4,2"}, "4"),
    ],
)
def test_the_environment_sets_the_count(variables, expected):
    assert run_program("print(plait.cpu.threads())", **UNSET | variables).stdout.strip() == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_the_default_count_follows_the_affinity():
    source = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        assert plait.cpu.threads() == 1
    """
    run_program(source, **UNSET)


@pytest.mark.parametrize(("quota", "expected"), [("max", 8), (250_000, 3), (10_000, 1), (10**7, 8)])
def test_the_default_count_keeps_within_a_containers_quota(quota, expected, tmp_path, monkeypatch):
    for name in UNSET:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(_threads, "_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(_threads, "_default", None)
    _threads._QUOTA.write_text(f"{quota} 100000\n")
    cpu.set_threads(None)
    assert cpu.threads() == expected


def test_a_bad_count_is_refused_by_name():
    with pytest.raises(ValueError, match="set_threads got 0"):
        cpu.set_threads(0)
    with pytest.raises(TypeError):
        cpu.set_threads(1.5)
    assert cpu.threads() == 3
    result = run_program("work()", succeeds=False, PLAIT_NUM_THREADS="many")
    assert "PLAIT_NUM_THREADS is 'many'" in result.stderr
