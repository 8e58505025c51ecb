"""Compiling a module, and keeping the machine code on disk.

The key of the cache is the module's whole text, with the processor and LLVM's version. The text is
written anew from the source in each process, so nothing that could change it can be stale.
"""

import contextlib
import functools
import hashlib
import os
import tempfile
import weakref
from pathlib import Path
from typing import Any

import llvmlite
import platformdirs
from llvmlite import binding as llvm

from plait.devices.extend import loading_lock

from .program import ENTRY
from .text import Module

_MOST_FILES = 2000
_DIGEST_SIZE = hashlib.sha256().digest_size
_SETTINGS = {
    "speed_level": 2,
    # Loops are vectorised already. Leaving them alone makes compiling several times quicker.
    "loop_vectorization": False,
    "loop_unrolling": False,
    "loop_interleaving": False,
    "slp_vectorization": False,
}


class MachineCode:
    """A loaded program, whose entry point is at ``address`` for as long as this object lives."""

    def __init__(self, module: Module, object_code: bytes) -> None:
        for name, address in module.symbols.items():
            llvm.add_symbol(name, address)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(ENTRY)


_loaded: weakref.WeakValueDictionary[str, MachineCode] = weakref.WeakValueDictionary()


@functools.cache
def _processor() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def lanes() -> int:
    """How many float64 numbers to work on at once."""
    return 8 if "+avx512f" in _processor()[1] else 4


def _target_machine() -> Any:
    name, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=2, jit=True)


def machine_code(module: Module) -> MachineCode:
    text = str(module)
    setting = (llvmlite.__version__, llvm.get_process_triple(), _processor(), _SETTINGS)
    key = hashlib.sha256(f"{setting}{text}".encode()).hexdigest()
    with loading_lock:
        if (found := _loaded.get(key)) is None:
            path = cache_folder() / f"{key}.o"
            if (object_code := _read(path)) is None:
                object_code = _compile(text)
                with contextlib.suppress(OSError):  # Without a cache it is only slower.
                    _write(path, object_code)
            found = _loaded[key] = MachineCode(module, object_code)
    return found


def _compile(text: str) -> bytes:
    machine = _target_machine()
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options()
    for name, value in _SETTINGS.items():
        setattr(options, name, value)
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    object_code: bytes = machine.emit_object(module)
    return object_code


def cache_folder() -> Path:
    root = os.environ.get("PLAIT_CACHE_DIR") or platformdirs.user_cache_dir("plait")
    return Path(os.path.expanduser(root), "native")


def _seal(path: Path, object_code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + object_code).digest()


def _read(path: Path) -> bytes | None:
    """A file's machine code, unless it is missing or damaged."""
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    seal, object_code = contents[:_DIGEST_SIZE], contents[_DIGEST_SIZE:]
    return object_code if seal == _seal(path, object_code) else None


def _write(path: Path, object_code: bytes) -> None:
    """Write all at once, so that another process sees the whole file or none."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".o", delete=False) as file:
        file.write(_seal(path, object_code) + object_code)
    os.replace(file.name, path)
    files = list(path.parent.glob("*.o"))
    if len(files) > _MOST_FILES:
        for old in sorted(files, key=os.path.getmtime)[: _MOST_FILES // 2]:
            old.unlink(missing_ok=True)
