"""Turning a routine into an object file that runs without numba.

The file exports the routine itself, and an entry ``void(words, start, stop, scratch)`` that reads
the other arguments from a list of 64-bit words. So any thread can run any routine in the same way.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types

from .._runtime._target import target
from ._calls import emit_call, function_type
from ._language import I64, OPTIONS, Builder, PointerType, signature_of
from ._memory import advance, data_of

ENTRY = ir.FunctionType(ir.VoidType(), [I64.as_pointer(), I64, I64, ir.FloatType().as_pointer()])


def compile_routine(routine: Callable[..., None], symbol: str) -> tuple[str, bytes]:
    """Give the `struct` format of a routine's words, and its object file."""
    parameters = signature_of(routine).args
    compiled = numba.njit(parameters, **OPTIONS)(routine)
    module = llvm.parse_assembly(compiled.inspect_llvm(parameters))

    # numba's names are unique in one process only, and this code will meet that of others.
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration:
            value.linkage = "internal"
    exported = module.get_function(compiled.overloads[parameters].fndesc.mangled_name)
    exported.name = symbol
    exported.linkage = "external"

    module.link_in(llvm.parse_assembly(str(_entry(routine, symbol, module))))
    layout = "".join("d" if kind == types.float32 else "q" for kind in parameters[3:])
    return layout, target().machine().emit_object(module)


def _entry(routine: Callable[..., None], symbol: str, beside: Any) -> Any:
    module = ir.Module()
    module.triple, module.data_layout = beside.triple, beside.data_layout
    callee = ir.Function(module, function_type(routine), symbol)
    entry = ir.Function(module, ENTRY, f"{symbol}_entry")
    builder = ir.IRBuilder(entry.append_basic_block())
    words, *common = entry.args
    arguments = [
        _decode(builder, builder.load(advance(builder, words, index)), kind, callee.args[5 + index])
        for index, kind in enumerate(signature_of(routine).args[3:])
    ]
    emit_call(builder, routine, callee, *common, *arguments)
    builder.ret_void()
    return module


def _decode(builder: Builder, word: Any, kind: Any, parameter: Any) -> Any:
    if kind == types.float32:
        return builder.fptrunc(builder.bitcast(word, ir.DoubleType()), parameter.type)
    if kind == types.boolean:
        return builder.icmp_unsigned("!=", word, I64(0))
    if not isinstance(kind, PointerType):
        return word

    # The word is an array's `id`, or 0 for None.
    before = builder.block
    with builder.if_then(builder.icmp_unsigned("!=", word, I64(0))):
        present = builder.bitcast(data_of(builder, word), parameter.type), builder.block
    data = builder.phi(parameter.type)
    data.add_incoming(parameter.type(None), before)
    data.add_incoming(*present)
    return data
