"""A value may be shown or saved, but a number that is read back has lost its gradient."""

import contextlib
import copy
import csv
import gzip
import io
import json
import logging
import pprint
import re
import shutil
import tempfile
import textwrap
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from plait import ad, rules

from .programs import POINT, gradient


def _through_a_file(save, load):
    def f(x):
        file = io.BytesIO()
        save(file, x)
        file.seek(0)
        return load(file)

    return f


def _printed(x):
    print(x[0], file=(file := io.StringIO()))
    return float(file.getvalue())


def _redirected(x):
    with contextlib.redirect_stdout(io.StringIO()) as file:
        print(x[0])
    return float(file.getvalue())


def _logged(x):
    logger = logging.Logger("fit")
    logger.addHandler(logging.StreamHandler(file := io.StringIO()))
    logger.info("loss %r", float(x[0]))
    return float(file.getvalue().split()[1])


def _as_csv(x):
    csv.writer(file := io.StringIO()).writerow(["loss", str(x[0])])
    file.seek(0)
    return float(next(csv.reader(file))[1])


def _in_a_temporary_file(x):
    with tempfile.NamedTemporaryFile("w+") as file:
        file.write(f"{x[0]}\n")
        file.seek(0)
        return sum(float(line) for line in file)


def _made_by_an_inner_call(x):
    texts = []

    def inner(y):
        texts.append(str(x[0] * y))
        return y

    ad.grad(inner)(1.0)
    return float(texts[0])


ROUND_TRIPS = {
    "str": lambda x: float(str(x[0])),
    "repr": lambda x: float(repr(float(x[0]))),
    "an f-string": lambda x: float(f"{x[0]:.17g}"),
    "a whole number": lambda x: float(f"{10 * x[0]:g}"),
    "percent formatting": lambda x: float("%r" % float(x[0])),  # noqa: UP031
    "bytes": lambda x: float(b"%r" % float(x[0])),
    "str.format": lambda x: float("{}".format(x[0])),  # noqa: UP032
    "str.format_map": lambda x: float("{a}".format_map({"a": x[0]})),
    "pprint": lambda x: float(pprint.pformat(float(x[0]))),
    "NumPy's formatter": lambda x: float(np.format_float_positional(x[0])),
    "a NumPy scalar": lambda x: np.float64(str(x[0])),
    "a decimal": lambda x: Decimal(str(x[0])),
    "a fraction": lambda x: Fraction(str(x[0])),
    "eval": lambda x: eval(str(x[0])),
    "a long number among others": lambda x: eval(f"2.5 * {x[0] / 3}"),
    "JSON": lambda x: json.loads(str(x.tolist())),
    "the text of an array": lambda x: np.fromstring(np.array2string(x)[1:-1], sep=" "),
    "lists of texts": lambda x: np.array([[str(v) for v in x]], float),
    "an array of texts": lambda x: x.astype(str).astype(float),
    "genfromtxt": lambda x: np.genfromtxt([",".join(map(str, x))], delimiter=","),
    "a print to a file": _printed,
    "a part of a text": lambda x: float("{},{}".format(3.5, x[0]).split(",")[1]),  # noqa: UP032
    "single precision": lambda x: float(str(np.float32(x[0]))),
    "a rounded value": lambda x: float(f"{x[0] / 3:.4f}"),
    "a field among others": lambda x: float(f"loss = {float(x[0])!r:>30};"[7:-1]),
    "a text in a field": lambda x: float(f"{x[0]!s:>9}"),
    "a text in a template": lambda x: float("%s" % str(x[0])),  # noqa: UP031
    "a sum of texts": lambda x: float(" " + str(x[0]) + "0"),
    "one digit among others": lambda x: float(f"a {10 * x[0]:g} b".split()[1]),
    "characters": lambda x: float("".join(c for c in f"{1e4 * x[0]:,}" if c != ",")),
    "encoded": lambda x: float(str(x[0]).encode().strip().decode()),
    "a pattern": lambda x: float(re.findall(r"[\d.]+", f"a={x[0]}")[0]),
    "a match": lambda x: float(re.search(r"=(.*)", f"a={x[0]}")[1]),
    "matches": lambda x: float(next(re.compile("=(.*)").finditer(f"a={x[0]}")).group(1)),
    "a library": lambda x: float(textwrap.dedent(f"  {x[0]}")),
    "text in JSON": lambda x: float(json.loads(json.dumps({"a": str(x[0])}))["a"]),
    "an item of an array of texts": lambda x: float(x.astype(str)[1:][0]),
    "a loop over an array of texts": lambda x: sum(map(float, np.array([*map(str, x)]))),
    "a file made from text": lambda x: np.loadtxt(io.StringIO(f"{x[0]} 1")),
    "a redirected print": _redirected,
    "a log": _logged,
    "CSV": _as_csv,
    "a temporary file": _in_a_temporary_file,
    "an inner call": _made_by_an_inner_call,
    "savetxt": _through_a_file(np.savetxt, np.loadtxt),
    "save": _through_a_file(np.save, np.load),
    "savez": _through_a_file(np.savez, lambda file: np.load(file)["arr_0"]),
}


@pytest.mark.parametrize("f", ROUND_TRIPS.values(), ids=ROUND_TRIPS)
def test_a_round_trip_is_refused_at_the_users_line(f):
    with pytest.raises(rules.GradientError, match=r"test_read_back\.py:\d+ reads back"):
        gradient(f)


