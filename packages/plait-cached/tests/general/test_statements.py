"""Functions, control flow and containers."""

import collections
import contextlib
import enum
import functools
import math
from dataclasses import dataclass

import numpy as np

from .programs import Table

program = Table()
SHARED = []
scale = 1.0


@program
def lambdas_on_one_line(x):
    return ON_ONE_LINE[0](x[0]) + ON_ONE_LINE[1](x[1]) + ON_ONE_LINE[2](x[2])(x[3])


ON_ONE_LINE = lambda v: v * v, lambda v: v**3, lambda v: lambda w: v * w


@program
def closures_and_nonlocal(x):
    total = 0.0

    def add(v, weight=x[0]):
        nonlocal total
        total += weight * v

    for v in x:
        add(v)
    return total


def _spread(a, /, b=2.0, *rest, c, d=3.0, **named):
    return a * b + sum(rest) * c + d * sum(named.values())


@program
def every_sort_of_parameter(x):
    return _spread(*x, c=x[0], e=x[1], f=x[2]) + _spread(x[0], c=1.0)


def _power(v, n):
    return 1.0 if n == 0 else v * _power(v, n - 1)


@program
def deep_recursion(x):
    return _power(x[0] + 0.3, 600)


def _doubled(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs):
        return 2 * f(*args, **kwargs)

    return wrapper


@_doubled
def _cube(v):
    return v**3


@program
def decorators_and_partial(x):
    @_doubled
    def inner(a, b):
        return a * b

    return _cube(x[0]) + functools.partial(inner, b=x[1])(x[2]) + functools.partial(np.dot, x)(x)


@program
def comprehensions(x):
    squares = [v * v for v in x if v > 0]
    named = {i: v * w for i, (v, w) in enumerate(zip(x, x[::-1], strict=True))}
    pairs = sum(a * b for a in x for b in squares)
    return sum(squares) + named[1] + pairs + sum([y := x[0] ** 2, y * y])


@program
def loops_with_else_break_and_continue(x):
    total = x[0]
    for v in x:
        if v < 0:
            continue
        if v > 2:
            break
        total *= v
    else:
        total = 0.0
    while total < 10:
        total = total * 2 + x[3]
    else:
        total -= x[1]
    return total


@program
def nested_and_starred_unpacking(x):
    (a, b), (c, *d) = x.reshape(2, 2)
    first, *middle, (e, f) = [x[0], x[1], x[2], x[2:]]
    g, h = whole = x[:2]
    total = a * b + c * d[0] + first * middle[1] + e * f + g * h * whole.sum()
    for (p, q), r in [(x[:2], x[3])]:
        total += p * q * r
    return total + sum([*x, *(x * x)])


def _running(values):
    total = 0.0
    for v in values:
        sent = yield total
        total = total + v * (sent or 1.0)
    return total


def _delegating(x):
    yield from x
    last = yield from _running(x)
    yield last * last


@program
def generators(x):
    running = _running(x)
    next(running)
    return sum(_delegating(x)) + running.send(x[2]) * next(running)


class _CarryingError(Exception):
    def __init__(self, value):
        super().__init__(value)
        self.value = value * value


@program
def exceptions_carry_values(x):
    try:
        try:
            math.sqrt(x[1])
        except ValueError as error:
            raise _CarryingError(x[0]) from error
        finally:
            y = x[2] ** 2
    except _CarryingError as error:
        return error.value * y * error.args[0]


class _Scaled:
    def __init__(self, v):
        self.v = v

    def __enter__(self):
        return self.v * self.v, self.v * np.ones(2)

    def __exit__(self, *error):
        self.v = self.v**3


@contextlib.contextmanager
def _collecting(results):
    items = []
    yield items
    results.append(sum(v * v for v in items))


@program
def context_managers(x):
    results, manager = [], _Scaled(x[0])
    with manager as (a, (b, c)), _collecting(results) as items, np.errstate(all="ignore"):
        items += [a * b * c, x[1]]
    with contextlib.ExitStack() as stack:
        d, _ = stack.enter_context(_Scaled(x[2]))
    return results[0] + manager.v + d


