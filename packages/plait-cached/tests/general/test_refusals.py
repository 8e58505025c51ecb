"""Whatever would lose a gradient is an error that names the line and the way out."""

import array
import asyncio
import collections
import cProfile
import functools
import heapq
import json
import operator
import pickle
import queue
import struct
import sys
import threading
import weakref
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.ndimage
import scipy.optimize
import scipy.special

from plait import ad, rules
from plait.cached import Cached
from plait.tracker import Tracker

from .programs import POINT, gradient

HIDDEN = []


class Holder:
    def __init__(self, v):
        self.v = v

    def __mul__(self, k):
        return Holder(self.v * k)


class Number(Holder):
    def __float__(self):
        return float(self.v)


def _behind_a_proxy(x):
    holder = Holder(0.0)
    proxy = weakref.proxy(holder)
    holder.v = x[0]
    return (proxy * 2).v


def _filled_later(x):
    holders = np.array([Holder(0.0), Holder(0.0)])
    holders[0].v = x[0]
    return (holders * 2)[0].v


def _into(dtype):
    def write(x):
        target = np.zeros(2, dtype)
        target[:1] = x[0]

    return write


def _through_nditer(x):
    return sum(np.nditer(x))


def _through_another_dtype(x):
    z = np.zeros(4, complex)
    z.view(float)[:4] = x


def _reshaped_in_place(x):
    x.shape = (2, 2)


def _in_a_thread(x):
    threading.Thread(target=lambda: HIDDEN.append(x * 2)).start()


async def _doubled(x):
    return x * 2


def _in_an_event_loop(x):
    coroutine = _doubled(x)
    try:
        return asyncio.run(coroutine)
    finally:
        coroutine.close()


def _read_hidden(t):
    return t * HIDDEN[0]


def _callback_reading_a_global(x):
    HIDDEN[:] = [x[0]]
    return scipy.ndimage.generic_filter(np.ones(1), _read_hidden, 1)[0]


_HIDDEN_UFUNC = np.frompyfunc(_read_hidden, 1, 1)


def _ufunc_reading_a_global(x):
    HIDDEN[:] = [x[0]]
    return _HIDDEN_UFUNC(2.0)


def _squares_of_hidden():
    while True:
        yield HIDDEN[0] ** 2


_STARTED_OUTSIDE = _squares_of_hidden()


def _old_generator(x):
    HIDDEN[:] = [x[0]]
    return next(_STARTED_OUTSIDE)


@rules.primitive
def _without_a_rule(v):
    return v * v


@rules.primitive
def _scaled_by_hidden(v):
    return v * HIDDEN[0]


rules.scalar_rule(_scaled_by_hidden, lambda v, y: HIDDEN[0])


def _primitive_reading_a_global(argument):
    def f(x):
        HIDDEN[:] = [x[0]]
        return _scaled_by_hidden(argument(x))

    return f


class Lazy:
    def __init__(self, v):
        self.v = v

    @functools.cached_property
    def energy(self):
        return self.v**2

    def __lt__(self, other):
        return self.energy < other.energy

    def __eq__(self, other):
        return self.energy == other.energy

    def __repr__(self):
        self.shown = self.v**3
        return "Lazy"


def _first_computed_by(use, name="energy"):
    def f(x):
        objects = [Lazy(v) for v in x]
        use(objects)
        return getattr(objects[0], name)

    return f


@dataclass
class FromFactory:
    v: float = field(default_factory=lambda: HIDDEN[0] ** 2)


def _made_by_a_factory(x):
    HIDDEN[:] = [x[0]]
    return FromFactory().v


class Configured:
    def __init_subclass__(cls, scale):
        cls.scale = scale**2


def _class_option(x):
    class Local(Configured, scale=x[0]):
        pass


def _into_lent_memory(x):
    np.frombuffer(bytearray(32))[:] = x


def _look_up_hidden(t):
    return t * globals()["HIDDEN"][0]


def _callback_looking_up_a_global(x):
    HIDDEN[:] = [x[0]]
    return scipy.ndimage.generic_filter(np.ones(1), _look_up_hidden, 1)[0]


def _through_memory(expose, use):
    def f(x):
        buffer = np.zeros(4)
        memory = expose(buffer)
        buffer[:] = x
        return use(memory)

    return f


class Squaring(type):
    def __new__(cls, name, bases, members):
        return super().__new__(cls, name, bases, {"v": members["v"] ** 2})


def _given_to_a_metaclass(x):
    class Local(metaclass=Squaring):
        v = x[0]

    return Local.v


