"""Getting machine code into memory: from there, from the disk, or else from a compiler."""

import hashlib
import weakref
from collections.abc import Callable, Mapping

from plait.devices.extend import loading_lock

from . import _cache
from ._target import binding, target

_TUNING = {
    "speed_level": 2,
    # plait writes its own vector loops. Leaving them alone makes compiling several times quicker.
    "loop_vectorization": False,
    "loop_unrolling": False,
    "loop_interleaving": False,
    "slp_vectorization": False,
}


class MachineCode:
    """An object file in memory. Its addresses are good for as long as this object lives.

    Attributes:
        cache_error: What kept it from being written to the cache, if anything did.
    """

    def __init__(self, object_code: bytes, symbols: Mapping[str, int]) -> None:
        llvm = binding()
        for name, address in symbols.items():
            llvm.add_symbol(name, address)
        empty = llvm.parse_assembly("")
        self._engine = llvm.create_mcjit_compiler(empty, target().machine())
        self._engine.remove_module(empty)  # Compiling even this takes longer than all the rest.
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
        self._engine.finalize_object()
        self.cache_error: str | None = None

    def address(self, name: str) -> int:
        """Give the address of a function or a variable that it exports."""
        with loading_lock:  # A fork that began before plait.jit was imported waits for no other.
            address = int(self._engine.get_function_address(name))
        if not address:
            raise LookupError(f"The machine code exports no function named {name!r}.")
        return address


_loaded: weakref.WeakValueDictionary[str, MachineCode] = weakref.WeakValueDictionary()


def load_module(text: str, symbols: Mapping[str, int] | None = None) -> MachineCode:
    """Load a module of LLVM assembly, which is compiled only if the cache lacks that very text.

    ``symbols`` has the address of each outside name that it uses, other than the C library's.
    A name must mean the same to every module in the process.

    >>> import ctypes
    >>> code = load_module("define i32 @seven() { ret i32 7 }")
    >>> ctypes.CFUNCTYPE(ctypes.c_int32)(code.address("seven"))()
    7
    """
    return load_object(f"{_TUNING}{text}".encode(), lambda: _compile(text), symbols)


def load_object(
    identity: bytes, make: Callable[[], bytes], symbols: Mapping[str, int] | None = None
) -> MachineCode:
    """Load the object file that ``make`` gives, and call that only if the cache lacks it.

    ``identity`` must hold all that decides the file, but for the target and LLVM's version.
    """
    with loading_lock:
        import llvmlite

        key = hashlib.sha256(repr((target(), llvmlite.__version__)).encode() + identity).hexdigest()
        if (code := _loaded.get(key)) is None:
            kept = _cache.read(key)
            object_code = kept or make()
            code = _loaded[key] = MachineCode(object_code, symbols or {})
            if kept is None:
                try:
                    _cache.write(key, object_code)
                except OSError as error:  # Without a cache it is only slower.
                    code.cache_error = error.strerror
    return code


def _compile(text: str) -> bytes:
    llvm, machine = binding(), target().machine()
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options()
    for name, value in _TUNING.items():
        setattr(options, name, value)
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    object_code: bytes = machine.emit_object(module)
    return object_code
