"""Calling one routine from another, by the address of its machine code."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from ._internals import HIDDEN, compiled_type, define
from ._language import I64, Builder, lower, signature_of

ENTRY = ir.FunctionType(ir.VoidType(), [I64.as_pointer(), I64, I64, ir.FloatType().as_pointer()])
"""The type that every routine's entry has: ``(words, start, stop, scratch)``."""


def function_type(routine: Callable[..., None]) -> Any:
    """Give the LLVM type of a compiled routine, under numba's calling convention."""
    return compiled_type(signature_of(routine).args)


def emit_call(builder: Builder, routine: Callable[..., None], callee: Any, *values: Any) -> None:
    """Emit a call of a compiled routine. Routines raise nothing, so its status is dropped."""
    kind = function_type(routine)
    with builder.goto_entry_block():
        slots = [builder.alloca(slot.pointee) for slot in kind.args[:HIDDEN]]
    arguments = [
        builder.zext(value, parameter) if value.type == ir.IntType(1) else value
        for value, parameter in zip(values, kind.args[HIDDEN:], strict=True)
    ]
    builder.call(callee, [*slots, *arguments])


def by_address(routine: Callable[..., None]) -> Callable[..., Any]:
    """Make an instruction that takes a routine's address and then its arguments, and calls it."""
    signature = types.none(types.int64, *signature_of(routine).args)

    def call(builder: Builder, address: Any, *values: Any) -> None:
        callee = builder.inttoptr(address, function_type(routine).as_pointer())
        emit_call(builder, routine, callee, *values)

    define(call, lambda given: signature if len(given) == len(signature.args) else None)
    lower(call, signature.args, call)
    return call
