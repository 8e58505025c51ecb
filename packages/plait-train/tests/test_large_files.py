"""A file is loaded in blocks, which are made tiny here."""

import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from safetensors.numpy import load_file, save_file

from plait import nn, optimisers, train

WEIGHT = np.random.default_rng(0).integers(99, size=(301, 400)).astype(np.float32)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("plait.devices._mapped.BLOCK_BYTES", 2**13)


def allocated(f, *args):
    tracemalloc.start()
    try:
        f(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16])
def test_pytorchs_weights_are_never_held_whole(tmp_path, dtype):
    layer, weight = nn.Dense(400, 301, bias=False), WEIGHT.astype(dtype)
    save_file({"0.weight": weight, "1.weight": weight}, tmp_path / "file")
    assert allocated(train.load_pytorch, tmp_path / "file", [layer, layer]) < WEIGHT.nbytes / 4
    assert_array_equal(layer.weight, WEIGHT.T)


@pytest.mark.parametrize("save", [train.save, train.save_pytorch])
def test_a_file_is_written_from_the_models_own_memory(tmp_path, save):
    weight = np.tile(WEIGHT, 8)  # Much larger than a file's buffer.
    model = {"half": np.ones(3, np.float16), "w": weight, "none": np.ones(0), "one": np.array(2.0)}
    save(tmp_path / "file", {"w": np.ones(1)})  # The first save imports modules.
    assert allocated(save, tmp_path / "file", model) < weight.nbytes / 4
    assert_equal(load_file(tmp_path / "file"), model)


def test_bfloat16_is_read_without_its_package(tmp_path, monkeypatch):
    save_file({"w": WEIGHT.astype(ml_dtypes.bfloat16)}, tmp_path / "file")
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert_array_equal(train.load_pytorch(tmp_path / "file", {"w": 0 * WEIGHT})["w"], WEIGHT)


def test_a_checkpoint_is_never_held_whole_and_is_not_needed_afterwards(tmp_path):
    model, other = {"w": WEIGHT.copy(), "none": np.ones(0)}, {"w": 0 * WEIGHT, "none": np.ones(0)}
    state, other_state = (optimisers.setup(optimisers.Adam(), each) for each in (model, other))
    optimisers.step(state, model, {"w": np.triu(WEIGHT, 200), "none": None})
    train.save(path := tmp_path / "file", model, state)
    assert allocated(train.load, path, other) < WEIGHT.nbytes / 4
    train.load(path, other, other_state)
    path.write_bytes(bytes(path.stat().st_size))
    assert_equal((other, other_state.arrays()), (model, state.arrays()))


def test_a_fault_in_the_last_block_changes_nothing(tmp_path):
    large = WEIGHT.copy()
    large[-1, -1] = 1e9
    model = {"w": np.zeros(WEIGHT.shape, np.float16)}
    train.save(path := tmp_path / "file", {"w": large})
    with pytest.raises(train.CheckpointError, match="cannot hold"):
        train.load(path, model)
    path.write_bytes(path.read_bytes()[:-1] + b"\0")
    with pytest.raises(train.CheckpointError, match="checksum"):
        train.load(path, model)
    assert not model["w"].any()
