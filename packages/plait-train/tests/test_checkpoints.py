import errno
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

from plait import devices, functors, nn, optimisers, tracker
from plait.optimisers import Adam, setup
from plait.train import CheckpointError, DataLoader, fit, load, save


def make_model(seed, bias=False):
    rng = np.random.default_rng(seed)
    tied = nn.Dense(3, 3, bias=bias, rng=rng)
    return {
        "net": nn.Chain(tied, nn.BatchNorm(3), nn.Dropout(0.5, rng=rng), tied),
        "strided": rng.normal(size=(2, 3)).T,
        "complex": np.array(rng.normal() + 1j * rng.normal()),
        "half": rng.normal(size=2).astype(np.float16),
        "ids": rng.integers(9, size=4).astype(">i4"),
        "number": float(rng.normal()),
        "legacy": np.random.RandomState(seed),
        "philox": np.random.Generator(np.random.Philox(seed)),
    }


def advance(state, model):
    flat = functors.flatten(model)
    noise = float(model["net"][2].rng.random() + model["legacy"].normal())
    noise += float(model["philox"].random())
    optimisers.step(state, model, flat.gradient([noise * x for x in flat.parameters]))


def snapshot(model, state):
    generators = model["net"][2].rng, model["legacy"], model["philox"]
    return pickle.dumps((nn.state(model), state.arrays(), state.record(), generators))


@pytest.fixture
def path(tmp_path):
    model = make_model(0)
    save(tmp_path / "model.safetensors", model, setup(Adam(), model))
    return tmp_path / "model.safetensors"


def test_a_loaded_run_goes_on_as_the_saved_one_does(path):
    rule = optimisers.chain(optimisers.Accumulate(2), optimisers.NAdam(lambda step: 1 / (step + 9)))
    model, other = make_model(0), make_model(1)
    state, other_state = setup(rule, model), setup(rule, other)
    optimisers.adjust(optimisers.freeze(state, "half"), "strided", lr=0.5, betas=(0.1, 0.2))
    for _ in range(3):
        advance(state, model)
    save(path, model, state)
    weight = other["net"][0].weight
    assert load(path, other, other_state) is other
    for _ in range(3):
        advance(state, model)
        advance(other_state, other)
    for name, array in nn.state(model).items():
        assert_array_equal(nn.state(other)[name], array, err_msg=name, strict=True)
    assert other["net"][0].weight is other["net"][3].weight is weight
    assert other["net"][0].bias is None


def test_other_programs_can_read_the_weights_by_path(path):
    arrays = safetensors.numpy.load_file(path)
    assert_array_equal(arrays["strided"], make_model(0)["strided"])
    assert [name for name in arrays if name.startswith("net.layers.0")] == ["net.layers.0.weight"]
    assert not any(name.startswith("net.layers.3") for name in arrays)


@pytest.mark.parametrize("convert", [devices.f64, tracker.track])
def test_a_model_keeps_its_own_kind_of_array(path, convert):
    model = convert(make_model(1))
    before = model["net"][0].weight
    assert load(path, model)["net"][0].weight is before
    assert_array_equal(devices.unwrap(before), make_model(0)["net"][0].weight)


def rewritten(**changes):
    def spoil(path):
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() | changes
        path.write_bytes(safetensors.numpy.save(safetensors.numpy.load_file(path), metadata))

    return spoil


def saved_with(model, rule=None):
    return lambda path: save(path, model, rule and setup(rule, model))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:50]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: path.write_bytes(pickle.dumps(make_model)), "not a safetensors file"),
        (lambda path: safetensors.numpy.save_file({"w": np.ones(1)}, path), "not a plait"),
        (rewritten(format_version="2"), "version 2, which is newer"),
        (rewritten(record="{"), "damaged record"),
        (rewritten(record='{"complex": []}'), "damaged record"),
        (saved_with(nn.Dense(2, 2), Adam()), "strided is missing"),
        (saved_with(make_model(0, bias=True), Adam()), "net.layers.0.bias is given, but is absent"),
        (saved_with(make_model(0) | {"ids": np.arange(5)}, Adam()), r"ids has shape \(4,\)"),
        (saved_with(make_model(0) | {"philox": np.random.default_rng()}, Adam()), "philox"),
        (saved_with(make_model(0), optimisers.Lion()), r"saved optimiser is \['Lion'\]"),
        (saved_with(make_model(0)), "no optimiser's state"),
    ],
)
def test_a_bad_file_is_named_with_its_fault_and_nothing_is_loaded(path, spoil, message):
    spoil(path)
    model = make_model(1)
    state = setup(Adam(), model)
    advance(state, model)
    before = snapshot(model, state)
    with pytest.raises(CheckpointError, match=rf"(?s)model\.safetensors.*{message}"):
        load(path, model, state)
    assert snapshot(model, state) == before


