"""Which rule serves a function."""

import os
import subprocess
import sys

import numpy as np
import pytest

from plait import rules
from plait.rules.engine import generation

PLUG_IN = """
import numpy as np
from plait import rules
rules.scalar_rule(np.sin, 2.0)
rules.scalar_rule(np.cos, 2.0)
"""

PROGRAM = """
import numpy as np
from plait import rules
rules.scalar_rule(np.cos, 3.0)
print([float(rules.rule_for(f)(0.0)[1](1.0)[0]()) for f in (np.tan, np.sin, np.cos)])
"""


def run_with_plug_in(folder, source):
    metadata = folder / "sample-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: sample\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[plait.rules]\nsample = sample\n")
    (folder / "sample.py").write_text(source)
    variables = {**os.environ, "PYTHONPATH": str(folder)}
    return subprocess.run(
        [sys.executable, "-c", PROGRAM], env=variables, capture_output=True, text=True
    )


def test_a_program_outranks_a_plug_in_which_outranks_plait(tmp_path):
    assert run_with_plug_in(tmp_path, PLUG_IN).stdout.strip() == "[1.0, 2.0, 3.0]"


def test_a_broken_plug_in_is_named(tmp_path):
    assert "plug-in 'sample'" in run_with_plug_in(tmp_path, "import no_such_module").stderr


def test_a_later_rule_replaces_one_that_was_looked_up():
    f = rules.primitive(lambda x: x)
    assert rules.rule_for(f) is None
    rules.scalar_rule(f, 1.0)
    first, before = rules.rule_for(f), generation()
    rules.scalar_rule(f, 2.0)
    assert rules.rule_for(f) is not first
    assert generation() != before


def test_only_plaits_own_rules_are_built_in():
    f = rules.primitive(np.sin)
    rules.scalar_rule(f, lambda x, y: np.cos(x))
    assert rules.rule_for(np.sin).is_builtin
    assert not rules.rule_for(f).is_builtin


def test_an_unhashable_callable_has_no_rule():
    class Unhashable:
        __hash__ = None

    assert rules.rule_for(Unhashable()) is None


@pytest.mark.parametrize("decorator", [rules.rrule, rules.composite, rules.non_differentiable])
def test_a_rule_must_be_for_a_function(decorator):
    with pytest.raises(TypeError, match="takes the function"):
        decorator("sin")
