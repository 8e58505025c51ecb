"""Weights from PyTorch that come in several files, or in a folder."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

from plait import nn, train

WEIGHT, BIAS = np.float32([[1, 2], [3, 4]]), np.float32([5, 6])
FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
INDEX = "model.safetensors.index.json"


def write_index(folder, encoding="utf-8", **changes):
    places = {"weight": FIRST, "bias": SECOND} | changes
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}), encoding)


@pytest.fixture
def folder(tmp_path):
    save_file({"weight": WEIGHT}, tmp_path / FIRST)
    save_file({"bias": BIAS}, tmp_path / SECOND)
    write_index(tmp_path)
    for name in ("config.json", f"._{INDEX}", f"._{FIRST}"):
        (tmp_path / name).write_text("{}")
    return tmp_path


def remove(*names):
    return lambda folder: [(folder / name).unlink() for name in names]


def as_one_file(folder):
    remove(INDEX, FIRST, SECOND)(folder)
    save_file({"weight": WEIGHT, "bias": BIAS}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (remove(), INDEX),
        (remove(), ""),
        (remove(INDEX), ""),
        (as_one_file, ""),
        (lambda folder: write_index(folder, "utf-8-sig"), INDEX),
        (lambda folder: save_file({"weight": WEIGHT, "bias": -BIAS}, folder / FIRST), INDEX),
    ],
)
def test_shards_load_by_their_index_or_their_folder(folder, change, name):
    change(folder)
    layer = train.load_pytorch(folder / name, nn.Dense(2, 2))
    assert_array_equal(layer.weight, WEIGHT.T)
    assert_array_equal(layer.bias, BIAS)


def without_index(name, tensors):
    return lambda folder: [remove(INDEX)(folder), save_file(tensors, folder / name)]


@pytest.mark.parametrize(
    ("change", "name", "error", "message"),
    [
        (remove(SECOND), INDEX, FileNotFoundError, f"{SECOND}, which is missing"),
        (remove(INDEX, SECOND), "", FileNotFoundError, "only 1 of 2 shards"),
        (remove(INDEX, FIRST, SECOND), "", FileNotFoundError, "no .safetensors file"),
        (remove(), "config.json", ValueError, "no weight_map"),
        (lambda folder: (folder / INDEX).write_text("{"), "", ValueError, "not whole JSON"),
        (lambda folder: (folder / SECOND).write_text("x"), "", ValueError, f"{SECOND} is not"),
        (lambda folder: write_index(folder, bias=FIRST), "", ValueError, "bias, and it does not"),
        (lambda folder: write_index(folder, bias=f"../{SECOND}"), "", ValueError, "outside"),
        (without_index("other.safetensors", {"bias": BIAS}), "", ValueError, "several models"),
        (without_index(FIRST, {"bias": BIAS}), "", ValueError, "so does an earlier shard"),
    ],
)
def test_a_fault_is_named_and_nothing_is_loaded(folder, change, name, error, message):
    change(folder)
    layer = nn.Dense(2, 2, rng=0)
    with pytest.raises(error, match=message):
        train.load_pytorch(folder / name, layer)
    assert_array_equal(layer.weight, nn.Dense(2, 2, rng=0).weight)


@pytest.mark.parametrize("name", ["", "own.safetensors"])
def test_a_checkpoint_of_plait_is_refused_and_not_transposed(tmp_path, name):
    train.save(tmp_path / "own.safetensors", nn.Dense(2, 2))
    with pytest.raises(ValueError, match=r"plait's own.*train\.load\."):
        train.load_pytorch(tmp_path / name, nn.Dense(2, 2))
