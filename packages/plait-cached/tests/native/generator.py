"""Seeded random programs in the native subset.

A program has a few variables of each sort, all assigned at its start. Its statements rebind them,
alias them and write through them, inside loops and branches. They also change objects, lists and a
closure's variable, go through generators and draw random numbers.
Every value is squashed, so that
nothing overflows and finite differences stay accurate.
"""

import linecache
import math
import random
import re

import numpy as np
from scipy import special

from plait.rules import stop_gradient

SCALARS, VECTORS, MATRICES = ("a", "b", "c"), ("u", "v", "w"), ("P", "Q")
VIEWS = ("y", "z")  # Of rank 0.

# In a template, {s}, {v} and {m} are expressions, {S}, {V}, {M} and {Z} are variables, {i} is an
# index and {t} is a test.
EXPRESSIONS = {
    "s": """
        {s} + {s}; {s} * {s}; {s} - {s}; {s} / (2 + {s} ** 2); math.sin({s}); np.cos({s}); -{s};
        math.exp(-{s} ** 2); np.log(1.5 + {s} ** 2); float({s}); {V}[{i}]; {M}[{i}, {i}];
        {M}[{i}][{i}]; np.sum({v}); ({m}).mean(); {v} @ {v}; np.dot({v}, {v}); np.trace({m});
        ({s} if {t} else {s}); max({s}, 0.137); min({s}, {s} + 0.0137); np.max({v} + ramp);
        np.linalg.norm({v} + ramp); np.prod(np.tanh({v})); blend({s}, {s}); special.logsumexp({v});
        np.linalg.slogdet(spd({m}))[1]; sum(e * e for e in {v}); special.erf({s}); np.var({v});
        first_above({V}, {s}); np.sum({V}[{V} > 0.137]); {i} * 0.1; np.sum({V}[1:] * {V}[:-1]);
        {Z} * {s}; float({Z}); np.sin({Z}); Pair({s}, {s}).mixed; tank.level; same.pour({s});
        pair[0].level * pair[1].flow[{i}]; tally({s}); sum(rising({V}, {s})); nest({s}, 3);
        max(e for e in rising({V}, {s}) if e > -9); events[-1]["size"]; rng.normal({s}, 0.1);
        (Tank({s}, {v}) + tank).level; next((e for e in {V} if e > 0.137), {s}); notes["sum"]
    """,
    "v": """
        {v} * {Z};
        {v} + {v}; {v} * {v}; {s} * {v}; {v} - {s}; np.tanh({v}); np.sin({v}); np.exp(-{v} ** 2);
        np.log1p({v} ** 2); np.sqrt(1 + {v} ** 2); {m} @ {v}; {v} @ {m}; {M}[{i}]; {M}[:, {i}];
        {V}[::-1]; {V}[picks]; np.sum({m}, axis=0); ({m}).mean(axis=1); np.cumsum({v});
        np.where({v} > 0.137, {v}, {v}); np.maximum({v}, 0.137); np.roll({v}, {i});
        np.linalg.solve(spd({m}), {v}); np.concatenate([{V}[1:], {V}[:1]]); np.diag({m}) * 1;
        np.array([{s} * e for e in {V}]); special.expit({v}); blend({v}, {v});
        ({v} if {t} else {v}); np.min({m} + ramp + 3 * ramp[:, None], axis=0);
        np.full(n, {s} * 1.0); np.logaddexp({v}, {s}); tank.flow; pair[1].flow; rng.random(n)
    """,
    "m": """
        {m} + {m}; {m} * {v}; {m} * {s}; {m} @ {m}; ({m}).T; np.outer({v}, {v}); np.tanh({m});
        {V}[:, None] - {v}; np.linalg.cholesky(spd({m})); np.linalg.inv(spd({m})); {M}[picks];
        {M}[:, picks]; {M}[::-1, ::-1]; np.diag({v}); np.einsum("ij,kj->ik", {m}, {m}); np.tril({m})
    """,
}
STATEMENTS = """
    {S} = np.tanh({s}); {S} += 0.3 * np.sin({s}); {S}, {S} = {S}, math.cos({s});
    {V} = np.tanh({v}); {M} = np.sin({m}); {V} = {V}; {V}, {V} = {V}, {V}; {M} = {M}.T;
    {V} = {M}[{i}]; {V} = {M}[:, {i}]; {V} = {V}[::-1]; {V} = {V}.copy(); {V} = np.zeros(n);
    {V}[{i}] = np.tanh({s}); {V}[{i}] += np.tanh({s}); {M}[{i}, {i}] = np.sin({s});
    {V} *= np.cos({v}); {V} += np.tanh({v}); {V}[1:] -= 0.5 * {V}[:-1]; {V}[:-1] = {V}[1:];
    {V}[::2] = np.tanh({s}); {V}[:] = np.tanh({v}); {M}[{i}] = np.tanh({v}); {M} *= np.cos({m});
    {M}[:, {i}] += np.sin({v}); {M}[...] = {M}.T; {V}[picks] = np.tanh({v});
    {V}[picks] += 0.2 * {V}; {V} = np.diagonal({M}).copy(); {M} = {M}.copy();
    np.add.at({V}, picks, 0.2 * np.sin({v})); {V}[{V} > 0.137] *= 0.5; damp({V}, {s});
    np.multiply({V}, np.cos({v}), out={V}); kept.append(np.tanh({s})); total = total + np.sin({s});
    {Z} = {V}[..., {i}]; {Z} = {M}[{i}, {i}, ...]; {Z} = {V}[:1].squeeze(0); {Z} = {Z};
    {Z} = {M}[-1:, :1].reshape(()); {Z} += 0.3 * np.sin({s}); {Z} *= np.cos({Z});
    {Z}[...] = np.tanh({s}); {V} -= 0.5 * {Z}; {V} = {M}[np.array({i})];
    {V} = {M}[:, picks[..., {i}]]; {V}[picks[..., {i}]] += np.sin({Z});
    same.pour({s}); pair[1].pour({s}); tank.level = np.tanh({s}); pair[1].flow = {V};
    {V} = same.flow; tank.flow[{i}] *= np.cos({s}); tank.level, pair[1].level = pair[1].level, {S};
    tally({s}); events.append(dict(size=np.tanh({s}), at=({i}, {S}))); remember(notes, kept, {s});
    log.debug("%s and %.2f", {v}, {s})
"""
ITERATORS = (
    "pairwise(_)",
    "combinations(_, 2)",
    "zip(_, reversed(_))",
    "zip(map(np.sin, _), (np.tanh(e * {S}) for e in _))",
    "zip(_, rising(_, {S}))",
    "zip(rising(_, {S}), _)",
)
PRELUDE = """
import dataclasses
import logging
from itertools import combinations, pairwise

@dataclasses.dataclass
class Pair:
    first: float
    second: float

    @property
    def mixed(self):
        return blend(self.first, self.second)

log = logging.getLogger("random programs")

class Tank:
    def __init__(self, level, flow):
        self.level, self.flow = level, flow

    def __add__(self, other):
        return Tank(self.level + other.level, self.flow)

    def pour(self, amount):
        if amount > 0.137:
            self.flow = np.sin(self.flow + amount)
            return self.level
        self.level = np.tanh(self.level + amount * self.flow[0])
        return amount

def rising(vector, level):
    yield level
    for item in vector:
        if item > level + 0.0137:
            level = np.tanh(item)
            yield level

def nest(x, depth):
    return x if depth == 0 else np.sin(x + nest(x, depth - 1))

def remember(notes, kept, value):
    notes["sum"] = np.tanh(notes["sum"] + value)
    kept.append(notes["sum"])

def blend(x, y, share=0.3):
    return share * x + (1 - share) * np.sin(y)

def spd(matrix):
    squashed = np.tanh(matrix)
    return squashed @ squashed.T + np.eye(len(matrix))

def damp(vector, by):
    vector[1:] *= np.cos(by)

def first_above(vector, level):
    for item in vector:
        if item > level + 0.137:
            return item * level
    return level

def program(x, data, picks):
    n = len(data)
    ramp = 0.173 * np.arange(n)
    a, b, c, total = x[0, 0], 0.7, x[-1, 1] * data[0], 0
    u, v, w = x[0], data.copy(), np.cos(x[1])
    P, Q = x[2:], np.outer(data, data)
    y, z = u[..., 1], w[..., 0]
    kept, notes, events = [0.5], {"sum": 0.0}, [{"size": a, "at": (0, b)}]
    tank = same = Tank(c, np.sin(x[1]))
    pair, count, rng = (tank, Tank(b, w)), 0.0, np.random.default_rng(n)

    def tally(value):
        nonlocal count
        count = np.tanh(count + value)
        return count

"""
RESULT = "total + a + b * c + y * z + np.sum(np.sin(u) * v + w * ramp) + np.sum(P * Q) + sum(kept)"
RESULT += " + count * tank.level + pair[1].level * (tank.flow @ pair[1].flow)"
RESULT += " + sum(event['size'] * event['at'][1] for event in events)"


