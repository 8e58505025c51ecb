"""The heat sink example has the right gradient, improves its design, and draws it."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np

from plait import ad

EXAMPLE = Path(__file__).parent.parent / "docs" / "examples" / "heat_sink.py"


def test_the_design_cools_the_plate(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MPLBACKEND", "agg")
    options = ["--size=20", "--steps=12", f"--plot={tmp_path / 'sink.png'}"]
    monkeypatch.setattr(sys, "argv", ["heat_sink.py", *options])
    loss = runpy.run_path(str(EXAMPLE), run_name="__main__")["mean_temperature"]

    first, last = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))
    assert last < first / 4
    assert (tmp_path / "sink.png").read_bytes().startswith(b"\x89PNG")

    design, way = np.random.default_rng(0).uniform(0.1, 0.9, (2, 20, 20))
    slope = (loss(design + 1e-6 * way) - loss(design - 1e-6 * way)) / 2e-6
    np.testing.assert_allclose(np.sum(ad.grad(loss)(design) * way), slope, rtol=1e-6)
