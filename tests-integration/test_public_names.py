"""Programs keep working: no public name or argument is removed or changed."""

import ast
import runpy
from pathlib import Path

ROOT = Path(__file__).parent.parent
TOOL = runpy.run_path(str(ROOT / "tools" / "public_names.py"))


def test_every_recorded_name_is_there_with_its_signature():
    recorded, current = set(TOOL["RECORD"].read_text().splitlines()), set(TOOL["public_names"]())
    assert not recorded - current, (
        "These were promised. Only an added optional argument may differ."
    )
    assert not current - recorded, "If users need these, record them: python tools/run.py record"


def test_packages_use_only_each_others_public_names():
    modules, names = TOOL["public_modules"](), TOOL["public_names"]()
    public = {*modules, *(line.partition("(")[0] for line in names)}
    for path in ROOT.glob("packages/*/src/**/*.py"):
        own = path.relative_to(ROOT).parts[4]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and not node.level:
                used = [f"{node.module}.{alias.name}" for alias in node.names]
            elif isinstance(node, ast.Import):
                used = [alias.name for alias in node.names]
            else:
                continue
            for name in used:
                if name.startswith("plait.") and name.split(".")[1] != own:
                    assert name in public, f"{path.relative_to(ROOT)} imports {name}"
