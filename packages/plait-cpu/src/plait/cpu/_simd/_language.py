"""The types that routines use, and the two ways to define an operation on them.

A function's annotations are its signature: `int` is 64 bits and `float` is 32.
"""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import numba
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, lower_cast, models, register_model

from .._registers import registers
from ._internals import define

Function = TypeVar("Function", bound=Callable[..., Any])
Builder = Any

LANES = registers().lanes
I32 = ir.IntType(32)
I64 = ir.IntType(64)
VECTOR = ir.VectorType(ir.FloatType(), LANES)
MASK = ir.VectorType(ir.IntType(1), LANES)
OPTIONS = {
    "error_model": "numpy",
    "boundscheck": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


class RegisterType(types.Type):  # type: ignore[misc]
    """A value that lives in one SIMD register."""


class PointerType(types.CPointer):  # type: ignore[misc]
    """A pointer that, unlike numba's own, can be moved by adding to it."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"plait_pointer({dtype})"


vector_type = RegisterType("plait_vector")
mask_type = RegisterType("plait_mask")
register_model(PointerType)(models.PointerModel)
register_model(RegisterType)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, VECTOR if kind == vector_type else MASK
    )
)

Vector = Annotated[Any, vector_type]
Mask = Annotated[Any, mask_type]
Floats = Annotated[Any, PointerType(types.float32)]
Ints = Annotated[Any, PointerType(types.int64)]
Bytes = Annotated[Any, PointerType(types.uint8)]

_SCALARS = {int: types.int64, float: types.float32, bool: types.boolean, None: types.none}


def signature_of(function: Callable[..., Any]) -> Any:
    """Read numba's signature from a function's annotations."""
    found = {
        name: _SCALARS[hint] if hint in _SCALARS else typing.get_args(hint)[1]
        for name, hint in inspect.get_annotations(function).items()
        if hint is not Builder
    }
    return found.pop("return")(*found.values())


def inline(function: Function) -> Function:
    """Mark a Python function that routines call. It is compiled into each of them."""
    return typing.cast(Function, numba.njit(forceinline=True, **OPTIONS)(function))


def instruction(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by the LLVM code for it.

    A routine calls it without the first argument, the builder. Other instructions pass theirs.
    """
    signature = signature_of(emit)
    define(emit, lambda given: signature if len(given) == len(signature.args) else None)
    lower(emit, signature.args, emit)
    return emit


def lower(function: Any, parameters: Any, emit: Callable[..., Any]) -> None:
    """Tell numba how to emit a call whose arguments have these types."""

    def generate(context: Any, builder: Builder, signature: Any, arguments: Any) -> Any:
        result = emit(builder, *arguments)
        return context.get_dummy_value() if result is None else result

    lower_builtin(function, *parameters)(generate)


def intrinsic(builder: Builder, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)


def broadcast(builder: Builder, scalar: Any) -> Any:
    """Repeat a scalar of any type in every lane."""
    blank = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    first = builder.insert_element(blank, scalar, I32(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(I32, LANES)(None))


def _number_to_vector(context: Any, builder: Builder, source: Any, _: Any, value: Any) -> Any:
    return broadcast(builder, context.cast(builder, value, source, types.float32))


for _number in (types.Float, types.Integer, types.IntegerLiteral):
    lower_cast(_number, vector_type)(_number_to_vector)