REFUSED = {
    "computed by a heap": (_first_computed_by(heapq.heapify), "Compiled code called Lazy.energy"),
    "computed by a search": (_first_computed_by(lambda s: s.index(s[1])), "Compiled code called"),
    "computed by a tuple": (_first_computed_by(lambda s: (s[0],) < (s[1],)), "Compiled code"),
    "stored by a repr": (_first_computed_by(repr, "shown"), "Compiled code called Lazy.__repr__"),
    "made by a default factory": (_made_by_a_factory, "Compiled code called"),
    "a class option": (_class_option, "no derivative rule"),
    "lent memory": (_into_lent_memory, "cannot follow"),
    "a ufunc with no rule": (lambda x: scipy.special.struve(0, x), "struve has no derivative rule"),
    "compiled code behind Python": (
        lambda x: scipy.ndimage.fourier_gaussian(x, 1.0),
        r"^scipy.ndimage.fourier_gaussian has no .* as far as .*fourier_filter",
    ),
    "a part of pandas": (lambda x: pd.Series(x).unique(), "Series.unique .* cannot be followed"),
    "behind a weak proxy": (_behind_a_proxy, "no derivative rule"),
    "inside a container": (lambda x: array.array("d", [x[0]]), "no derivative rule"),
    "inside a closure": (
        lambda x: scipy.ndimage.generic_filter(np.ones(1), lambda r: r[0] - x[0], 1),
        "no derivative rule",
    ),
    "a solver with no rule": (
        lambda x: scipy.optimize.brute(lambda r: (r - x[0]) ** 2, [(0, 1)]),
        r"brute, called at test_refusals.py:\d+, is a solver.*solvers.implicit",
    ),
    "a solver's own steps": (
        lambda x: scipy.integrate.RK45(lambda t, y: x[0] * y, 0, [1.0], 1).step(),
        "is a solver",
    ),
    "inside a global": (_callback_reading_a_global, "no derivative rule"),
    "inside a Python ufunc": (_ufunc_reading_a_global, "no derivative rule"),
    "inside a global found by name": (_callback_looking_up_a_global, "no derivative rule"),
    "read by an old memoryview": (_through_memory(memoryview, operator.itemgetter(0)), "no deriv"),
    "summed by an old memoryview": (_through_memory(memoryview, sum), "no derivative rule"),
    "written by an old memoryview": (
        _through_memory(memoryview, lambda memory: operator.setitem(memory, 0, 1.0)),
        "no derivative rule",
    ),
    "read by an old nditer": (_through_memory(np.nditer, sum), "no derivative rule"),
    "an exact integer": (lambda x: int(x[0] * 2**53) / 2**53, "keeps every digit"),
    "read by ctypes": (_through_memory(np.ctypeslib.as_ctypes, lambda c: c[0]), "no derivative"),
    "computed by a metaclass": (_given_to_a_metaclass, "Squaring.__new__ has no derivative rule"),
    "a key of a merge": (lambda x: operator.ior({}, [x[:2]]), "key of a dict or set"),
    "a primitive with no rule": (lambda x: _without_a_rule(x[0]), "no derivative rule"),
    "captured by a primitive": (_primitive_reading_a_global(lambda x: x[1]), "positional"),
    "captured by a constant call": (_primitive_reading_a_global(lambda x: 1.0), "positional"),
    "bytes": (lambda x: np.frombuffer(x.tobytes()), "no derivative rule"),
    "a struct": (lambda x: struct.pack("d", x[0]), "no derivative rule"),
    "a pickle": (lambda x: pickle.loads(pickle.dumps({"x": x})), "no derivative rule"),
    "JSON": (lambda x: json.dumps([x[0]]), "text or bytes"),
    "hex": (lambda x: float.fromhex(x[0].hex()), "no derivative rule"),
    "a decimal": (lambda x: Decimal(x[0]), "no derivative rule"),
    "a fraction": (lambda x: Fraction(x[0]), "no derivative rule"),
    "a float subclass": (lambda x: type("Metres", (float,), {})(x[0]), "no derivative rule"),
    "a memoryview": (lambda x: memoryview(x), "no derivative rule"),
    "DLPack": (lambda x: np.from_dlpack(x), "no derivative rule"),
    "raw memory": (lambda x: x.ctypes.data, "raw memory"),
    "another dtype": (lambda x: x.view(np.int64), "another type"),
    "nditer": (_through_nditer, "no derivative rule"),
    "a broadcast iterator": (lambda x: list(np.broadcast(x, 1.0)), "no derivative rule"),
    "a dict key": (lambda x: {x[0]: 1}, "key of a dict or set"),
    "a key in a tuple": (lambda x: {(1, v): v for v in x}, "key of a dict or set"),
    "a lookup": (lambda x: {0.7: 1.0}.get(x[0]), "key of a dict or set"),
    "a membership test": (lambda x: x[0] in {0.7: 1.0}, "key of a dict or set"),
    "a set": (lambda x: set(x), "key of a dict or set"),
    "a union": (lambda x: {1.0}.union(x), "key of a dict or set"),
    "a counter": (lambda x: collections.Counter(x), "no derivative rule"),
    "an array of objects": (lambda x: np.array([Holder(x[0])]), "object with a value inside"),
    "objects filled later": (_filled_later, "object with a value inside"),
    "times objects": (lambda x: x * np.ones(4, object), "array of objects"),
    "into records": (_into([("a", float)]), "cannot carry one"),
    "a matrix": (lambda x: np.matrix([[x[0], x[1]]]), "gradient"),
    "complex memory as floats": (_through_another_dtype, "dtype is not that of its base"),
    "a new shape": (_reshaped_in_place, "sets .shape"),
    "a thread": (_in_a_thread, "another thread"),
    "a queue": (lambda x: queue.Queue().put(x), "another thread"),
    "an event loop": (_in_an_event_loop, "another thread"),
    "an old generator": (_old_generator, "started outside"),
    "Tracker inside": (lambda x: ad.grad(np.sum, backend=Tracker())(x), "do not nest"),
    "Tracker around a closure": (lambda x: Tracker().vjp(lambda y: y * x, 1.0), "do not nest"),
}


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize(("f", "message"), REFUSED.values(), ids=REFUSED)
def test_is_refused_at_the_users_line(f, message):
    with pytest.raises(rules.GradientError, match=message) as caught:
        gradient(f)
    assert "test_refusals.py:" in str(caught.value)
    np.testing.assert_array_equal(gradient(lambda x: x @ x), 2 * POINT)