def _write_lines(path, x):
    with path.open("w") as file:
        for value in x:
            file.write(f"{value:.3f}\n")


def _read_lines(path):
    with open(path) as file:
        return np.array([float(line) for line in file])


def _write_compressed(path, x):
    with gzip.open(path, "wt") as file:
        print(*x, file=file)


ON_DISK = {
    "savetxt": (np.savetxt, np.loadtxt),
    "keywords": (lambda p, x: np.savetxt(X=x, fname=p), lambda p: np.loadtxt(fname=str(p))),
    "an added suffix": (np.save, lambda p: np.load(f"{p}.npy")),
    "an archive": (np.savez, lambda p: _first_array(f"{p}.npz")),
    "lines": (_write_lines, _read_lines),
    "a Path": (
        lambda p, x: p.write_text(str(x.tolist())),
        lambda p: np.array(json.loads(p.read_text())),
    ),
    "compressed": (_write_compressed, lambda p: np.loadtxt(p.rename(f"{p}.gz"))),
    "a copy": (np.savetxt, lambda p: np.loadtxt(shutil.copy(p, f"{p}.old"))),
}
DATA = np.array([0.7, -1.3, 2.1, 0.4])  # The very numbers that are differentiated.


def _first_array(path):
    with np.load(path) as archive:
        return archive["arr_0"]


@pytest.mark.parametrize(("save", "load"), ON_DISK.values(), ids=ON_DISK)
class TestOnDisk:
    def test_a_file_that_a_value_went_into_is_refused(self, save, load, tmp_path):
        def f(x):
            save(tmp_path / "x", x)
            return x @ load(tmp_path / "x")

        with pytest.raises(rules.GradientError, match=r"test_read_back\.py:\d+ reads back"):
            gradient(f)

    def test_another_file_with_the_same_numbers_may_be_read(self, save, load, tmp_path):
        save(tmp_path / "prior", DATA)

        def f(x):
            save(tmp_path / "x", x)
            return x @ load(tmp_path / "prior")

        np.testing.assert_array_equal(gradient(f), DATA)

    def test_a_file_that_was_written_afresh_may_be_read(self, save, load, tmp_path):
        def f(x):
            save(tmp_path / "x", x)
            save(tmp_path / "x", DATA)
            return x @ load(tmp_path / "x")

        np.testing.assert_array_equal(gradient(f), DATA)

    def test_a_file_may_be_named_after_a_value(self, save, load, tmp_path):
        def f(x):
            path = Path(f"{tmp_path}/table {x[0]:.1f}")
            save(path, DATA)
            return x @ load(path)

        np.testing.assert_array_equal(gradient(f), DATA)


def test_other_numbers_may_be_read_after_a_value_is_written():
    def f(x):
        np.save(io.BytesIO(), x)
        print(x[0] * np.inf, file=io.StringIO())
        data = np.loadtxt(["0.7 5 6 7"])  # One of them is in x too.
        return min(data @ x, float("inf")) * float("2.0")

    np.testing.assert_array_equal(gradient(f), [1.4, 10, 12, 14])


def _print_a_cycle(x):
    node = {"value": x[1]}
    node["parent"] = node
    print(node)


LOGS = {
    "the same spelling": lambda x: f"{x[0]:.1f}",
    "the same text, stripped": lambda x: str(x[0]).strip(),
    "the setting as a separator": lambda x: str(x[0]).partition("0.7"),
    "the setting in a copied record": lambda x: copy.deepcopy({"log": str(x[0]), "limit": "0.7"}),
    "a cycle": _print_a_cycle,
    "a printed array": lambda x: print(x),
    "a printed number": lambda x: print(x[0]),
    "another spelling": lambda x: print(f"{x[0]:.3f} {x[0]:.9f}"),
    "a rounded value": lambda x: print(f"{x[0] + 0.01:.1f}"),
    "the template": lambda x: print("limit 0.7, loss %f" % x.sum()),  # noqa: UP031
    "a constant beside it": lambda x: print({"limit": 0.7, "loss": x.sum()}),
}


@pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)
def test_a_setting_may_equal_a_number_in_the_log(log):
    def f(x):
        log(x)
        return x.sum() * float("0.7")

    np.testing.assert_array_equal(gradient(f), np.full(4, POINT[0]))


def test_a_digit_may_equal_one_in_the_log():
    def f(x):
        print(*f"{10 * x[0]:g}", f"{10 * x[0]:g}".split())
        return x.sum() * float("7")

    np.testing.assert_array_equal(gradient(f), np.full(4, 7))


def test_an_f_string_has_the_text_that_python_gives_it():
    def text(x):
        return f"{x[0]:{3 + 4}.{2}f}|{'é'!a:>8}|{x[1]=}|{x!s}|{{}}|{[x[2]]!r}|{f'{x[3]}'}"

    texts = []
    gradient(lambda x: texts.append(text(x)) or x.sum())
    assert texts == [text(POINT)]


def test_an_array_of_labels_is_not_read_back():
    found = gradient(lambda x: x.sum() * np.array([str(v) for v in x]).size)
    np.testing.assert_array_equal(found, np.full(4, 4))


def test_a_value_whose_gradient_was_stopped_may_be_read_back():
    found = gradient(lambda x: x.sum() * float(str(rules.stop_gradient(x[0]))))
    np.testing.assert_array_equal(found, np.full(4, POINT[0]))
