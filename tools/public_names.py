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
    is_ours = str(getattr(value, "__module__", "")).startswith("plait.")
    if isinstance(value, ModuleType) or not (callable(value) and is_ours):
        yield name
    elif not isinstance(value, type):
        yield name + _signature(value)
    else:
        members: dict[str, Any] = {}
        for base in reversed(value.__mro__):
            members |= vars(base) if base.__module__.startswith("plait.") else {}
        yield name
        for key, member in sorted(members.items()):
            if key in ("__init__", "__call__") or not key.startswith("_"):
                is_method = inspect.isfunction(member) and member.__module__ != "typing"
                if is_method or not key.startswith("_"):
                    yield f"{name}.{key}{_signature(member) if is_method else ''}"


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
