"""What is differentiated is the code that runs, whatever has happened to its file."""

import importlib
import linecache
import marshal
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from plait import ad
from plait.cached import Cached, Declined, SourceError, build_rrule

LOOP = """import numpy as np
def f(x, scale=None):
    total = 0.0
    for i in range(4):
        if i == 1:
            break
        total = total + (i + 1) * x**2
    if scale is None:
        total = total * np.clip(x, min=2.5)
    return total
"""
# With the slope at 3, which is 27 before the edit.
EDITS = [
    ("break", "continue", 216.0),
    ("is None", "is not None", 6.0),
    ("min=", "max=", 15.0),
    ("x**2", "x**4", 405.0),
]
HANDLER = "try:\n        y = g(x)\n        y = y * y\n    except E:\n        y = x\n    return y"


@pytest.fixture(params=[False, True], ids=["general", "native"])
def native(request, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "edited"))
    return request.param


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports some text as a module."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(text):
        (tmp_path / "edited_model.py").write_text(text)
        importlib.invalidate_caches()
        return importlib.import_module("edited_model")

    yield load
    sys.modules.pop("edited_model", None)


def edit(module, old, new):
    """Leaves the time of the file as it was, as a quick edit may."""
    path = Path(module.__file__)
    before, text = path.stat(), path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def slope(f, native=False):
    return ad.grad(f, backend=Cached(native))(3.0)


@pytest.mark.parametrize(("old", "new"), [edit[:2] for edit in EDITS])
def test_an_edit_without_a_reload_is_refused(load, native, old, new):
    module = load(LOOP)
    edit(module, old, new)
    with pytest.raises(Declined if native else SourceError, match=r"has changed|no longer matches"):
        slope(module.f, native)


@pytest.mark.parametrize(
    ("body", "old", "new"),
    [
        ("return x + 2 * x", "2 * x", "x * 2"),
        ("return x + 2 * x", "2", "2.0"),
        ("return x + 1 * x", "1", "True"),
        ("return np.copysign(x, 0.0)", "0.0", "-0.0"),
        ("return x * g((1, (0.0, 2)))", "0.0", "-0.0"),
        ("return x * (x in {1, 2})", "2", "2.0"),
        ("return g(x)[1:2]", "1:2", "1:3"),
        ("return (lambda: lambda y: y**2)()(x)", "2", "4"),
        ("return sum(x for i in g if i)", "if i", "if not i"),
        ("return x if x or g else 0", " or ", " and "),
        ("return g(*x)", "*x", "**x"),
        ("return x", "(x)", "(*x)"),
        ("return x", "(x):", "(x:"),
        (HANDLER, "try:\n        y = g(x)", "y = g(x)\n    try:"),
    ],
)
def test_the_smallest_edits_are_noticed(load, body, old, new):
    module = load(f"def f(x):\n    {body}\n")
    edit(module, old, new)
    with pytest.raises(SourceError, match=r"no longer matches.*Tracker"):
        build_rrule(module.f, 1.0, native=False)


def test_a_constant_that_is_nan_matches_itself(load):
    assert slope(load("def f(x):\n    return x * (x != 1e999 - 1e999)\n").f) == 1.0


def test_an_edit_elsewhere_in_the_file_does_no_harm(load, native):
    module = load(LOOP + "g = lambda x: 2 * f(x)\n")
    edit(module, "def f", "h = lambda x: 5 * f(x)\n\n\ndef f")
    edit(module, "    total = 0.0\n", "    # A comment.\n    total = 0.0\n")
    assert slope(module.g, native) == 54.0


@pytest.mark.parametrize(("old", "new", "expected"), EDITS)
def test_a_reloaded_function_gets_its_new_source(load, native, old, new, expected):
    module = load(LOOP)
    before, caller = module.f, ad.grad(lambda x: module.f(x), backend=Cached(native))
    assert slope(before, native) == caller(3.0) == 27.0
    edit(module, old, new)
    importlib.reload(module)
    assert slope(module.f, native) == caller(3.0) == expected
    assert slope(before, native) == 27.0


def test_gradients_and_rules_that_are_held_follow_a_swap_of_code(load, native):
    module = load(LOOP)
    f = module.f
    gradient, rule = ad.grad(f, backend=Cached(native)), build_rrule(f, 3.0, native=native)
    assert gradient(3.0) == rule.value_and_grad(3.0)[1] == 27.0
    listing = rule.source()
    edit(module, "x**2", "x**4")
    f.__code__ = importlib.reload(module).f.__code__
    assert rule.source() != listing
    assert gradient(3.0) == rule.value_and_grad(3.0)[1] == rule.vjp(3.0)[1](1.0)[0] == 405.0


def write_pyc_of_another_compiler(module):
    """One whose bytecode differs from what this Python makes, and does the same."""
    path = Path(module.__file__)
    code = compile(path.read_text().replace("x**2", "x*x "), str(path), "exec")
    stamp = np.array([0, path.stat().st_mtime, path.stat().st_size], "<u4").tobytes()
    pyc = Path(module.__spec__.cached)
    pyc.parent.mkdir(exist_ok=True, parents=True)
    time.sleep(0.02)  # So that the clock of the file system has moved on.
    pyc.write_bytes(importlib.util.MAGIC_NUMBER + stamp + marshal.dumps(code))


def test_a_pyc_file_from_another_patch_release_vouches_for_its_source(load, native):
    module = load(LOOP)
    compiled_here = module.f.__code__
    write_pyc_of_another_compiler(module)
    assert importlib.reload(module).f.__code__.co_code != compiled_here.co_code
    assert slope(module.f, native) == 27.0


def test_a_stale_pyc_file_that_python_accepts_vouches_for_nothing(load):
    module = load(LOOP)
    write_pyc_of_another_compiler(module)
    edit(module, "x**2", "x**4")
    linecache.clearcache()
    assert importlib.reload(module).f(3.0) == 27.0
    with pytest.raises(SourceError, match="__pycache__"):
        slope(module.f)


METHOD = '''
class Model:
    def loss(self, x):
        """A docstring
        of two lines."""
        return np.sum(
            (lambda y: 2 * y)(f(x)))
'''
NOTEBOOK = '''
import os, pathlib
from IPython.core.interactiveshell import InteractiveShell

shell, path = InteractiveShell.instance(), pathlib.Path("model.py")
run = lambda cell: shell.run_cell(cell).raise_error()
run("""from model import f, Model
from plait import ad
from plait.cached import Cached
gradients = [ad.grad(g, backend=Cached(n)) for g in (f, Model().loss) for n in (False, True)]
%load_ext autoreload
%autoreload 2""")
show = "print('slopes', *[g(3.0) for g in gradients])"
run(show)
for seconds, (old, new) in enumerate([("break", "continue"), ("2 * y", "3 * y"), ("min=", "max=")]):
    if old == "min=":  # The edits before this one are patched in, a function at a time.
        run("%autoreload 2 --full")
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, (4e9 + seconds, 4e9 + seconds))
    run(show)
'''


def test_autoreload_in_ipython(tmp_path):
    (tmp_path / "model.py").write_text(LOOP + METHOD)
    variables = {"IPYTHONDIR": str(tmp_path), "PLAIT_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", NOTEBOOK]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
    )
    found = [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("slopes")]
    expected = [[27, 27, 54, 54], [216, 216, 432, 432], [216, 216, 648, 648], [120, 120, 360, 360]]
    assert np.array(found, float).tolist() == expected, done.stdout + done.stderr
