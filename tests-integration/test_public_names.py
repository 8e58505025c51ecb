"""Programs keep working: no public name or argument is removed or changed."""

import ast
import importlib
import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parent.parent
TOOL = runpy.run_path(str(ROOT / "tools" / "public_names.py"))


def test_every_recorded_name_is_there_with_its_signature():
    recorded, current = set(TOOL["RECORD"].read_text().splitlines()), set(TOOL["public_names"]())
    assert not recorded - current, (
        "These were promised. Put them back or, if they only gained optional arguments, "
        "record that: python tools/run.py record"
    )
    assert not current - recorded, "If users need these, record them: python tools/run.py record"


def names_used(path, modules):
    """The dotted names that a file imports, or reads from one of those modules."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    imported = {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and not node.level:
            imported |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
        elif isinstance(node, ast.Import):
            imported |= {a.asname or a.name: a.name for a in node.names}
    yield from imported.values()

    for node in nodes:
        if isinstance(node, ast.Attribute):
            head, dot, rest = ast.unparse(node.value).partition(".")
            if (owner := imported.get(head, head) + dot + rest) in modules:
                yield f"{owner}.{node.attr}"


def test_packages_and_examples_use_only_the_public_names_of_other_packages():
    modules = TOOL["public_modules"]()
    public = {*modules, *(line.partition("(")[0] for line in TOOL["public_names"]())}
    owners = dict.fromkeys(ROOT.glob("docs/examples/**/*.py"))
    for package in ROOT.glob("packages/*/src/plait/*"):
        owners |= dict.fromkeys(package.rglob("*.py"), package.name)

    private = [
        f"{path.relative_to(ROOT)} uses {name}"
        for path, owner in owners.items()
        for name in names_used(path, modules)
        if name.startswith("plait.") and name.split(".")[1] != owner and name not in public
    ]
    assert not private


def test_the_reference_shows_every_module_that_has_public_names():
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    shown = set(re.findall(r"^::: (\S+)", pages, re.MULTILINE))
    for module in TOOL["public_modules"]():
        if importlib.import_module(module).__all__ and ".scipy." not in module:  # SciPy's own.
            assert module in shown