def choices(text):
    return [template.strip() for template in text.split(";")]


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []

    def fill(self, template, depth):
        first, *rest = template.split("{")
        return first + "".join(self.part(piece[0], depth) + piece[2:] for piece in rest)

    def part(self, code, depth):
        choose = self.random.choice
        variables = {"s": SCALARS, "v": VECTORS, "m": MATRICES, "z": VIEWS}
        if code == "i":
            return choose(["0", "1", "-1", "n - 2", *[f"{name} % n" for name in self.counters] * 3])
        if code == "t":
            tests = [
                "{S} > 0.137",
                "{V}[{i}] < 0.237",
                "{i} == 1",
                "{S} > -0.37 and not {S} > 0.47",
            ]
            return self.fill(choose(tests), 0)
        if code.isupper() or depth <= 0 or self.random.random() < 0.3:
            return choose(variables[code.lower()])
        return f"({self.fill(choose(choices(EXPRESSIONS[code])), depth - 1)})"

    def block(self, count, nesting):
        return [f"    {line}" for _ in range(count) for line in self.statement(nesting)]

    def statement(self, nesting):
        draw = self.random.random()
        if nesting and draw < 0.2:
            return self.loop(nesting)
        if nesting and draw < 0.32:
            lines = [self.fill("if {t}:", 0), *self.block(self.random.randint(1, 2), nesting - 1)]
            return [*lines, "else:", *self.block(1, nesting - 1)] if draw < 0.26 else lines
        if nesting and draw < 0.36:
            body, last = self.block(2, nesting - 1), self.fill("    {S} = np.tanh({s})", 1)
            return ["try:", *body, "except KeyError:", "    raise", "finally:", last]
        if draw > (0.88 if self.counters else 0.98):
            jumps = [f"return {RESULT}", *["break", "continue"] * 2 * bool(self.counters)]
            return [self.fill("if {t}:", 0), f"    {self.random.choice(jumps)}"]
        return [self.fill(self.random.choice(choices(STATEMENTS)), 2)]

    def writing_loop(self, k):
        """One that writes to what it goes through, so that it matters when each item is read."""
        items = f"{k}_items"
        iterator = self.random.choice(ITERATORS).replace("_", items)
        return [
            f"{items} = {{V}}[:4]",
            f"for {k}, ({{S}}, {{S}}) in enumerate({iterator}):",
            f"    {items}[({k} + 1) % len({items})] += 0.3 * np.sin({{s}})",
        ]

    def loop(self, nesting):
        k = f"k{len(self.counters)}"
        head = self.random.choice(
            [
                [f"for {k} in range(3):"],
                [f"for {k} in range(min(n, 6) - 1, 0, -2):"],
                [f"for {k}, {{S}} in enumerate({{V}}[:4]):"],
                [f"for {k}, {{V}} in zip(range(3), {{M}}):"],
                [f"{k} = 0", f"while {k} < 4 and {{S}} < 0.937:", f"    {k} += 1"],
                *[self.writing_loop(k) for _ in range(2)],
            ]
        )
        lines = [self.fill(line, 0) for line in head]
        self.counters.append(k)
        lines += self.block(self.random.randint(1, 4), nesting - 1)
        self.counters.pop()
        return lines


