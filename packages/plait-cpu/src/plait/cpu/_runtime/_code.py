"""Getting a routine's machine code: from the disk cache, or else from the compiler."""

import ctypes
import functools
import hashlib
import importlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plait import jit
from plait.devices.extend import activations, loading_lock

from .._registers import SCRATCH

_PACKAGE = "plait.cpu"
_ROOT = Path(__file__).parent.parent
_FASTCALL = 0x80


def _read_sources() -> dict[Path, bytes]:
    patterns = "_registers.py", "_simd/*.py", "_routines/*.py"
    return {path: path.read_bytes() for each in patterns for path in sorted(_ROOT.glob(each))}


_SOURCES = _read_sources()
_logger = logging.getLogger(_PACKAGE)
_loaded: dict[tuple[Any, ...], "Code"] = {}


class Code(NamedTuple):
    """A routine in memory."""

    method: Callable[..., object]
    """Takes a team's board or None, and then the routine's arguments. It drops the GIL."""
    address: int
    """The address at which other routines call this one."""


def load(name: str, *variant: str | int) -> Code:
    """Load a routine by its dotted name. With a variant, that names a function that makes it."""
    key = (name, *variant)
    if key not in _loaded:
        with loading_lock:
            if key not in _loaded:
                _loaded[key] = _link(name, variant)
    return _loaded[key]


def _link(name: str, variant: tuple[str | int, ...]) -> Code:
    module, _, function = name.rpartition(".")
    source = _SOURCES[_ROOT.joinpath(*module.split(".")).with_suffix(".py")]
    formulas = [activations[part] for part in variant if part in activations]
    identity = _foundations() + source + repr((name, variant, formulas)).encode()
    symbol = f"plait_{function}"
    code = _immortal(jit.load_object(identity, lambda: _compile(module, function, variant, symbol)))
    if code.cache_error:
        _report_unwritable(jit.cache_directory(), code.cache_error)
    return Code(_built_in(function, code.address(f"{symbol}_method")), code.address(symbol))


class _MethodDefinition(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _built_in(name: str, address: int) -> Any:
    definition = _immortal(_MethodDefinition(name.encode(), address, _FASTCALL, None))
    kind = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    make = kind(("PyCFunction_NewEx", ctypes.pythonapi))
    return make(ctypes.addressof(definition), np.ndarray, None)


def _immortal(value: Any) -> Any:
    """Keep an object even through the interpreter's exit, when a worker may still be running."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def _compile(module: str, function: str, variant: tuple[str | int, ...], symbol: str) -> bytes:
    _announce()
    from .._simd._compiler import compile_routine

    routine = getattr(importlib.import_module(f"{_PACKAGE}.{module}"), function)
    if _read_sources() != _SOURCES:  # The new code would get the old code's arguments and name.
        raise ImportError("plait.cpu was changed after this program imported it. Start it again.")
    return compile_routine(routine(*variant) if variant else routine, symbol)


@functools.cache
def _foundations() -> bytes:
    """Digest what decides a routine's machine code, apart from its own source and the target."""
    shared = [source for path, source in _SOURCES.items() if path.parent.name != "_routines"]
    setting = repr((jit.array_layout(), SCRATCH)).encode()
    return hashlib.sha256(b"".join([setting, *shared])).digest()


@functools.cache
def _announce() -> None:
    folder = jit.cache_directory()
    _logger.warning("plait.cpu is compiling kernels, and will keep them in %s.", folder)


@functools.cache
def _report_unwritable(directory: Path, reason: str) -> None:
    _logger.warning(
        "plait.cpu cannot write to %s (%s), so every run will compile again. "
        "Set PLAIT_CACHE_DIR to a folder that it can write to.",
        directory,
        reason,
    )
