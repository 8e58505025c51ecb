"""Turning a routine into an object file that runs without numba.

The file exports three functions. One is the routine. Its *entry* takes the arguments after
`scratch` as a list of words, so that any thread can run any routine in the same way. Its *method*
is what Python calls, as a built-in function, which costs a small part of what ctypes would.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types

from plait import jit

from ._calls import ENTRY, emit_call, function_type
from ._internals import HIDDEN, compiled_name
from ._language import I32, I64, OPTIONS, Builder, PointerType, intrinsic, signature_of
from ._memory import advance

_WORDS = I64.as_pointer()
_OBJECT = _WORDS
_METHOD = ir.FunctionType(_OBJECT, [_OBJECT, _OBJECT.as_pointer(), I64])
_COMMON = 3  # Every routine begins with `start`, `stop` and `scratch`.


def compile_routine(routine: Callable[..., None], symbol: str) -> bytes:
    parameters = signature_of(routine).args
    compiled = numba.njit(parameters, **OPTIONS)(routine)
    module = llvm.parse_assembly(compiled.inspect_llvm(parameters))

    # numba's names differ from process to process, so the routine is given one of its own.
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration:
            value.linkage = "internal"
    exported = module.get_function(compiled_name(compiled, parameters))
    exported.name = symbol
    exported.linkage = "external"

    doors = ir.Module()
    doors.triple, doors.data_layout = module.triple, module.data_layout
    _define_method(_define_entry(doors, routine, symbol), parameters, symbol)
    module.link_in(llvm.parse_assembly(str(doors)))
    machine_code: bytes = jit.target().machine(level=3).emit_object(module)
    return machine_code


def _define_entry(module: Any, routine: Callable[..., None], symbol: str) -> Any:
    callee = ir.Function(module, function_type(routine), symbol)
    entry = ir.Function(module, ENTRY, f"{symbol}_entry")
    builder = ir.IRBuilder(entry.append_basic_block())
    words, *common = entry.args
    own = [
        builder.load(builder.bitcast(advance(builder, words, index), parameter.type.as_pointer()))
        for index, parameter in enumerate(callee.args[HIDDEN + _COMMON :])
    ]
    emit_call(builder, routine, callee, *common, *own)
    builder.ret_void()
    return entry


def _define_method(entry: Any, parameters: Any, symbol: str) -> None:
    """Define ``method(board, start, stop, scratch, ...)``, whose `self` is NumPy's array type.

    With a board, the job is handed to the entry whose address is the board's first word.
    """
    method = ir.Function(entry.module, _METHOD, f"{symbol}_method")
    builder = ir.IRBuilder(method.append_basic_block())
    array_type, objects, count = method.args
    kinds = [PointerType(types.int64), *parameters]
    words, posting = builder.alloca(I64, len(kinds)), builder.alloca(I64, 3)

    with builder.if_then(builder.icmp_signed("!=", count, I64(len(kinds))), likely=False):
        intrinsic(builder, "PyErr_BadArgument", I32)
        builder.ret(_OBJECT(None))
    values = []
    for index, kind in enumerate(kinds):
        given = builder.load(advance(builder, objects, index))
        values.append(_unbox(builder, given, kind, array_type))
        slot = builder.bitcast(advance(builder, words, index), values[-1].type.as_pointer())
        builder.store(values[-1], slot)
    error = intrinsic(builder, "PyErr_Occurred", _OBJECT)
    with builder.if_then(builder.icmp_unsigned("!=", error, _OBJECT(None)), likely=False):
        builder.ret(_OBJECT(None))

    board, start, stop, scratch = values[: 1 + _COMMON]
    common = start, stop, builder.inttoptr(scratch, ENTRY.args[-1])
    job = advance(builder, words, 1 + _COMMON)
    state = intrinsic(builder, "PyEval_SaveThread", _OBJECT)
    with builder.if_else(builder.icmp_unsigned("==", board, I64(0))) as (alone, shared):
        with alone:
            builder.call(entry, [job, *common])
        with shared:
            notice = board, builder.ptrtoint(entry, I64), builder.ptrtoint(job, I64)
            for index, word in enumerate(notice):
                builder.store(word, advance(builder, posting, index))
            leader = builder.load(builder.inttoptr(board, entry.type.as_pointer()))
            builder.call(leader, [posting, *common])
    intrinsic(builder, "PyEval_RestoreThread", ir.VoidType(), state)
    builder.ret(intrinsic(builder, "PyLong_FromLongLong", _OBJECT, I64(0)))


def _unbox(builder: Builder, given: Any, kind: Any, array_type: Any) -> Any:
    """Emit the conversion of a Python object. An array gives its address, and None gives 0."""
    if kind == types.float32:
        double = intrinsic(builder, "PyFloat_AsDouble", ir.DoubleType(), given)
        return builder.fptrunc(double, ir.FloatType())
    if kind == types.boolean:
        return builder.trunc(intrinsic(builder, "PyObject_IsTrue", I32, given), ir.IntType(8))
    if not isinstance(kind, PointerType):
        return intrinsic(builder, "PyLong_AsLongLong", I64, given)

    before, layout = builder.block, jit.array_layout()
    own_type = builder.load(advance(builder, given, layout.type))
    with builder.if_then(builder.icmp_unsigned("==", own_type, builder.ptrtoint(array_type, I64))):
        present = builder.load(advance(builder, given, layout.data)), builder.block
    address = builder.phi(I64)
    address.add_incoming(I64(0), before)
    address.add_incoming(*present)
    return address
