"""Getting a routine's machine code: from the disk cache, or else from the compiler."""

import ctypes
import functools
import hashlib
import importlib
import logging
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plait.devices.extend import loading_lock

from ._target import target

_PACKAGE = "plait.cpu"
_ROOT = Path(__file__).parent.parent
_FASTCALL = 0x80
_DIGEST_SIZE = hashlib.sha256().digest_size


def _read_sources() -> dict[Path, bytes]:
    patterns = "_runtime/_target.py", "_simd/*.py", "_routines/*.py"
    return {path: path.read_bytes() for each in patterns for path in sorted(_ROOT.glob(each))}


_SOURCES = _read_sources()
_logger = logging.getLogger(_PACKAGE)
_loaded: dict[tuple[Any, ...], "Code"] = {}


class Code(NamedTuple):
    """A routine in memory."""

    method: Callable[..., object]
    """Takes a team's board or None, and then the routine's arguments. It drops the GIL."""
    entry: int
    """The address by which a team runs it."""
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


def cache_directory() -> Path:
    """Give the folder that holds compiled kernels. It is safe to delete.

    >>> cache_directory().name
    'plait-cpu'
    """
    import platformdirs

    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()
    return Path(os.path.expanduser(root), "plait-cpu")


def _link(name: str, variant: tuple[str | int, ...]) -> Code:
    import llvmlite.binding as llvm

    module, _, function = name.rpartition(".")
    source = _SOURCES[_ROOT.joinpath(*module.split(".")).with_suffix(".py")]
    identity = hashlib.sha256(_foundations() + source + repr((name, variant)).encode())
    symbol = f"{function}_{identity.hexdigest()[:24]}"
    path = cache_directory() / symbol

    contents = _read(path)
    if contents is None:
        _announce()
        contents = _compile(module, function, variant, symbol)
        _write(path, contents)

    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(contents))
    engine.finalize_object()
    method, entry, address = (
        engine.get_function_address(symbol + suffix) for suffix in ("_method", "_entry", "")
    )
    return Code(_built_in(function, method), entry, address)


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
    from .._simd._compiler import compile_routine

    routine = getattr(importlib.import_module(f"{_PACKAGE}.{module}"), function)
    if _read_sources() != _SOURCES:  # The new code would get the old code's arguments and name.
        raise ImportError("plait.cpu was changed after this program imported it. Start it again.")
    return compile_routine(routine(*variant) if variant else routine, symbol)


@functools.cache
def _foundations() -> bytes:
    """Digest all that decides a routine's machine code, apart from its own source."""
    import llvmlite

    shared = [source for path, source in _SOURCES.items() if path.parent.name != "_routines"]
    setting = repr((target(), llvmlite.__version__, object.__basicsize__)).encode()
    return hashlib.sha256(b"".join([setting, *shared])).digest()


@functools.cache
def _engine() -> Any:
    import llvmlite.binding as llvm

    return _immortal(llvm.create_mcjit_compiler(llvm.parse_assembly(""), target().machine()))


@functools.cache
def _announce() -> None:
    _logger.warning("plait.cpu is compiling kernels, and will keep them in %s.", cache_directory())


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, contents = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
    return contents if hashlib.sha256(contents).digest() == digest else None


def _write(path: Path, contents: bytes) -> None:
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial.write_bytes(hashlib.sha256(contents).digest() + contents)
        partial.replace(path)
    except OSError as error:
        _report_unwritable(path.parent, error.strerror)


@functools.cache
def _report_unwritable(directory: Path, reason: str | None) -> None:
    _logger.warning(
        "plait.cpu cannot write to %s (%s), so every run will compile again. "
        "Set NUMBA_CACHE_DIR to a folder that it can write to.",
        directory,
        reason,
    )
