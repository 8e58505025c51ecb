"""Whose code a module is."""

import sys
import unicodedata
from types import ModuleType

import pytest

from plait.functors import origins

QUESTIONS = "is_users", "is_plaits", "is_library", "is_standard", "is_array_code"


@pytest.mark.parametrize(
    ("module", "answered_yes"),
    [
        ("__main__", {"is_users"}),
        ("numpyro.infer", {"is_users"}),
        ("plaiting", {"is_users"}),
        (None, {"is_users"}),
        ("plait.nn._module", {"is_plaits", "is_array_code"}),
        ("numpy", {"is_library", "is_array_code"}),
        ("scipy.linalg._basic", {"is_library", "is_array_code"}),
        ("opt_einsum.contract", {"is_library"}),
        ("collections.abc", {"is_library", "is_standard"}),
        ("builtins", {"is_library", "is_standard"}),
        ("_pytest.python", set()),
    ],
)
def test_a_module_is_known_by_the_whole_name_of_its_package(module, answered_yes):
    assert {name for name in QUESTIONS if getattr(origins, name)(module)} == answered_yes


def test_a_file_with_the_name_of_a_standard_module_is_the_users(monkeypatch, tmp_path):
    module = ModuleType("wave")
    module.__file__ = str(tmp_path / "wave.py")
    monkeypatch.setitem(sys.modules, "wave", module)
    assert origins.is_users("wave")
    assert not origins.is_installed("wave")


def test_a_compiled_module_of_python_is_standard():
    assert origins.is_standard(unicodedata.__name__)


def test_an_unknown_library_is_installed_and_is_searched_as_the_users_code_is():
    assert origins.is_installed("pluggy")
    assert origins.is_users("pluggy")


def test_a_warning_points_to_the_line_that_called_plait():
    with pytest.warns(UserWarning, match="Look here") as given:
        origins.warn_user("Look here.")
    assert given[0].filename == __file__
