"""Python code that the interpreter calls for itself: properties, operators and the like."""

import abc
import asyncio
import contextlib
import copy
import dataclasses
import functools
import types
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from .programs import Table

program = Table()


class Vector:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def __add__(self, other):
        if not isinstance(other, Vector):
            return NotImplemented
        return Vector(self.a + other.a, self.b + other.b)

    def __radd__(self, other):
        return Vector(self.a + other, self.b + other)

    def __mul__(self, k):
        return Vector(self.a * k, self.b * k)

    __rmul__ = __mul__

    def __isub__(self, other):
        self.a -= other.a
        return self

    def __neg__(self):
        return self * -1

    def __matmul__(self, other):
        return self.a * other.a + self.b * other.b

    def __abs__(self):
        return (self @ self) ** 0.5

    def __float__(self):
        return float(abs(self))

    def __call__(self, t):
        return self.a + t * self.b


class Heavy(Vector):
    def __radd__(self, other):
        return Vector(self.a * other.a, self.b)


@program
def operator_methods(x):
    v, w = Vector(x[0], x[1]), Vector(x[2], x[3])
    u = x[0] * v + w * x[1] + -v + 2.0 * w + Heavy(x[1], x[2])
    u -= w
    u += v
    return u @ sum([v, w]) + abs(u) + float(w) + u(x[3]) + np.sin(float(v))


class Deferring:
    __array_ufunc__ = None

    def __init__(self, k):
        self.k = k

    def __rmatmul__(self, array):
        return array * self.k


class Duck(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values):
        self.values = values

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        plain = [v.values if isinstance(v, Duck) else v for v in inputs]
        return Duck(getattr(ufunc, method)(*plain, **kwargs))

    def __array_function__(self, f, types, args, kwargs):
        return f(args[0].values, *args[1:], **kwargs)


class Convertible:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values**2


@program
def objects_that_pass_for_arrays(x):
    first = np.sum(x * np.sin(Duck(x)) + Duck(x) * 2)
    second = np.sum(np.ones(4) @ Deferring(x[0])) + np.sum(x @ Deferring(x[1]))
    return first + second + np.sum(np.asarray(Convertible(x)) * Convertible(x))


class Squaring:
    def __set_name__(self, owner, name):
        self.name = f"_{name}"

    def __get__(self, obj, owner=None):
        return self if obj is None else getattr(obj, self.name) ** 2

    def __set__(self, obj, value):
        setattr(obj, self.name, value * 3)


class Base(abc.ABC):
    level = Squaring()

    def __init__(self, v):
        self.__hidden = v * v
        self.level = v

    @property
    def size(self):
        return self.__hidden * 2

    @size.setter
    def size(self, value):
        self.__hidden = value / 5

    @functools.cached_property
    def costly(self):
        return self.level * self.size

    @abc.abstractmethod
    def energy(self):
        return self.size**2

    @classmethod
    def made_from(cls, v):
        return cls(v + 1)

    @staticmethod
    def tripled(v):
        return 3 * v * v


class Child(Base):
    def __init__(self, v):
        super().__init__(2 * v)

    @property
    def bigger(self):
        return super().size * super(Child, self).level  # noqa: UP008

    def energy(self):
        return super().energy() + Base.size.fget(self) + Base.size.__get__(self)


@program
def properties_descriptors_and_inheritance(x):
    child = Child.made_from(x[0])
    child.size = x[1]
    child.size *= x[2]
    setattr(child, "level", x[3])  # noqa: B010
    total = child.energy() + child.bigger + child.costly + child.costly + child.tripled(x[1])
    return total + getattr(child, "size", 0.0) + getattr(child, "absent", x[0])


class Dynamic:
    def __init__(self):
        object.__setattr__(self, "store", {})

    def __getattr__(self, name):
        return self.store[name] ** 2

    def __setattr__(self, name, value):
        self.store[name] = value * 2


