"""Finding source, and leaving the user's code as it was."""

import argparse
import importlib.util
import inspect
import json.decoder
import linecache
import subprocess
import sys
import textwrap
import traceback

import numpy as np
import pytest
import scipy.optimize._zeros_py

from plait import ad
from plait.cached import Cached, SourceError, build_rrule


def slope(f, x=3.0):
    return ad.grad(f, backend=Cached(native=False))(x)


def load(path, text):
    path.write_text(textwrap.dedent(text))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(path.read_text(), str(path), "exec"), vars(module))
    return module


def test_tracebacks_show_the_users_own_lines():
    def inner(x):
        y = x * 2
        return y[5]

    def outer(x):
        return inner(x)

    with pytest.raises(IndexError) as caught:
        slope(outer, np.ones(2))
    frames = [f for f in traceback.extract_tb(caught.tb) if f.filename == __file__]
    assert [(f.name, f.line) for f in frames[-2:]] == [
        ("outer", "return inner(x)"),
        ("inner", "return y[5]"),
    ]


def test_modules_and_functions_are_not_modified(tmp_path):
    module = load(tmp_path / "model.py", "def f(x):\n    y = x * x\n    return y * len(locals())\n")
    names, code = dict(vars(module)), module.f.__code__
    assert slope(module.f) == 12.0
    assert vars(module) == names
    assert module.f.__code__ is code
    assert vars(module.f) == {}


def test_missing_source_points_to_tracker():
    f = eval("lambda x: x * x")
    for attempt in (slope, lambda g: slope(lambda x: g(x)), lambda g: build_rrule(g, 1.0)):
        with pytest.raises(SourceError, match=r"source is missing.*Tracker"):
            attempt(f)


def test_a_function_without_source_may_work_on_constants():
    f = eval("lambda n: n + 1")
    assert slope(lambda x: x * f(1)) == 2.0


def test_code_that_a_module_generated_is_said_to_have_no_source():
    scope = {}
    exec(compile("def cube(x): return x**3", "<generated> 1", "exec"), vars(argparse), scope)
    with pytest.raises(SourceError, match="source is missing"):
        ad.grad(scope["cube"], backend=Cached(native=False))(2.0)


def test_awkward_layouts(tmp_path):
    module = load(
        tmp_path / "layouts.py",
        '''
        from __future__ import annotations
        import math

        def same(f): return f

        if True:
            @same
            @(
                same
            )
            def decorated(x: Missing = 1.0) -> AlsoMissing:
                text = """
        not indented"""
                y: Unknown = x * len(text)
        # a comment at the margin
                return (math
                        .sqrt(y * y))

        class _Outer:
            class Inner:
                __k = 4.0
                def method(self):
                    return lambda x: [x * self.__k for _ in "a"][0]

        table = {"a": lambda x: x * 2, "b": lambda x: x * 3,
                 "c": lambda x, k=(lambda: 5)(): x * k}
        def größe(é): return é * 7; unreachable = 1
        ''',
    )
    functions = [module.decorated, module._Outer.Inner().method(), *module.table.values()]
    assert [slope(f) for f in (*functions, module.größe)] == [13, 4, 2, 3, 5, 7]


@pytest.mark.parametrize("module", [json.decoder, textwrap, linecache, scipy.optimize._zeros_py])
def test_every_function_of_a_real_module_can_be_derived(module):
    classes = [cls for cls in vars(module).values() if inspect.isclass(cls)]
    found = [
        f for owner in (module, *classes) for f in vars(owner).values() if inspect.isfunction(f)
    ]
    own = [f for f in found if f.__code__.co_filename == module.__file__]
    assert len(own) > 5
    for f in own:
        compile(build_rrule(f, 1.0, native=False).source(), "<derived>", "exec")


def test_a_function_that_joblib_sent_without_the_name_of_its_file(tmp_path):
    f = load(tmp_path / "script.py", "def f(x):\n    return x**3\n").f
    f.__code__ = f.__code__.replace(co_filename="<dynamic-code>")
    assert slope(f) == 27.0


def test_asserts_that_pytest_rewrote():
    def f(x):
        assert np.all(x > 0), f"{x} is negative"
        assert 1 < x < 100 or not x
        return x * x

    assert "@pytest_ar" in f.__code__.co_names
    assert slope(f) == 6.0


def test_calls_on_imported_names_that_are_not_modules(tmp_path):
    text = """
        import math
        from fractions import Fraction

        np = __import__("numpy")
        parent = super

        class Base:
            def f(self, x):
                return np.square(x) * math.floor(Fraction.from_float(2.0))

        class Derived(Base):
            def f(self, x):
                return super().f(x)
        """
    assert slope(load(tmp_path / "model.py", text).Derived().f) == 12.0


def test_a_closure_that_escapes_is_an_ordinary_function():
    escaped = []

    def f(x):
        escaped.append(lambda y: sum(np.sum(y * x) for _ in range(1)))
        return x * x

    slope(f)
    assert escaped[0](2.0) == 6.0
    assert slope(escaped[0]) == 3.0


def test_works_in_ipython(tmp_path):
    cells = [
        "import math, numpy as np\nfrom plait import ad",
        "%time k = 2\ndef f(x):\n    return math.sin(x) * k",
        "if k:\n    import cmath\n    def h(x): return cmath.exp(x).real * np.cos(x)",
        "class A:\n    def g(self, x): return f(x) + h(x)",
        "print(ad.grad(lambda x: A().g(x), backend='cached')(0.0))",
    ]
    program = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in {cells!r}:
    shell.run_cell(cell).raise_error()
"""
    program = f"import os; os.environ['IPYTHONDIR'] = {str(tmp_path)!r}\n{program}"
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines()[-1] == "3.0"
