"""Subclasses of arrays, numbers and containers, whose compiled bases call back into them."""

from collections import OrderedDict
from types import MappingProxyType

import numpy as np
import pytest
import scipy.ndimage

from plait import rules

from .programs import POINT, Table, gradient

program = Table()


class Labelled(np.ndarray):
    def __new__(cls, values, weight):
        array = np.asarray(values).view(cls)
        array.weight = weight
        return array

    def __array_finalize__(self, source):
        self.weight = getattr(source, "weight", 1.0)

    def energy(self):
        return float((self * self).sum() * self.weight)


class FromOne(np.ndarray):
    def __getitem__(self, at):
        return super().__getitem__(at - 1)

    def __setitem__(self, at, value):
        super().__setitem__(at - 1, value)


class Wrapping(np.ndarray):
    def __array_wrap__(self, result, context=None, return_scalar=False):
        return 2 * np.asarray(result)


class Totalled(np.ndarray):
    def __array_finalize__(self, source):
        self.total = float(np.sum(np.asarray(source))) * getattr(source, "scale", 1.0)


class Doubling(float):
    def __mul__(self, other):
        return 2 * super().__mul__(other)


class SquaresOnWrite(OrderedDict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value * value)


class SquaresOnRead(dict):
    def __getitem__(self, key):
        return super().__getitem__(key) ** 2


class Settings(dict):
    __getattr__ = dict.__getitem__
    __setattr__ = dict.__setitem__


@program
def a_dict_whose_items_are_its_attributes(x):
    settings = Settings(rate=x[0])
    settings.scale = x[1] * x[2]
    return settings.rate * settings.scale


@program
def an_array_with_attributes_and_methods(x):
    labelled = Labelled(x * x, x[0])
    labelled[0] = labelled[1] * x[2]
    labelled[1:] += x[3]
    return np.sin(labelled).energy() + Labelled(np.ones(2), x[1]).energy()


@program
def overrides_that_call_super_run_once(x):
    table = np.arange(4.0).view(FromOne)
    table[3] = 7.0
    return x[0] * table[3] + x[1] * table[2] + x[2] * (Doubling(2) * 3.0) + Doubling(2) * x[3]


@program
def an_ordered_dict_that_computes_on_writing(x):
    squares = SquaresOnWrite([("a", x[0])], b=x[1])
    squares.update(c=x[2])
    squares.setdefault("d", x[3])
    squares |= {"e": x[0]}
    return sum(squares.copy().values())


@program
def a_dict_that_computes_on_reading(x):
    squares = SquaresOnRead(a=x[0], b=x[1], c=x[2])
    return OrderedDict(squares)["a"] + eval("b", {}, squares) + MappingProxyType(squares)["c"]


test_value_and_derivatives = program.test()


def _read_through_an_earlier_view(x):
    buffer = np.zeros(4)
    table = buffer.view(FromOne)
    buffer[:] = x
    return table[1]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.view(FromOne),
        lambda x: np.zeros(4).view(FromOne).__setitem__(1, x[0]),
        lambda x: np.sum(x * np.ones(4).view(Wrapping)),
        _read_through_an_earlier_view,
    ],
)
def test_an_array_that_changes_numpys_operations_is_refused(f):
    with pytest.raises(rules.GradientError, match=r"test_subclasses\.py:\d+ .* changes NumPy's"):
        gradient(f)


def test_an_argument_that_changes_numpys_operations_is_refused():
    with pytest.raises(rules.GradientError, match="class FromOne"):
        gradient(lambda x: x[1], POINT.view(FromOne))


@pytest.mark.parametrize(
    "make",
    [
        lambda a: a[1:],
        lambda a: a * 2,
        lambda a: a.T,
        lambda a: next(iter(a)),
        lambda a: a.view(Totalled),
    ],
)
def test_what_a_finaliser_computes_from_an_attribute_is_refused(make):
    def f(x):
        array = np.ones((2, 2)).view(Totalled)
        array.scale = x[0]
        return make(array).total

    with pytest.raises(rules.GradientError, match=r"called Totalled\.__array_finalize__"):
        gradient(f)


def test_what_a_finaliser_computes_from_elements_is_refused_only_if_it_is_needed():
    with pytest.raises(rules.GradientError, match=r"called Totalled\.__array_finalize__"):
        gradient(lambda x: x.view(Totalled).total)
    np.testing.assert_array_equal(gradient(lambda x: x.view(Totalled)[1:][0]), [0, 1, 0, 0])


def test_compiled_code_may_not_reach_an_arrays_active_attribute():
    def f(x):
        labelled = Labelled(np.ones(2), x[0])
        return scipy.ndimage.generic_filter(np.ones(1), lambda t: t[0] * labelled.weight, 1)[0]

    with pytest.raises(rules.NoRuleError):
        gradient(f)