@dataclass
class _Circle:
    radius: float

    @property
    def area(self):
        return math.pi * self.radius**2


class _Colour(enum.Enum):
    RED = 1


def _measure(shape):
    match shape:
        case _Circle(r, area=a) if r > 1:
            return a * r
        case _Circle(area=a):
            return a
        case {"side": float(s), **rest}:
            return s * s * len(rest)
        case [first, *others] | (None, first, *others):
            return first * sum(others)
        case _Colour.RED | None | "text" as label:
            return len(str(label))
        case _:
            return shape * shape


@program
def patterns(x):
    shapes = [_Circle(x[0]), _Circle(x[2]), {"side": x[1], "n": 1}, list(x), _Colour.RED, x[3]]
    return sum(_measure(shape) for shape in shapes)


@program
def containers_changed_in_place(x):
    items, table, queue = [x[0]], {"a": x[1]}, collections.deque(x, maxlen=3)
    items.extend(x)
    items[1:3] = x[2:] * x[0]
    items[0] *= x[3]
    items.insert(0, items.pop() ** 2)
    items += (x[1],)
    items.sort(key=lambda v: -v)
    del items[2]
    table["a"] += x[2] ** 2
    table.update(zip("bc", x, strict=False), d=x[3])
    table |= {"e": x[0] * x[1]}
    queue.rotate()
    queue.appendleft(x[0] ** 2)
    repeated = [x[0] * x[1]] * np.int64(2) + [x[2]]
    return np.dot(items, range(len(items))) + math.prod(table.values()) + queue[1] + sum(repeated)


@program
def a_list_plus_an_array_is_an_array(x):
    items = [x[0], x[1]]
    items += x[2:]
    return (
        np.sum(np.array(items) ** 2) + np.sum([x[0], 1.0] * np.ones(2)) + np.ones(2) @ (x[1], x[2])
    )


@program
def standard_collections(x):
    sums = collections.defaultdict(lambda: x[0] ** 2)
    sums["a"] += x[1]
    counts = collections.Counter({"a": x[2]}) + collections.Counter({"a": x[3] ** 2})
    ordered = collections.OrderedDict(zip("ab", x, strict=False))
    chained = collections.ChainMap({"z": x[1] * x[2]}, ordered)
    point = collections.namedtuple("Point", "a b")(*x[:2])._replace(b=x[3])
    listed = collections.UserList(x)
    total = sums["a"] * counts["a"] + chained["z"] * chained["b"] + point.a * point.b
    return total + sum(listed) ** 2 + np.sum(np.array(collections.deque(x)) ** 2)


def _read_globals():
    return SHARED[-1] * scale


@program
def values_passed_through_globals(x):
    global scale
    scale = x[0] ** 2
    SHARED.append(x[1])
    try:
        return _read_globals()
    finally:
        scale = 1.0
        SHARED.clear()


@program
def conditions_and_chains(x):
    a = x[0] if 0 < x[0] < x[2] <= 5 else x[1]
    return a * (x[1] and x[2]) * (0.0 or x[3]) * (not x[0] > 1) * (x[0] in [x[0], 1.0])


@program
def formatted_text_leaves_values_alone(x):
    text = f"{x[0]:.2f} {x!r:>{40}} {x[1] = }" + "%.1f" % x[2] + str(x) + "{}".format(x[3])  # noqa: UP031, UP032
    return x[0] * x[1] * bool(text)


@program
def eval_and_exec(x):
    names = {"x": x, "np": np}
    exec("def g(v):\n    return np.sin(v) * v\ny = g(x[0])", names)
    return eval("x[1] * x[2]") + names["y"] + names["g"](x[3])


@program
def the_input_is_not_confused_with_equal_constants(x):
    a = float(x[0])
    return (+a) * a.real * float(a) * 0.7 + a.conjugate() + a.imag + round(a, 20) * 0


@program
def assertions(x):
    assert x.shape == (4,), "the point has four elements"
    assert (
        x[0] * x[0] > 0
        and len(x) == 4
    )  # fmt: skip
    return x[0] * x[1]


test_matches_python_and_differences = program.test()