def random_program(seed, length=6):
    """Give a function of ``(x, data, picks)``, and its source."""
    lines = [*_Writer(seed).block(length, 2), f"    return {RESULT}"]
    source = PRELUDE + "\n".join(lines) + "\n"
    return compiled(source, f"<random program {seed} {length}>"), source


def compiled(source, filename):
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    namespace = {"np": np, "math": math, "special": special, "stop_gradient": stop_gradient}
    namespace["__name__"] = __name__  # A dataclass looks up its module.
    exec(compile(source, filename, "exec"), namespace)
    return namespace["program"]


ALIASING_PRELUDE = """
class Node:
    def __init__(self, value, other):
        self.value, self.other, self.seen = value, other, [value]

def bump(node, by):
    node.value = math.sin(node.value + by)
    return node

def program(x):
    p, q = Node(x[0], None), Node(x[1], Node(x[2], None))
    r, s, rows = p, x[2], [[x[3]]]
    p.other = q
    u = v = [x[4]]
"""
ALIASING_STATEMENTS = """
    O = O; O = Node(E, O); O = O = Node(E, O); O, O = O, O; O.value = E; O.value += 0.3 * E;
    O.other = O; O = O.other; O.other.value = E; O = bump(O, E); s = E; s = E; L = L; L = [E];
    L.append(E); L[0] = E; L[-1] *= E; L = O.seen; O.seen = L; O.seen.append(E); L = L.copy();
    O = O if T else O; rows.append([E]); rows[-1][0] = E; L = rows[0]
"""
ALIASING_PARTS = {
    "O": "p; q; r",
    "L": "u; v",
    "E": "math.sin(s + O.value); math.cos(O.other.value); math.sin(sum(L)); math.sin(L[0] * s)",
    "T": "s > 0.137; O.value > 0.437; len(L) % 2; O is O",
}


