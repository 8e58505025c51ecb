"""Names, formats and faults. The parity tests check every layer's layout against PyTorch itself."""

import json
import re
import struct

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from plait import nn, tracker
from plait.train import load_pytorch, save_pytorch

WEIGHT, BIAS = np.arange(6, dtype=np.float32).reshape(2, 3), np.array([7, 8], np.float32)


@pytest.fixture
def write(tmp_path):
    def write(tensors):
        save_file(tensors, tmp_path / "model.safetensors")
        return tmp_path / "model.safetensors"

    return write


def write_raw(path, dtype, shape, data):
    header = json.dumps(
        {"weight": {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}}
    )
    path.write_bytes(struct.pack("<Q", len(header)) + header.encode() + data)
    return path


def linear(prefix):
    return {f"{prefix}.weight": WEIGHT, f"{prefix}.bias": BIAS}


def assert_loaded(layer):
    np.testing.assert_array_equal(layer.weight, WEIGHT.T, strict=True)
    np.testing.assert_array_equal(layer.bias, BIAS, strict=True)


def faults_of(path, model, **options):
    """Load, expecting a failure that names the file and changes nothing, and list the faults."""
    before = nn.state(model)
    with pytest.raises(ValueError, match=re.escape(str(path))) as error:
        load_pytorch(path, model, **options)
    np.testing.assert_equal(nn.state(model), before)
    return [line.strip() for line in str(error.value).splitlines() if line.startswith("  ")]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_values_take_the_models_dtype(write, dtype):
    path = write({"weight": WEIGHT.astype(dtype), "bias": BIAS.astype(dtype)})
    assert_loaded(load_pytorch(path, nn.Dense(3, 2)))


def test_bfloat16_is_read_exactly(tmp_path):
    path = write_raw(tmp_path / "model", "BF16", [1, 3], struct.pack("<3H", 0x3F80, 0xC049, 0x7F00))
    weight = load_pytorch(path, nn.Dense(3, 1, bias=False)).weight
    assert weight.ravel().tolist() == [1, -3.140625, 2.0**127]


def test_a_chain_takes_the_keys_of_a_sequential(write):
    model = nn.Chain(nn.relu, nn.Chain(fc=nn.Dense(3, 2)))
    assert load_pytorch(write(linear("1.fc")), model) is model
    assert_loaded(model[1]["fc"])


def test_the_most_specific_name_is_used(write):
    path = write(linear("h.0.fc") | linear("h.1.fc") | linear("h.10.fc") | linear("out"))
    model = {"blocks": [nn.Dense(3, 2)], "one": nn.Dense(3, 2), "rest": {"out": nn.Dense(3, 2)}}
    names = {"h.1.fc": "one", "h.*.fc": "blocks.*", "": "rest"}
    load_pytorch(path, model, names=names, ignore=["h.10"])
    for layer in model["blocks"][0], model["one"], model["rest"]["out"]:
        assert_loaded(layer)


def test_a_kept_layer_may_differ_from_the_file_or_be_missing_from_it(write):
    model = {"body": nn.Dense(3, 2), "head": nn.Dense(2, 5, bias=False), "new": nn.Dense(1, 1)}
    head = model["head"].weight.copy()
    load_pytorch(write(linear("body") | linear("head")), model, keep=["head", "new"])
    assert_loaded(model["body"])
    np.testing.assert_array_equal(model["head"].weight, head)


def test_a_transposed_matrix_is_taken_as_it_is(write):
    path = write({"fc.weight": WEIGHT.T.copy(), "fc.bias": BIAS})
    assert_loaded(load_pytorch(path, {"fc": nn.Dense(3, 2)}, transposed="fc")["fc"])


def test_a_shared_layer_may_stand_under_any_of_its_names(write):
    shared = nn.Dense(3, 2)
    model = {"a": shared, "b": shared}
    assert_loaded(load_pytorch(write(linear("b")), model)["a"])
    (fault,) = faults_of(write(linear("a") | {"b.bias": BIAS + 1}), model)
    assert fault == "a.bias is tied to b.bias, but they are given different values"


def test_a_tracked_model_stays_tracked(write):
    model = tracker.track({"fc": nn.Dense(3, 2)})
    weight = model["fc"].weight
    assert load_pytorch(write(linear("fc")), model)["fc"].weight is weight
    np.testing.assert_array_equal(tracker.data(weight), WEIGHT.T)


