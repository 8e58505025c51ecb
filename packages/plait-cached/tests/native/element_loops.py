"""Seeded random loops over elements, most of whose steps are independent, or nearly so.

Each program takes ``(x, y, m, z)``: two vectors, a modulus of either sign, and a small offset.
"""

import random

from .generator import choices, compiled

# In a template, {e} is an expression, {R} and {W} are elements that are read and written, {A} is
# an array, {i} is an index and {t} is a test.
PARTS = {
    "i": """
        i; i; i; i; i; i; i; i; i; i; i; i; i; i; i; i; i; i; i; i; i - 1; i + 1; -i; i - n; t; -1;
        (i + t) % n; (i - 1) % n; i % m; i * z; i + z; min(i + 2, n - 1); n - 1 - i; i // 2;
        (i if i > 3 else 0)
    """,
    "A": "a; b; c; x",
    "W": "{A}[{i}]; {A}[{i}]; items[{i}]; H[t + 1, {i}]; H[t - 1][{i}]; H[z, {i}]; G[{i}, t]",
    "R": "{W}; {W}; {W}; x[{i}]; y[{i}]; counts[{i}]; k; 0.3; part; item; (i % m / 9); ({t}) * k",
    "e": """
        {R}; ({R} + {e}); ({R} * {R}); np.tanh({R} - {e}); math.sin({e}) * {R}; abs({R}) * {R};
        math.log(3 + {R} ** 2); np.where(x[i] > 0, np.sqrt(x[i]), {R}); {R} / (2 + {R} ** 2);
        max({R}, 0.07 + {R}); {R} * stop_gradient({R})
    """,
    "t": """
        i == 0; i > 1; i < n - 4; i != n - 4; i < t; 0 < i < n - 1; i >= n // 2; i < 20; i == m;
        i in (0, n - 1); not i; t == 1
    """,
    "head": """
        for i in range(n); for i in range(1, n - 1); for i in range(t, n - 2);
        for i in range(-3, n - 3); for i in range(n - 2, 0, -1); for i in range(t, n - 1, z + 1);
        for i, item in enumerate({A}[:-1]); for i, item in zip(range(1, n - 1), {A});
        for i in range(t * 5); for i in range(n - 1)
    """,
    "start": """
        x[i] * k; G[i] @ x[:4]; np.sum((G[i] - G[t]) ** 2); sum(v * k for v in G[i]);
        np.max(G[i] * {R}); np.tanh(a * {R}) @ y; (H[:, :3].T @ G[i])[t]; np.sum(c[:i])
    """,
    "step": """
        {W} = 0.5 * {e}; {W} = np.sin(part); {W} += 0.3 * {e}; {W} *= np.cos({e}); part = {e};
        s += 0.1 * {e}; q -= 0.1 * {e}; s = np.tanh(part) + s; q = {e} + s; {W}, {W} = {R}, {R};
        if {t}: {W} = {e}; if {t}: s += {e}; if {t}: continue; last = i; last = t; counts[i] = t
    """,
    "between": """
        pass; a, b = b, a; a = b; c = a.copy(); k = np.sin(q); b = H[t]; a = np.tanh(a * c); b = x;
        a, b = B[t : t + n], B[z : z + n]; a, c = B[:n], B[n - t : 2 * n - t]; a = b[::-1];
        b, c = B[::2][:n], B[1::2][:n]; q += i * k; G = H.T.copy(); items.append(q); a *= 0.9
    """,
}
START = """
def program(x, y, m, z):
    n, B, H = len(x), np.concatenate([x, x * y, x * x]), np.outer(x[:4], x)
    a, b, c, G, counts = x * x, np.cos(x), np.zeros_like(x), H.T, np.arange(n) % 3
    s, q, k, item, i, last, items = 0, x[0], x[1], x[2], 0, 0, [v / 2 for v in x]
    part = k
    for t in range(3):
"""
END = """
    squares = sum(v * v for v in items) + np.sum(np.sin(a) + b * x + c * c * counts)
    return squares + np.sin(H).sum() + np.sin(G).sum() + np.sin(B).sum() + s * q + last * k
"""
SETTINGS = ((8, 5, 1), (12, -12, 2), (19, 19, 0), (35, -33, 1), (41, 50, 3))


def random_loops(seed):
    """Give a function, and its source."""
    choose = random.Random(seed).choice

    def fill(template):
        first, *rest = template.split("{")
        parts = [piece.split("}") for piece in rest]
        return first + "".join(fill(choose(choices(PARTS[name]))) + text for name, text in parts)

    lines = []
    for indent, start in ((8, "x[i] * k"), (4, "{start}")):
        steps = ["    {step}"] * choose([1, 1, 2, 3])
        loop = ["{head}:", f"    part = {start}", *steps, "{between}"]
        lines += [" " * indent + fill(line) for line in loop]
    source = START + "\n".join(lines) + END
    return compiled(source, f"<random loops {seed}>"), source
