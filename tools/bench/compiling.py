"""How the time to compile a function grows with its length."""

import os
import random
import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .harness import format_time, in_own_process, print_table

LENGTHS = (30, 300, 1000)

_NAMES = "abcdef"
_TERMS = ("np.sin({})", "np.tanh({})", "{} * {}", "{} / (2 + {} ** 2)", "np.exp(-{} ** 2)")
# For each kind of function, what its variables start as, and the line that its body is under.
KINDS = {
    "numbers": ("x[{}]", "if True:"),
    "numbers in a loop": ("x[{}]", "for _ in range(len(x)):"),
    "arrays": ("x * {}", "if True:"),
    "arrays in a loop": ("x * {}", "for _ in range(len(x)):"),
}


def source(kind: str, length: int) -> str:
    """A function of so many random lines, every one of which matters to its result."""
    start, heading = KINDS[kind]
    choose = random.Random(0).choice
    lines = [f"{name} = {start.format(at)}" for at, name in enumerate(_NAMES)] + [heading]
    for at in range(length):
        name, term = choose(_NAMES), choose(_TERMS).format(choose(_NAMES), choose(_NAMES))
        lines.append(f"    {name} = 0.99 * {name} + {1 / (at + 4):.5f} * {term}")
    lines.append(f"return np.sum({' + '.join(_NAMES)})")
    return "import numpy as np\ndef f(x):\n" + "".join(f"    {line}\n" for line in lines)


def defined(text: str, path: Path) -> Callable[..., Any]:
    path.write_text(text)
    f: Callable[..., Any] = runpy.run_path(str(path))["f"]
    return f


def _processor_time(kind: str, length: int) -> float:
    """With an empty cache on disk, and after a first function has imported the compiler."""
    from plait import ad
    from plait.cached import Cached

    with tempfile.TemporaryDirectory() as folder:
        os.environ["PLAIT_CACHE_DIR"] = folder
        for lines in (1, length):
            f = defined(source(kind, lines), Path(folder, f"lines_{lines}.py"))
            start = time.process_time()
            ad.grad(f, backend=Cached(native=True))(np.linspace(0, 1, 10))
        return time.process_time() - start


def show() -> None:
    rows = [
        [kind, *(format_time(in_own_process(_processor_time, kind, n)) for n in LENGTHS)]
        for kind in KINDS
    ]
    print_table(["compiling, in processor time", *(f"{n} lines" for n in LENGTHS)], rows)
