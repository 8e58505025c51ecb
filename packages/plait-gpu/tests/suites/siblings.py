"""The other packages' own tables of cases, so that a case added there runs on the GPU too."""

import importlib
import sys
import types
from pathlib import Path

PACKAGES = Path(__file__).parents[3]


def module_of(package, module):
    """Import a module of a package's tests, such as ``"layers.test_layer_contract"`` of "nn"."""
    root = f"tests_of_{package}"
    if root not in sys.modules:
        sys.modules[root] = types.ModuleType(root)
        sys.modules[root].__path__ = [str(PACKAGES / f"plait-{package}" / "tests")]
    return importlib.import_module(f"{root}.{module}")


def modules_of(package, folder):
    tests = PACKAGES / f"plait-{package}" / "tests"
    paths = [path.relative_to(tests) for path in sorted((tests / folder).rglob("test_*.py"))]
    return [module_of(package, ".".join(path.with_suffix("").parts)) for path in paths]