class Watching:
    __slots__ = ("v",)

    def __getattribute__(self, name):
        found = super().__getattribute__(name)
        return found**3 if name == "v" else found


@program
def attribute_hooks(x):
    dynamic, watching = Dynamic(), Watching()
    dynamic.a, watching.v = x[:2]
    dynamic.a += x[2]
    return dynamic.a * watching.v


@dataclass(frozen=True, slots=True)
class Frozen:
    a: float
    gain: InitVar[float] = 2.0
    b: float = field(init=False)
    history: list = field(default_factory=list)

    def __post_init__(self, gain):
        object.__setattr__(self, "b", self.a * gain)


@dataclass
class WithDescriptor:
    a: float
    level: float = Squaring()


class Pair(NamedTuple):
    a: float
    b: float

    @property
    def product(self):
        return self.a * self.b


@program
def dataclasses_and_named_tuples(x):
    frozen = dataclasses.replace(Frozen(x[0], x[1]), a=x[2] ** 2, gain=x[3])
    described = WithDescriptor(x[0], level=x[1])
    pair = Pair._make(x[2:])
    space = types.SimpleNamespace(v=x[0] * x[3])
    as_dict = dataclasses.asdict(frozen)
    return frozen.b + described.level + pair.product + space.v + as_dict["b"] * pair._asdict()["a"]


class Squares(Sequence):
    def __init__(self, values):
        self.values = values

    def __getitem__(self, at):
        return self.values[at] ** 2

    def __setitem__(self, at, value):
        self.values[at] = value / 2

    def __len__(self):
        return len(self.values)


class OnlyItems:
    def __init__(self, values):
        self.values = values

    def __getitem__(self, at):
        return self.values[at] * 3


class Countdown:
    def __init__(self, v):
        self.v, self.left = v, 3

    def __iter__(self):
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        self.left -= 1
        self.v = self.v * self.v
        return self.v


class Doubling(Mapping):
    def __init__(self, **values):
        self.values_ = values

    def __getitem__(self, name):
        return self.values_[name] * 2

    def __iter__(self):
        return iter(self.values_)

    def __len__(self):
        return len(self.values_)


@program
def container_protocols(x):
    squares = Squares(list(x))
    squares[0] += x[1]
    a, b, c = Countdown(x[0])
    doubling = Doubling(a=x[2], b=x[3])
    total = sum(squares) + next(reversed(squares)) + max(OnlyItems(x)) + a * b * c
    total += (
        next(Countdown(x[1])) + Vector(**doubling)(1.0) + dict(doubling)["a"] * {**doubling}["b"]
    )
    return total + np.sum(squares) + sum(doubling.values()) + (x[0] * squares)[1]


class Scaling(dict):
    def __missing__(self, name):
        return self["base"] ** 2

    def __setitem__(self, name, value):
        super().__setitem__(name, value * 2)


class Stack(list):
    def __init__(self, values):
        super().__init__(v * v for v in values)

    def append(self, value):
        super().append(value**3)


class Polar(tuple):
    def __new__(cls, r, angle):
        return super().__new__(cls, (r * np.cos(angle), r * np.sin(angle)))


@program
def subclasses_of_built_in_containers(x):
    table, stack = Scaling(base=x[0]), Stack(x)
    table["a"] = x[1]
    stack.append(x[2])
    stack[0] = x[3]
    return table["other"] * table["a"] + sum(stack) + Polar(x[2], x[3])[1]


class Lazy:
    """Whatever first asks for the energy computes it."""

    def __init__(self, v):
        self.v, self._energy = v, None

    def energy(self):
        if self._energy is None:
            self._energy = self.v**2
        return self._energy

    def __lt__(self, other):
        return self.energy() < other.energy()

    def __bool__(self):
        return bool(self.energy() > 0)

    def __len__(self):
        return int(self.energy())

    def __repr__(self):
        return f"Lazy({self.energy()})"

    def __contains__(self, v):
        return v < self.energy()


