"""Code that Python runs behind an attribute or a test is not run, or skipped, by the guards."""

import abc
import functools
import sys
import types
import typing
from os import getpid

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, Declined, build_rrule

from .comparing import CALLS, normal

held = types.SimpleNamespace(value=None)


def square(*_):
    return held.value**2


def square_by_name(*args):
    if args[-1] != "square":
        raise AttributeError(args[-1])
    return square()


class Computed:
    __get__ = square


class Lazy:
    square = functools.cached_property(square)


class Missing:
    __getattr__ = square_by_name


class Slotted:
    __slots__ = ("square",)
    __getattr__ = square_by_name


def lazy_module():
    module = types.ModuleType("settings")
    module.__getattr__ = square_by_name
    return module


@pytest.mark.parametrize("make", [Lazy, Missing, Slotted, lazy_module])
def test_an_attribute_that_was_stored_is_later_computed(runs, make):
    def f(x, owner, is_stored):
        held.value = x
        if is_stored:
            owner.square = x**2
        getpid()
        total = 0.0
        for at in range(len(x)):
            total += owner.square[at] * x[at]
        return total

    x, owner, gradient = normal(4), make(), ad.grad(f)
    for is_stored in [True] * CALLS + [False]:
        np.testing.assert_allclose(gradient(x, owner, is_stored), 3 * x**2)
        if is_stored:
            del owner.square
    assert runs or make is Slotted


CLASSES = {
    "a descriptor": type("Settings", (), {"square": Computed()}),
    "a metaclass": type("Meta", (type,), {"__getattr__": square_by_name})("Settings", (), {}),
}
if sys.version_info < (3, 13):
    CLASSES["a property"] = type("Settings", (), {"square": classmethod(property(square))})
    CLASSES["a property, through an object"] = CLASSES["a property"]()


@pytest.mark.parametrize("name", CLASSES)
def test_an_attribute_that_a_class_computes_is_declined(name):
    held.value, owner = 2.0, CLASSES[name]
    with pytest.raises(Declined, match="`square`"):
        build_rrule(lambda x: x * owner.square, 1.0, native=True)


class Large(metaclass=type("Meta", (type,), {"__instancecheck__": lambda _, x: x > 1})):
    pass


@typing.runtime_checkable
class HasPrior(typing.Protocol):
    def prior(self): ...


@pytest.mark.parametrize("cls", [Large, HasPrior, (str, int | Large)])
def test_a_class_that_looks_at_its_instances_is_declined(cls):
    with pytest.raises(Declined):
        build_rrule(lambda x: x * isinstance(x, cls), 1.0, native=True)


def test_a_class_is_registered_later():
    kind, thing = abc.ABCMeta("Kind", (), {}), type("Thing", (), {})()
    gradient = ad.grad(lambda x: x * (2 + isinstance(thing, kind)), backend=Cached(native=True))
    assert gradient(1.0) == 2
    kind.register(type(thing))
    assert gradient(1.0) == 3


class Counter:
    def __init__(self):
        self.count = 0.0


def test_two_objects_come_to_share_their_attributes(runs):
    def f(x, written, read):
        getpid()
        total = 0.0
        for at in range(len(x)):
            written.count += 1.0
            total += read.count * x[at]
        return total

    x, gradient = normal(4), ad.grad(f)
    for _ in range(CALLS):
        assert not gradient(x, Counter(), Counter()).any()
    assert runs
    written, read = Counter(), Counter()
    read.__dict__ = written.__dict__
    assert gradient(x, written, read).tolist() == [1, 2, 3, 4]
