"""The demo, run as a user runs it."""

import gzip
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import odeint
from scipy.optimize import curve_fit

ROOT = Path(__file__).parent.parent


def demo(*words):
    command = [sys.executable, "-m", "tools.demo", *map(str, words)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def accuracy_in(result):
    assert result.returncode == 0, result.stderr
    return float(re.search(r"Test accuracy: (\S+)", result.stdout)[1])


def encoded(array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


@pytest.fixture
def folder(tmp_path):
    """Images whose label is their bright row, under each style of name."""
    rng = np.random.default_rng(0)
    files = {}
    for part, count in (("train", 1300), ("t10k", 100)):
        files[part] = rng.integers(0, 80, (count, 6, 5)), rng.integers(0, 3, count)
        files[part][0][np.arange(count), files[part][1]] = 255
    (tmp_path / "train-images-idx3-ubyte").write_bytes(encoded(files["train"][0]))
    (tmp_path / "train-labels.idx1-ubyte").write_bytes(encoded(files["train"][1]))
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(encoded(files["t10k"][0])))
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(encoded(files["t10k"][1]))
    return tmp_path


def fitted_by_scipy_alone():
    """Each rate of the epidemic, with its standard error."""

    def in_bed(days, contact, recovery):
        def change(y, t):
            infections = contact * y[0] * y[1] / 763
            return -infections, infections - recovery * y[1]

        return odeint(change, [762, 1], [0, *days], rtol=1e-11, atol=1e-11)[1:, 1]

    counts = [3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4]
    rates, covariance = curve_fit(in_bed, np.arange(1, 15), counts, [1.5, 0.5])
    return np.column_stack([rates, np.sqrt(np.diag(covariance))])


def test_it_fits_the_epidemic_and_learns_the_digits():
    result = demo()
    printed = re.findall(r"rate: (\S+) a day, standard error (\S+)", result.stdout)
    np.testing.assert_allclose(np.array(printed, float), fitted_by_scipy_alone(), atol=1.5e-3)
    assert accuracy_in(result) >= 0.97
    assert len(re.findall(r"Epoch \d+: loss", result.stdout)) == 8


def test_both_engines_learn_idx_files_alike(folder):
    results = [demo("--data", folder, "--epochs", 6, "--backend", b) for b in ("tracker", "cached")]
    assert min(map(accuracy_in, results)) > 0.9
    first, second = ([float(x) for x in re.findall(r"loss (\S+)", r.stdout)] for r in results)
    assert len(first) == 6
    np.testing.assert_allclose(first, second, atol=2e-3)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("train-images-idx3-ubyte", None, "is missing"),
        ("train-images-idx3-ubyte", lambda data: data[:-1], "is cut short"),
        ("train-images-idx3-ubyte", lambda data: data[:6], "is cut short"),
        ("t10k-images-idx3-ubyte.gz", lambda data: data[:-20], "is cut short"),
        ("train-labels.idx1-ubyte", lambda _: b"<html>Not found</html>", "not an IDX file"),
        ("train-labels.idx1-ubyte", lambda _: encoded(np.zeros(7)), "has 7 labels"),
        ("t10k-images-idx3-ubyte.gz", lambda _: encoded(np.zeros((100, 8, 8))), "of (8, 8)"),
    ],
)
def test_a_bad_file_is_named(folder, name, spoil, message):
    path = folder / name
    if spoil is None:
        path.unlink()
    else:
        path.write_bytes(spoil(path.read_bytes()))
    result = demo("--data", folder)
    assert result.returncode == 1
    assert name in result.stderr
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_the_root_of_torchvision_is_searched_but_not_guessed_at(folder):
    files = list(folder.iterdir())
    (raw := folder / "MNIST" / "raw").mkdir(parents=True)
    for path in files:
        path.rename(raw / path.name)
    assert accuracy_in(demo("--data", folder, "--epochs", 6)) > 0.9
    shutil.copytree(raw, folder / "FashionMNIST" / "raw")
    assert "several data sets" in demo("--data", folder).stderr


def test_a_tilde_that_the_shell_left_is_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "images").mkdir()
    assert f"{tmp_path / 'images' / 'train-images-idx3-ubyte'} is" in demo("--data=~/images").stderr


def test_an_unknown_backend_lists_the_installed_ones():
    result = demo("--backend", "tape")
    assert result.returncode == 2
    assert "'cached', 'tracker'" in result.stderr
