"""A value may be shown or saved, but a number that is read back has lost its gradient."""

import io
import json
import pprint
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from plait import rules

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
    "savetxt": _through_a_file(np.savetxt, np.loadtxt),
    "save": _through_a_file(np.save, np.load),
    "savez": _through_a_file(np.savez, lambda file: np.load(file)["arr_0"]),
}


@pytest.mark.parametrize("f", ROUND_TRIPS.values(), ids=ROUND_TRIPS)
def test_a_round_trip_is_refused_at_the_users_line(f):
    with pytest.raises(rules.GradientError, match=r"test_read_back\.py:\d+ reads back"):
        gradient(f)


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


def test_an_array_of_labels_is_not_read_back():
    found = gradient(lambda x: x.sum() * np.array([str(v) for v in x]).size)
    np.testing.assert_array_equal(found, np.full(4, 4))


def test_a_value_whose_gradient_was_stopped_may_be_read_back():
    found = gradient(lambda x: x.sum() * float(str(rules.stop_gradient(x[0]))))
    np.testing.assert_array_equal(found, np.full(4, POINT[0]))