def test_a_mapped_file_cannot_take_a_value_that_needs_a_gradient(tmp_path):
    mapped = np.memmap(tmp_path / "values", float, "w+", shape=4)
    with pytest.raises(rules.GradientError, match="memory lent"):
        gradient(lambda x: np.copyto(mapped, x))


def test_a_value_computed_underived_is_harmless_until_it_is_needed():
    def f(x):
        objects = [Lazy(v) for v in x]
        heapq.heapify(objects)
        return objects[0].v ** 2 * len(repr(objects)) / len(repr(objects))

    np.testing.assert_allclose(gradient(f), [0, 0, 0, 0.8])


@pytest.mark.parametrize("use", [lambda x, y: x * y, lambda x, y: np.dot(y, x)])
def test_cached_inside_tracker_is_refused(use):
    def outer(x):
        return ad.grad(lambda y: np.sum(use(x, y)), backend=Cached())(np.ones(4)).sum()

    with pytest.raises(rules.GradientError, match="do not nest"):
        ad.grad(outer, backend=Tracker())(POINT)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[4],
        lambda x: x + np.ones(3),
        lambda x: float(x[0]) / 0,
        lambda x: x[0] + "text",
        lambda x: Holder(x[0]) + 1,
        lambda x: x.missing,
        lambda x: Holder(x).missing,
        lambda x: Holder(x, x),
        lambda x: np.zeros(4, int).__iadd__(x),
        lambda x: np.zeros(1).__iadd__(x),
        lambda x: np.broadcast_to(x, (2, 4)).__setitem__(0, x),
        lambda x: [a for a, _ in x],
        lambda x: [a for a, _ in [x]],
        lambda x: list(x.sum()),
        lambda x: x(),
        lambda x: float(x),
        lambda x: {}["key"],
        lambda x: x[0] & 1,
    ],
)
def test_raises_what_python_raises(f):
    with pytest.raises(Exception) as plain:
        f(POINT.copy())
    with pytest.raises(plain.type) as derived:
        gradient(f)
    assert not isinstance(derived.value, rules.GradientError)


@pytest.mark.skipif(sys.gettrace() is not None, reason="A debugger has the other hook.")
def test_what_compiled_code_computes_is_noticed_under_a_profiler():
    with cProfile.Profile():
        hook = sys.getprofile()
        with pytest.raises(rules.GradientError, match=r"Compiled code called Lazy\.energy"):
            gradient(_first_computed_by(heapq.heapify))
        assert (sys.getprofile(), sys.gettrace()) == (hook, None)
