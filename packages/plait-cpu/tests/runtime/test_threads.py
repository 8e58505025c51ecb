import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from plait import ad, cpu, devices, functors, jit, nn, optimisers

from ..programs import run_program

BUSY = 2  # The word of the team's board that says a job is posted.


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
        optimisers.step(state, model, ad.grad(loss, backend="tracker")(model, x, labels))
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
    expected, board = train(steps=10).tobytes(), jit.team_board()
    board[BUSY] = 1
    try:
        assert train(steps=10).tobytes() == expected
    finally:
        board[BUSY] = 0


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
