"""Seeded random programs with lines that cannot be compiled, and how to make their parts hot."""

import os

from .generator import PRELUDE, RESULT, _Writer, choices, compiled

# Each of these notes an event, by a call that no compiler will take.
ODD_STATEMENTS = """
    note("a", {S}); note("v", {V}[{i}]); note("m", {M}.sum()); {S} = opaque({s});
    {V} = opaque({V}); {V} = opaque({V})[::-1]; {M} = opaque({M}).T; opaque({V})[{i}] *= 0.5;
    opaque({M})[{i}] += np.sin({v}); opaque(kept).append(np.sin({s})); note("n", len(kept));
    opaque(data)[{i}] *= 0.9; note("c", peek()); opaque(box).state[{i}] *= 0.5;
    opaque(box).level = {S}; note("b", box.level + table["sum"])
"""
CHANGES = """
    box.step({s}); box.state = {V}; {V} = box.state; box.state[{i}] += np.sin({s}); box = Box({v});
    table["sum"] += np.sin({s}); table["row"] = {M}[{i}]; table["row"] *= np.cos({v});
    {S} = np.tanh(box.level + kept[-1]); kept[0] = np.sin({s}); twin = box; twin.step({S});
    {S} = rng.normal({S}, 0.1)
"""
HELPERS = """
class Box:
    def __init__(self, state):
        self.state, self.level = state, np.sum(state)

    def step(self, push):
        self.level = np.sin(self.level + push)
        self.state = np.tanh(self.state + self.level)

def note(label, value):
    events.append((label, getpid() * 0 + float(stop_gradient(value))))

def opaque(x):
    note("opaque", 0.0)
    return x

def relax(vector, rate):
    note("relax", rate)
    for _ in range(3):
        vector[1:] += 0.1 * np.sin(vector[:-1] * rate)
    return np.sum(vector)
"""
_LONG_LOOPS = (
    ["for {k} in range(24):"],
    ["for {k} in reversed(range(2, 50, 2)):"],
    ["for {k}, (c, _) in enumerate(zip(np.tile({V}, 8), range(30))):"],
    ["{k} = 0", "while {k} < 24:", "    {k} += 1"],
)


class _MixedWriter(_Writer):
    def odd(self):
        return self.fill(self.random.choice(choices(ODD_STATEMENTS)), 1)

    def statement(self, nesting):
        draw = self.random.random()
        if draw < (0.04 if self.counters else 0.22):
            return [self.odd()]
        if draw < 0.27 and not self.counters:
            return [self.fill("{S} = np.tanh(relax({V}, {S}))", 0)]
        if draw < 0.4 and nesting and not self.counters:
            return self.guarded(nesting) if draw < 0.31 else self.long_loop(nesting)
        if draw > 0.75 and self.random.random() < 0.8:
            return [self.fill(self.random.choice(choices(CHANGES)), 1)]
        return super().statement(nesting)

    def long_loop(self, nesting, rare=None):
        """One with a line that is seldom reached."""
        k = f"k{len(self.counters)}"
        head = [self.fill(line.replace("{k}", k), 0) for line in self.random.choice(_LONG_LOOPS)]
        self.counters.append(k)
        rare = rare or self.random.choice([self.odd(), self.odd(), "break", f"return {RESULT}"])
        test = f"{k} == {self.random.choice([10, 16, 22, 99])}"
        before, after = (self.block(self.random.randint(1, 2), 0) for _ in range(2))
        self.counters.pop()
        return [*head, *before, f"    if {test}:", f"        {rare}", *after, "    a = np.tanh(a)"]

    def guarded(self, nesting):
        """A loop that raises, with a handler that sees how far it came."""
        loop = self.long_loop(nesting, self.fill("{S} = {V}[n]", 0))
        handler = ["except IndexError:", "    note('caught', a + u[0])", f"    {self.odd()}"]
        return ["try:", *[f"    {line}" for line in loop], *handler]


def mixed_program(seed, length=7):
    """Give a function of ``(x, data, picks)``, the list that it notes events in, and its source."""
    start = [
        "    box = twin = Box(v * a)",
        "    peek, rng, table = lambda: b + w[0], np.random.default_rng(0), {'sum': a, 'row': u}",
        "    note('start', a)",
    ]
    held = "box.level + twin.state @ table['row'] + table['sum'] + rng.random()"
    lines = [*start, *_MixedWriter(seed).block(length, 2), f"    return {RESULT} + {held}"]
    source = HELPERS + PRELUDE + "\n".join(lines) + "\n"
    f = compiled(source, f"<mixed program {seed} {length}>")
    f.__globals__.update(events=(events := []), getpid=os.getpid)
    return f, events, source


def make_everything_hot(monkeypatch):
    """Have the second call timed, and every span compiled, whatever the clock says."""
    for name, value in {
        "_tiers._HOT_CALLS": 1,
        "_tiers._HOT_SECONDS": 0,
        "_parts._planning._LEAST_PER_ENTRY": 0,
        "_parts._planning._LEAST_PER_CALL": 3e-6 * 4,
        "_parts._planning._LEAST_SHARE": 0,
        "_parts._planning._OVERHEAD": 1e9,
        "_parts._sites._LEAST_SPEED": 0,
        "_parts._parts._SLOW": 1e9,
    }.items():
        monkeypatch.setattr(f"plait.cached.{name}", value)