def test_every_fault_is_listed_and_nothing_is_loaded(write):
    model = nn.Chain(
        nn.Dense(3, 2), nn.Dense(2, 2, bias=False), nn.LayerNorm(2), nn.Conv((1,), 1, 1, bias=False)
    )
    path = write(linear("0") | linear("1") | {"2.bias": BIAS, "3.weight": BIAS, "step": BIAS})
    assert sorted(faults_of(path, model, ignore=["ste"])) == [
        "extra: 1.bias would go to layers.1.bias, which is not in the model",
        "extra: step is not in the model",
        "misshapen: 1.weight is (2, 3), or (3, 2) in plait's layout, and layers.1.weight is (2, 2)",
        "misshapen: 3.weight is (2,), and layers.3.weight is (1, 1, 1)",
        "missing: layers.2.scale (2,) gets nothing from the file",
        "unused: the pattern 'ste' in ignore matches nothing",
    ]


def test_two_keys_cannot_go_to_one_place(write):
    faults = faults_of(
        write(linear("a") | {"b.bias": BIAS}), {"a": nn.Dense(3, 2)}, names={"b": "a"}
    )
    assert faults == ["twice: a.bias and b.bias both go to a.bias"]


def test_recurrent_biases_are_not_broadcast_together(write):
    ones = np.ones((2, 2), np.float32)
    path = write({"weight_ih": ones, "weight_hh": ones, "bias_ih": BIAS, "bias_hh": BIAS[:1]})
    (fault,) = faults_of(path, nn.RNNCell(2, 2))
    assert fault == "misshapen: bias_ih + bias_hh is (2,) + (1,), and bias is (2,)"


def test_a_weight_norm_along_another_axis_is_refused(write):
    path = write({"weight_g": np.ones((1, 2)), "weight_v": np.ones((2, 2)), "bias": BIAS})
    (fault,) = faults_of(path, nn.WeightNorm(nn.Dense(2, 2)))
    assert fault.startswith("misshapen: weight_g")
    assert load_pytorch(path, nn.WeightNorm(nn.Dense(2, 2), axis=0)).scale.tolist() == [1, 1]


def test_a_layer_that_reads_flattened_images_must_be_declared(write):
    model = nn.Chain(nn.Conv((1,), 1, 2, bias=False), nn.flatten, nn.Dense(6, 1, bias=False))
    path = write({"0.weight": np.ones((2, 1, 1)), "2.weight": np.arange(6.0)[None]})
    (fault,) = faults_of(path, model)
    assert fault.endswith("pass flattened={'2.weight': 2}")
    load_pytorch(path, model, flattened={"2.weight": 2})
    assert model[2].weight.ravel().tolist() == [0, 3, 1, 4, 2, 5]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1], lambda data: b"", lambda data: b"PK" + data]
)
def test_a_damaged_file_is_named(write, damage):
    path = write(linear("0"))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"model\.safetensors is not a whole safetensors file"):
        load_pytorch(path, nn.Chain(nn.Dense(3, 2)))


def test_a_type_that_numpy_lacks_is_named(tmp_path):
    with pytest.raises(ValueError, match="holds weight as F8_E4M3"):
        load_pytorch(write_raw(tmp_path / "model", "F8_E4M3", [1, 1], b"\0"), nn.Dense(1, 1))


def decoder(seed):
    table = nn.Embedding(5, 4, rng=seed)
    return {"table": table, "blocks": [nn.TransformerBlock(4, 2, 6, rng=seed)], "head": table}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"blocks.0.self_attn.in_proj_weight": (12, 4), "head.weight": (5, 4)}),
        (
            {"names": {"h.*.c_attn": "blocks.*.attention.in_proj"}, "transposed": ["h"]},
            {"h.0.c_attn.weight": (4, 12), "blocks.0.norm1.weight": (4,)},
        ),
        (
            {"names": {"h": "blocks", "h.*.q_proj": "blocks.*.attention.query"}},
            {"h.0.q_proj.weight": (4, 4), "h.0.self_attn.key.bias": (4,)},
        ),
    ],
)
def test_saving_undoes_loading_with_the_same_options(tmp_path, options, expected):
    save_pytorch(path := tmp_path / "model.safetensors", decoder(0), **options)
    assert expected.items() <= {key: x.shape for key, x in load_file(path).items()}.items()
    np.testing.assert_equal(
        nn.state(load_pytorch(path, decoder(1), **options)), nn.state(decoder(0))
    )


def test_a_tied_array_may_be_saved_once(tmp_path):
    save_pytorch(path := tmp_path / "model.safetensors", decoder(0), ignore=["head"])
    assert {"table.weight", "head.weight"} & load_file(path).keys() == {"table.weight"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "reads flattened images"),
        ({"flattened": {"2": 3}}, "misshapen"),
        ({"flattened": {"2": 2}, "names": {"fc": "7"}}, "matches nothing"),
    ],
)
def test_what_would_not_load_back_is_not_saved(tmp_path, options, message):
    model = nn.Chain(nn.Conv((3,), 1, 2), nn.flatten, nn.Dense(8, 1))
    with pytest.raises(ValueError, match=message):
        save_pytorch(tmp_path / "model.safetensors", model, **options)
    assert not list(tmp_path.iterdir())