def test_a_flipped_bit_anywhere_is_refused_or_harmless(path):
    def build(value):
        model = {"weight": np.full((1, 2), value, np.float32), "rate": value, "none": np.zeros(0)}
        return model, setup(optimisers.Momentum(), model)

    def contents(model, state):
        arrays = nn.state(model) | state.arrays()
        return {name: array.tolist() for name, array in arrays.items()}, state.record()

    saved = build(1.0)
    optimisers.step(saved[1], saved[0], build(3.0)[0])
    save(path, *saved)
    data = path.read_bytes()
    for at, byte in enumerate(data):
        path.write_bytes(data[:at] + bytes([byte ^ 1]) + data[at + 1 :])
        target = build(2.0)
        try:
            load(path, *target)
        except CheckpointError:
            assert contents(*target) == contents(*build(2.0)), at
        else:
            assert contents(*target) == contents(*saved), at


@pytest.mark.parametrize(("before", "after"), [(0.1, 0), (0, 0.1)])
def test_weights_load_whether_or_not_the_model_has_dropout(path, before, after):
    trained = nn.TransformerBlock(2, 1, 2, dropout=before)
    save(path, trained)
    loaded = load(path, nn.TransformerBlock(2, 1, 2, dropout=after))
    assert_array_equal(loaded.expand.weight, trained.expand.weight)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nothing"):
        load(tmp_path / "nothing", make_model(0))


def test_a_save_that_runs_out_of_room_keeps_the_earlier_file(path):
    resource = pytest.importorskip("resource")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1]))
    try:
        with pytest.raises(OSError, match=r"model\.safetensors was not saved.*File too large"):
            save(path, {"weight": np.zeros(2**21)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_disk_found_full_only_on_flushing_keeps_the_earlier_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"model\.safetensors was not saved.*No space left") as info:
        save(path, make_model(1))
    assert info.value.errno == errno.ENOSPC
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_an_array_that_the_format_cannot_hold_is_named(path):
    with pytest.raises(TypeError, match="cannot hold words"):
        save(path, {"words": np.array(["a"])})


def test_fit_does_not_overwrite_a_file_that_holds_no_run(path):
    before = path.read_bytes()
    with pytest.raises(CheckpointError, match="no run for fit to resume"):
        fit(lambda model, x: model["number"], make_model(0), [1], Adam(), checkpoint=path)
    assert path.read_bytes() == before


def version_1_run(path, epochs):
    """The run that wrote data/version-1.safetensors, in two epochs. Never write that file again."""
    weight = np.array([1.0, -2.0], np.float32)
    model = {"weight": weight, "tied": weight, "bias": None, "phase": np.array([1j]), "rate": 0.5}
    model["rng"] = np.random.Generator(np.random.PCG64(1))

    def loss(model, x):
        scale = x.sum() + model["rng"].bit_generator.random_raw() % 3
        return scale * (model["weight"] @ model["tied"] + abs(model["phase"][0]) + model["rate"])

    state = optimisers.adjust(setup(Adam(0.1), model), "rate", lr=0.01)
    data = DataLoader(np.arange(4.0), 2)
    return model, fit(loss, model, data, state, epochs=epochs, checkpoint=path, progress=False)


def test_a_version_1_checkpoint_still_opens_and_resumes(tmp_path):
    old = tmp_path / "old"
    old.write_bytes((Path(__file__).parent / "data" / "version-1.safetensors").read_bytes())
    model, history = version_1_run(old, epochs=2)
    assert_allclose(model["weight"], [0.62126166, -1.6217188], rtol=1e-6)
    assert history.epochs == 2

    resumed, unbroken = version_1_run(old, epochs=3), version_1_run(tmp_path / "new", epochs=3)
    assert_allclose(*(optimisers.destructure(run[0])[0] for run in (resumed, unbroken)), rtol=1e-5)
    assert_allclose(resumed[1].step_loss, unbroken[1].step_loss, rtol=1e-5)


def test_a_read_only_constant_does_not_prevent_loading(path):
    mask = np.broadcast_to(True, (2, 2))
    save(path, {"weight": np.ones(2), "mask": mask})
    assert_array_equal(load(path, {"weight": np.zeros(2), "mask": mask})["weight"], 1)
    with pytest.raises(CheckpointError, match="mask is read-only"):
        load(path, {"weight": np.zeros(2), "mask": np.broadcast_to(False, (2, 2))})


@pytest.mark.parametrize("start", [(), (0.0, 0.0), (None, 0)])
def test_a_memory_that_grows_its_arrays_as_it_goes_is_restored(tmp_path, start):
    class Summing(optimisers.Rule):
        def init(self, x):
            return start

        def apply(self, memory, x, dx, t):
            total, size = memory if t > 1 else (0, 0)
            return (total + dx, size + np.sum(dx)), total + size + dx

    model, other = {"w": np.zeros(2)}, {"w": np.zeros(2)}
    state, other_state = optimisers.setup(Summing(), model), optimisers.setup(Summing(), other)
    optimisers.step(state, model, {"w": np.array([1.0, 2.0])})
    save(tmp_path / "run", model, state)
    load(tmp_path / "run", other, other_state)
    optimisers.step(other_state, other, {"w": np.zeros(2)})
    assert other["w"].tolist() == [-5, -7]
