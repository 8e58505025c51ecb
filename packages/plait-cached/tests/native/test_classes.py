"""Machine code serves a call only while the classes that it uses are as they were."""

import enum
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, Declined
from plait.cached._native import compile_rule

from .comparing import assert_tiers_agree, assert_trees_close, natively, normal


def doubling_init(self, a, b=2.0):
    self.a, self.b = 2 * a, b


def doubling_setattr(self, name, value):
    object.__setattr__(self, name, 2 * value)


def doubling_new(cls, a, b=2.0):
    return tuple.__new__(cls, (2 * a, b))


def reload(old, new):
    """Do as Jupyter's autoreload does."""
    old.__code__ = new.__code__.replace(co_freevars=old.__code__.co_freevars)


def classes():
    class Base:
        shift = 1.0

        def method(self):
            return self.scale

        @property
        def half(self):
            return self.scale / 2

    class Model(Base):
        def __init__(self):
            self.scale = 3.0

    @dataclass
    class Record:
        a: float
        b: float = 2.0

    class Pair(NamedTuple):
        a: float
        b: float = 2.0

    return {cls.__name__: cls for cls in (Base, Model, Record, Pair)}


CHANGES = {
    "init": lambda c: setattr(c["Record"], "__init__", doubling_init),
    "code of init": lambda c: reload(c["Record"].__init__, doubling_init),
    "default": lambda c: setattr(c["Record"].__init__, "__defaults__", (5.0,)),
    "setattr": lambda c: setattr(c["Record"], "__setattr__", doubling_setattr),
    "field": lambda c: setattr(c["Record"], "b", property(lambda _: 7.0, lambda *_: None)),
    "new": lambda c: setattr(c["Pair"], "__new__", doubling_new),
    "default of a tuple": lambda c: setattr(c["Pair"].__new__, "__defaults__", (5.0,)),
    "field of a tuple": lambda c: setattr(c["Pair"], "b", property(lambda _: 7.0)),
    "item of a tuple": lambda c: setattr(c["Pair"], "__getitem__", lambda *_: 7.0),
    "replace": lambda c: setattr(c["Pair"], "_replace", lambda self, **_: self),
    "method": lambda c: setattr(c["Base"], "method", lambda _: 7.0),
    "override": lambda c: setattr(c["Model"], "method", lambda _: 7.0),
    "static method": lambda c: setattr(c["Base"], "method", staticmethod(lambda by=7.0: by)),
    "property": lambda c: setattr(c["Base"], "half", property(lambda _: 7.0)),
    "attribute": lambda c: setattr(c["Base"], "shift", 7.0),
    "getattribute": lambda c: setattr(
        c["Base"], "__getattribute__", lambda _, name: (lambda: 7.0) if name == "method" else 7.0
    ),
}


@pytest.fixture
def compiled_with_classes():
    made = classes()
    model, record, pair = made["Model"](), made["Record"], made["Pair"]

    def f(x):
        first, second = record(x), pair(x)._replace(a=3 * x)
        total = first.a * first.b + second[0] * second.b + pair(x).a
        return total + x * (model.method() + model.half + model.shift)

    return made, f, compile_rule(f, (1.0,), {}, (0,), False)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_is_followed_or_ends_the_rule(compiled_with_classes, change):
    made, f, rule = compiled_with_classes
    before = f(1.0)
    assert rule.value_and_grad(f, (1.0,), {})[0] == before
    change(made)
    assert f(1.0) != before
    found = rule.value_and_grad(f, (1.0,), {})
    assert found is NotImplemented or found[0] == f(1.0)
    try:
        assert natively(f, 1.0)[0] == f(1.0)
    except Declined:
        assert found is NotImplemented


def test_a_new_value_of_a_class_attribute_needs_no_new_rule(compiled_with_classes):
    made, f, rule = compiled_with_classes
    made["Base"].shift = 4.0
    assert rule.value_and_grad(f, (1.0,), {})[0] == f(1.0)


class Vector(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)


def test_a_named_tuple_with_its_own_operator_is_not_taken_for_a_tuple():
    def added(x):
        return (Vector(*x) + Vector(*x))[0]

    def unpacked(x):
        a, b = Vector(*x)
        return a * b

    with pytest.raises(Declined, match=r"Vector\.__add__"):
        natively(added, normal(2))
    np.testing.assert_array_equal(natively(unpacked, np.array([2.0, 3.0]))[1], [3, 2])


class Wall(enum.Enum):
    OPEN = 0.5
    SHUT = 2.0

    def doubled(self):
        return 2 * self.value


class Place(enum.IntEnum):
    FIRST = 0
    LAST = 2


def test_the_members_of_enums_are_constants():
    def f(x, wall):
        y = x * {Wall.OPEN: 1.0, Wall.SHUT: 3.0}[wall]
        for _ in range(3):
            if wall is Wall.OPEN and wall in (Wall.OPEN, None) and isinstance(wall, Wall):
                y[Place.FIRST] *= y[Place.LAST] * wall.value
            elif wall == Wall.SHUT:
                y[Place.LAST :] += [x[0], x[1], 1.0][Place.FIRST] * wall.doubled()
        return np.sum(y**2)

    compiled = ad.value_and_grad(f, backend=Cached(native=True))
    for wall in (*Wall, Wall.OPEN):
        assert_trees_close(compiled(normal(3), wall), assert_tiers_agree(f, normal(3), wall))


def test_a_cached_property_is_computed_once():
    @dataclass
    class Disc:
        radius: float

        @functools.cached_property
        def area(self):
            return np.pi * self.radius**2

    def f(x):
        disc, total = Disc(x[0]), 0.0
        for value in x:
            total += disc.area * value
            disc.radius += value
        return total * disc.area

    assert_tiers_agree(f, normal(4))


def test_a_name_is_found_in_a_list():
    species = ["S", "I", "R"]
    assert_tiers_agree(lambda x: x[species.index("I")] * x[species.index("R")], normal(3))
