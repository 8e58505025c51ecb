"""Machine code that was compiled for one call refuses another, or gives the right answer to it."""

import collections
import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from plait import ad, rules
from plait.cached._native import compile_rule

from .comparing import GENERAL, assert_trees_close

DTYPES = ["f8", "f4", "f2", "c16", "c8", "i8", "i1", "u8", "?", ">f8", ">c16", "O"]
SHAPES = [(), (0,), (1,), (2,), (3,), (3, 1), (2, 3)]
PLACES = ["argument", "keyword", "default", "global", "closure", "attribute", "class", "item"]
Pair = collections.namedtuple("Pair", "a b")
Swapped = collections.namedtuple("Swapped", "b a")
constant = None


def ramp(dtype="f8", shape=(3,)):
    return (np.arange(np.prod(shape)).reshape(shape) + np.float64(2)).astype(dtype)


def values():
    arrays = [np.asarray(ramp(*kind)) for kind in itertools.product(DTYPES, SHAPES)]
    unaligned = np.zeros(25, np.uint8)[1:].view(float)
    unaligned[:] = ramp()
    return [
        *arrays,
        *[x[()] for x in arrays if not x.ndim],
        *[x[::-1] for x in arrays if x.ndim],
        *[np.broadcast_to(x, 3) for x in arrays if not x.ndim],
        *[unaligned, np.ma.array(ramp(), mask=[0, 1, 0]), ramp() * 1j, ramp(shape=(3, 2)).T],
        *[2.5, -3, 2**70, True, 1j, None, "text", [], [2.5], [1.0, 2, 3], (1.0, 2.0, 3.0)],
    ]


def serves(rule, make_call, case):
    """Tell whether machine code finishes a call, and if it does, check all that it has done."""
    f, args, kwargs = make_call(case)
    found = rule.value_and_grad(f, args, kwargs)
    if type(found) is not tuple:
        return False
    f, again, kwargs = make_call(case)
    expected = ad.value_and_grad(f, backend=GENERAL)(*again, **kwargs)
    assert_trees_close((found[0], found[1][0]), expected, 1e-6)
    for ours, theirs in zip(args, again, strict=True):
        if type(ours) is np.ndarray:
            np.testing.assert_array_equal(ours, theirs)
    return True


def call_with(held):
    global constant
    constant, enclosed = held["global"], held["closure"]
    Holder.shared = held["class"]

    def f(x, given, holder, table, default=held["default"], *, named):
        read = given, named, default, constant, enclosed, holder.own, holder.shared, table["key"][0]
        return sum([np.sum(np.abs(x * value) ** 2) for value in read])

    args = ramp("f4"), held["argument"], Holder(held["attribute"]), {"key": [held["item"], "pad"]}
    return f, args, {"named": held["keyword"]}


class Holder:
    shared = None

    def __init__(self, own):
        self.own = own


@pytest.mark.parametrize("turn", [0, 3, 6])
def test_any_value_in_any_place(turn):
    firsts = [ramp(), ramp("c16"), np.array(2.0), np.float32(2), 2, 1j, ramp("?"), [1.0, 2.0, 3.0]]
    held = dict(zip(PLACES, firsts[turn:] + firsts[:turn], strict=True))
    rule, others = compile_rule(*call_with(held), (0,), False), values()
    assert serves(rule, call_with, held)
    for place, other in itertools.product(PLACES, others):
        serves(rule, call_with, held | {place: other})


def by_keywords(x, **scales):
    for scale in scales.values():
        x = np.sin(x) * scale
    return x.sum()


def by_keys(x, table):
    return sum([np.sum(np.copysign(x[at], sign)) for at, sign in table])


def writing(x, a, b):
    a[0] = 7.0
    a[1] += 1
    return np.sum(x * a * b)


def by_settings(x, axis, mode, f):
    y = f(x).sum(axis=axis)
    return y[0] if mode == "first" else y[-1]


state = SimpleNamespace(pack=None)


@rules.primitive
def multiples(x):
    return state.pack(a=2 * x, b=5 * x)


@rules.rrule(multiples)
def _(x):
    def pullback(d):
        a, b = (d["a"], d["b"]) if isinstance(d, dict) else (d.a, d.b)
        return (2 * a + 5 * b,)

    return multiples(x), pullback


def by_item(x):
    found = multiples(x)
    return np.sum(found["a"] ** 2 + found["b"])


def by_field(x):
    found = multiples(x)
    return np.sum(found.a**2 + found.b)


def packing(pack):
    state.pack = pack
    return ()


def overlapping():
    return np.lib.stride_tricks.as_strided(ramp(), strides=(0,))


# A function, and what follows its first argument: in the first call, and then in others.
CHANGES = {
    "the order of keywords": (
        by_keywords,
        lambda: {"a": 2.0, "b": 3.0},
        lambda: {"b": 3.0, "a": 2.0},
    ),
    "keys that are equal": (
        by_keys,
        lambda: [{(1, 0.0): None}],
        lambda: [{(True, 0.0): None}],
        lambda: [{(1.0, 0.0): None}],
        lambda: [{(1, -0.0): None}],
    ),
    "shared memory": (
        writing,
        lambda: [ramp(), ramp()],
        lambda: [a := ramp(), a],
        lambda: [a := ramp(), a[::-1]],
        lambda: [(a := ramp(shape=(6,)))[::2], a[1::2]],
        lambda: [overlapping(), ramp()],
        lambda: [np.broadcast_to(ramp(), 3), ramp()],
    ),
    "settings": (
        by_settings,
        lambda: [0, "first", np.sin],
        lambda: [1, "first", np.sin],
        lambda: [0, "last", np.sin],
        lambda: [0, "first", np.cos],
    ),
    "a callback's dict": (
        by_item,
        lambda: packing(dict),
        lambda: packing(lambda a, b: {"b": b, "a": a}),
        lambda: packing(lambda a, b: {"a": a.astype("f4"), "b": b}),
    ),
    "a callback's named tuple": (by_field, lambda: packing(Pair), lambda: packing(Swapped)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_that_types_do_not_show(name):
    f, first, *others = CHANGES[name]

    def call(make):
        x, rest = ramp(shape=(2, 3)), make()
        return (f, (x,), rest) if type(rest) is dict else (f, (x, *rest), {})

    rule = compile_rule(*call(first), (0,), False)
    assert serves(rule, call, first)
    for other in others:
        serves(rule, call, other)
    assert serves(rule, call, first)
