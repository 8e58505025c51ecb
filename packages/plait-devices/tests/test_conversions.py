import numpy as np
import pytest

from plait import devices


def test_precision_changes_floats_only_and_keeps_ties():
    w = np.ones(2)
    tree = {"w": w, "tied": w, "z": w * 1j, "s": np.float64(1), "n": np.arange(2), "b": None}
    new = devices.f32({**tree, "eps": 0.1})
    assert new["w"] is new["tied"]
    assert [new[key].dtype for key in "wzs"] == [np.float32, np.complex64, np.float32]
    assert new["n"] is tree["n"]
    assert (new["b"], type(new["eps"]), w.dtype) == (None, float, np.float64)


def test_a_conversion_to_the_same_precision_is_still_a_copy():
    w = np.ones(2)
    assert not np.shares_memory(devices.f64(w), w)


def test_an_integer_dtype_is_no_precision():
    with pytest.raises(TypeError, match="float dtype"):
        devices.astype(np.ones(2), int)


def test_a_tree_moves_both_ways_with_its_ties_and_labels():
    w = np.ones(2)
    there = devices.to({"w": w, "tied": w, "labels": np.arange(2), "bias": None}, "remote")
    back = devices.cpu(there)
    assert devices.device_of(there) == devices.device_of(there["labels"]) == "remote"
    assert there["w"] is there["tied"]
    assert back["w"] is back["tied"]
    assert (back["labels"].tolist(), back["bias"]) == ([0, 1], None)


def test_wrappers_stay_wrapped(wrapped):
    half, moved = devices.f16(wrapped), devices.to(wrapped, "remote")
    assert type(half) is type(moved) is type(wrapped)
    assert (devices.unwrap(half).dtype, devices.device_of(moved)) == (np.float16, "remote")


def test_mixed_devices_are_named_by_leaf():
    with pytest.raises(devices.DeviceError, match=r"a is on the cpu and b\.0 is on the remote"):
        devices.device_of({"a": np.ones(1), "b": [devices.to(np.ones(1), "remote")]})


def test_a_missing_device_says_what_there_is():
    with pytest.raises(devices.DeviceError, match=r"Choose from .*remote"):
        devices.to(np.ones(1), "tpu")
