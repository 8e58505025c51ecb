from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from plait import optimisers, train


@pytest.fixture
def home(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("MPLBACKEND", "agg")
    return tmp_path


@pytest.mark.parametrize("kind", [str, Path])
def test_a_tilde_is_the_home_folder(home, kind):
    train.save(kind("~/saved"), {"w": np.ones(1)})
    assert train.load(kind("~/saved"), {"w": np.zeros(1)})["w"] == 1
    save_file({"w": np.full(1, 2.0)}, home / "torch")
    assert train.load_pytorch(kind("~/torch"), {"w": np.zeros(1)})["w"] == 2
    rule = optimisers.Descent()
    history = train.fit(lambda m, x: m["w"], {"w": 0.0}, [1], rule, checkpoint=kind("~/run"))
    history.plot(kind("~/curves.svg"))
    assert {"saved", "run", "curves.svg"} <= {path.name for path in home.iterdir()}


def test_a_name_that_only_starts_with_a_tilde_is_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train.save("~draft.safetensors", {"w": np.ones(1)})
    assert (tmp_path / "~draft.safetensors").exists()
