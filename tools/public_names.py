"""List plait's public names with their signatures. Run it to record them: see contributing.md."""

import importlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).parent.parent
RECORD = ROOT / "tests-integration" / "public_names.txt"


def public_modules() -> list[str]:
    """Every module with no underscore at the start of any part of its name."""
    names = []
    for source in ROOT.glob("packages/*/src"):
        for path in source.rglob("*.py"):
            parts = [
                part
                for part in path.relative_to(source).with_suffix("").parts
                if part != "__init__"
            ]
            if not any(part.startswith("_") for part in parts):
                names.append(".".join(parts))
    return sorted(names)


def public_names() -> list[str]:
    lines: list[str] = []
    for module in map(importlib.import_module, public_modules()):
        for name in sorted(module.__all__):
            lines += _describe(f"{module.__name__}.{name}", getattr(module, name))
    return lines


def _describe(name: str, value: Any) -> Iterator[str]:
    is_ours = str(getattr(inspect.unwrap(value), "__module__", "")).startswith("plait.")
    if isinstance(value, ModuleType) or not (callable(value) and is_ours):
        yield name
    elif not isinstance(value, type):
        yield name + _signature(value)
    else:
        yield name
        yield from (f"{name}.{member}" for member in _members(value))


def _members(cls: type) -> Iterator[str]:
    """Those that plait defines, in the class or in a base."""
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("plait."):
            members |= vars(base)
    for name, member in sorted(members.items()):
        member = getattr(member, "__func__", member)  # A class method, or a static one.
        is_method = inspect.isfunction(member) and member.__module__ != "typing"
        if not name.startswith("_") or (is_method and name in ("__init__", "__call__")):
            yield name + _signature(member) if is_method else name


def _signature(f: Any) -> str:
    """Without annotations, and with defaults that read the same in every process."""
    parameters = []
    for parameter in inspect.signature(f).parameters.values():
        default = parameter.default
        if not (
            default is parameter.empty or isinstance(default, int | float | str | tuple | None)
        ):
            default = getattr(default, "__name__", type(default).__name__)
        parameters.append(parameter.replace(default=default, annotation=parameter.empty))
    return str(inspect.Signature(parameters))


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in public_names()))