class Diverged(Exception):
    latest = 0.0

    def __init__(self):
        self.penalty = Diverged.latest**2


@program
def an_exception_raised_by_its_class(x):
    Diverged.latest = x[0]
    try:
        raise Diverged
    except Diverged as error:
        return error.penalty + x[1]


class SquaredOnConversion:
    def __init__(self, v):
        self.v = v

    def __array__(self, dtype=None, copy=None):
        return self.v * self.v


@program
def an_object_that_passes_for_an_array_in_a_keyword(x):
    return np.average(x, weights=SquaredOnConversion(x))


@program
def values_first_computed_by_a_comparison_or_a_print(x):
    a, b, c, d, e, f, g, h = objects = [Lazy(v) for v in (*x, *(2 * x))]
    seen = [a < b < a, 1 if c else 0, f"{d}", str(e), len(f), 1.0 in g, any([h])]
    ordered = sorted(Lazy(v) for v in x)
    return sum(lazy.energy() for lazy in objects) * len(seen) + ordered[1].energy()


class Counting(type):
    def __call__(cls, v):
        return super().__call__(v * v)


class Made(metaclass=Counting):
    def __init__(self, v):
        self.v = v * 3


T = TypeVar("T")


class Box(Generic[T]):
    def __init__(self, v):
        self.v = v * v


@program
def metaclasses_generics_and_local_classes(x):
    class Local(Vector):
        weight = x[0] * x[1]

        def __init__(self, v):
            self.__v = v * self.weight

        def get(self):
            return self.__v

    assert Local.__qualname__.endswith("local_classes.<locals>.Local")
    return Made(x[0]).v + Local(x[2]).get() + Box[float](x[3]).v


@program
def copies(x):
    original = Vector(x[:2] * 1, [x[2], float(x[3])])
    deep, shallow = copy.deepcopy(original), copy.copy(original)
    deep.a[0] = 5.0
    return np.sum(deep.a * shallow.a) + deep.b[0] * deep.b[1] + np.sum(copy.copy(x) ** 2)


@functools.singledispatch
def _size(v):
    return v * v


@_size.register
def _(v: Vector):
    return v @ v


@functools.total_ordering
class Ranked:
    def __init__(self, v):
        self.v = v

    def __lt__(self, other):
        return self.v < other.v

    def scaled(self, k):
        return self.v * k

    tripled = functools.partialmethod(scaled, 3.0)


@program
def functools_decorators(x):
    best = Ranked(x[0]) if Ranked(x[0]) >= Ranked(x[1]) else Ranked(x[1])
    return _size(x[0]) + _size(Vector(x[1], x[2])) + best.tripled() * x[3]


class Powers:
    def __init__(self, v):
        self.v = v

    def __len__(self):
        return len(self.powers)

    def __call__(self, t):
        return self.v * t

    @functools.cached_property
    def powers(self):
        return [self.v**2, self.v**3]


@program
def values_first_computed_by_a_test_of_truth(x):
    first, second = Powers(x[0]) or None, (Powers(x[1]) and Powers(x[2])) or None
    (third,) = filter(None, [0, Powers(x[3])])
    return first.powers[0] * second.powers[1] * third.powers[0]


@program
def a_weak_proxy(x):
    owner = Powers(0.0)
    proxy = weakref.proxy(owner)
    proxy.v = x[0] * x[1]
    return proxy.powers[1] + proxy(x[2])


@program
def a_module_that_computes_its_attributes(x):
    _SETTINGS.scale = x[0] * x[1]
    return _SETTINGS.variance


_SETTINGS = types.ModuleType("settings")


def _computed_setting(name):
    if name != "variance":
        raise AttributeError(name)
    return _SETTINGS.scale**2


_SETTINGS.__getattr__ = _computed_setting


@program
def an_asynchronous_context_on_constants(x):
    async def constant():
        async with contextlib.AsyncExitStack():
            return 2.0

    return x[0] ** 2 * asyncio.run(constant())


test_matches_python_and_differences = program.test()
