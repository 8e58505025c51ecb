"""Real MPI ranks on this machine, against one process on the same global batches."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

MPIEXEC = Path(sysconfig.get_path("scripts"), "mpiexec")  # From the package mpich.
JOB = Path(__file__).with_name("job.py")
HANG = 300  # Seconds after which the launcher takes a job to have hung, and ends it.


def launch(ranks, scenario, folder, *options):
    """Give the job's exit status, and what each rank wrote to standard error."""
    folder.mkdir(exist_ok=True)
    command = [MPIEXEC, "-n", str(ranks), sys.executable, JOB, scenario, folder, *options]
    environment = os.environ | {"MPIEXEC_TIMEOUT": str(HANG)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert "TIMED OUT" not in result.stdout + result.stderr
    logs = [folder / f"{rank}.log" for rank in range(ranks)]
    assert any(log.exists() for log in logs), result.stderr
    return result.returncode, [
        log.read_text(encoding="utf-8") if log.exists() else "" for log in logs
    ]


def outcome(ranks, scenario, folder, *options):
    status, logs = launch(ranks, scenario, folder, *options)
    assert status == 0, logs
    return [dict(np.load(folder / f"{rank}.npz")) for rank in range(ranks)]


@pytest.mark.parametrize(
    ("ranks", "scenario", "options"),
    [
        (2, "fit", ["tracker"]),
        (3, "fit", ["cached"]),
        (2, "by_hand", []),
        (3, "by_hand", []),
        (2, "own_data", []),
    ],
)
def test_ranks_end_with_the_weights_of_one_process(tmp_path, ranks, scenario, options):
    (alone,) = outcome(1, scenario, tmp_path / "alone", *options)
    first, *others = outcome(ranks, scenario, tmp_path / "together", *options)
    for name, expected in alone.items():
        assert_allclose(first[name], expected, rtol=1e-11, err_msg=name)
        for other in others:
            assert_array_equal(other[name], first[name])


def test_only_the_first_rank_prints(tmp_path):
    _, logs = launch(2, "own_data", tmp_path)
    assert ["Epoch 2/2" in log for log in logs] == [True, False]


def test_the_weighted_mean_keeps_types(tmp_path):
    mean, _ = outcome(2, "mixed_types", tmp_path)
    assert_array_equal(mean["half"], np.full(2, 60000, np.float16), strict=True)
    assert_array_equal(mean["strided"], 1.75 * np.float32([[0, 3], [1, 4], [2, 5]]), strict=True)
    assert (mean["complex"], mean["number"]) == (0.75j, 0.75)


def test_gradients_and_metrics_are_matched_by_path_and_not_by_position(tmp_path):
    for model in outcome(2, "keys_in_any_order", tmp_path):
        assert_allclose([model[name] for name in "abc"], [1, -2, 3], rtol=1e-6)


def test_trees_that_differ_are_refused_on_every_rank(tmp_path):
    expected = {
        "key": "b: rank 0 has nothing, and rank 1 has float64",
        "shape": "(2, 3) on the cpu, and rank 1 has float64 of shape (3, 2)",
        "dtype": "rank 1 has float32",
        "frozen": "same parameters frozen",
        "empty": "rank 1 has nothing",
        "weight": "got [3.0, -1.0]",
        "metrics": "the metrics [['a'], ['b']]",
        "broadcast": "Rank 1 has another model",
    }
    for messages in outcome(2, "trees_that_differ", tmp_path):
        assert messages.pop("afterwards") == 0.5
        for name, words in expected.items():
            assert words in str(messages[name])


@pytest.mark.parametrize("ranks", [2, 3])
def test_a_failing_rank_ends_the_job_which_resumes_to_the_same_bits(tmp_path, ranks):
    status, logs = launch(ranks, "resumable", tmp_path / "broken", "fail")
    assert status != 0
    assert f"Rank {ranks - 1} of {ranks} failed" in logs[-1]
    assert "RuntimeError: The disk of this rank has gone" in logs[-1]

    resumed = outcome(ranks, "resumable", tmp_path / "broken")
    unbroken = outcome(ranks, "resumable", tmp_path / "whole")
    for ours, theirs in zip(resumed, unbroken, strict=True):
        assert (ours.pop("own_calls"), theirs.pop("own_calls")) == (8, 12)
        for name in theirs:
            assert_array_equal(ours[name], theirs[name], err_msg=name)
        assert_array_equal(ours["layers.1.running_var"], resumed[0]["layers.1.running_var"])
    assert len({float(rank["own_draw"]) for rank in resumed}) == ranks


def test_a_job_resumes_on_another_number_of_ranks(tmp_path):
    status, _ = launch(3, "resumable", tmp_path, "fail")
    assert status != 0
    assert [rank["own_calls"] for rank in outcome(2, "resumable", tmp_path)] == [8, 8]


@pytest.mark.parametrize(
    ("scenario", "message"),
    [("fail_by_hand", "The disk of this rank has gone"), ("unequal_data", "distributed=False")],
)
def test_an_error_in_a_hand_written_loop_ends_the_job(tmp_path, scenario, message):
    status, logs = launch(2, scenario, tmp_path)
    assert status != 0
    assert message in "".join(logs)


def test_a_run_resumes_in_mid_epoch_and_measures_as_one_process_does(tmp_path):
    (alone,) = outcome(1, "by_steps", tmp_path / "alone")
    assert len(outcome(2, "by_steps", tmp_path / "two", "stop")[0]["loss"]) == 1
    for rank in outcome(2, "by_steps", tmp_path / "two"):
        for name, expected in alone.items():
            assert_allclose(rank[name], expected, rtol=1e-10, err_msg=name)