def random_aliasing(seed):
    """A program that rebinds and changes objects at random, so that it may have to be declined."""
    choose = random.Random(seed)

    def fill(template):
        return re.sub(
            r"\b[OLET]\b", lambda m: fill(choose.choice(choices(ALIASING_PARTS[m[0]]))), template
        )

    def block(count, nesting):
        lines = []
        for _ in range(count):
            if nesting and choose.random() < 0.4:
                head = choose.choice(["if T:", "for s in x:", "for s in x[:3]:"])
                lines += [fill(head), *block(choose.randint(1, 3), nesting - 1)]
            else:
                lines.append(fill(choose.choice(choices(ALIASING_STATEMENTS))))
        return [f"    {line}" for line in lines]

    last = fill(f"    return s + O.value * E + {choose.choice(['sum(L)', 'rows[0][0]', 'E'])}")
    source = ALIASING_PRELUDE + "\n".join([*block(4, 2), last]) + "\n"
    return compiled(source, f"<random aliasing {seed}>"), source


def random_reduction(seed):
    """Give a mean over some axes of some view, and a shape in which one of those axes is long."""
    choose = random.Random(seed)
    shape = [choose.choice([1, 2, 3]) for _ in range(3)]
    order, axes = choose.sample(range(3), 3), choose.sample(range(3), choose.randint(1, 3))
    shape[order[axes[0]]] = 1 << 17
    index = ", ".join(choose.choice([":", ":", "::-1", "::2"]) for _ in range(3))
    view, keeps = f"x.transpose({order})[{index}]", choose.random() < 0.5
    source = f"def program(x):\n    return {view}.mean({(*axes,)}, keepdims={keeps}).mean()\n"
    return compiled(source, f"<random reduction {seed}>"), shape


def random_arguments(seed, size):
    rng = np.random.default_rng([seed, size])
    return (
        rng.normal(size=(size + 2, size)) / 2,
        rng.normal(size=size),
        rng.integers(size, size=size),
    )
