"""Letting other processes use this checkout's plait, with nothing installed or fetched."""

import os
import re
import tomllib
from importlib.util import find_spec
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

_COMPILER = ("plait-compiler", "plait-jit")


def paths_of_checkout(scratch: Path) -> list[str]:
    """What such a process needs on its path. ``scratch`` gets the packages' metadata."""
    paths = [scratch, ROOT]
    for folder, project in _projects().items():
        paths.append(folder / "src")
        _write_metadata(project, scratch)
    return [*map(str, paths)]


def variables_for_checkout(scratch: Path) -> dict[str, str]:
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join([*paths_of_checkout(scratch), *inherited])}


def missing_modules() -> list[str]:
    """The libraries that plait or its tests need, and that cannot be found."""
    tools = ["cupy", "hypothesis", "ml_dtypes", "pytest", "torch"]
    return _missing([*tools, *(x for p in _projects().values() for x in p["dependencies"])])


def _missing(requirements: list[str]) -> list[str]:
    names = {re.split(r"[^\w-]", need)[0] for need in requirements if not need.startswith("plait")}
    return sorted(name for name in names if find_spec(name) is None)


def _projects() -> dict[Path, Any]:
    """The CPU's kernels are left out, and so is the compiler if it lacks a library."""
    projects = {
        path.parent: tomllib.loads(path.read_text())["project"]
        for path in sorted(ROOT.glob("packages/plait-*/pyproject.toml"))
    }
    needs = [
        need for name in _COMPILER for need in projects[ROOT / "packages" / name]["dependencies"]
    ]
    left_out = ("plait-cpu", *_COMPILER) if _missing(needs) else ("plait-cpu",)
    return {folder: project for folder, project in projects.items() if folder.name not in left_out}


def _write_metadata(project: Any, scratch: Path) -> None:
    """Engines and devices are found by their entry points, which an installer would list."""
    name, version = project["name"], project["version"]
    folder = scratch / f"{name.replace('-', '_')}-{version}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    lines = []
    for group, points in project.get("entry-points", {}).items():
        lines += [f"[{group}]", *(f"{key} = {target}" for key, target in points.items())]
    (folder / "entry_points.txt").write_text("\n".join(lines))
