"""The operations of the typed form as LLVM instructions, on single numbers or on vectors."""

import ctypes
from collections.abc import Sequence

from plait.jit import special_function

from .._ir import BOOL, F32, F64, INT, Atom, Builder, DType
from .._ir.operations import BY_C_LIBRARY, BY_POLYNOMIAL, COMPOSED, neutral
from .._ir.statements import Assign
from .elementary import POLYNOMIALS
from .special import SPECIAL_POLYNOMIALS
from .symbols import fortran_table
from .text import Function, Value, literal, suffix_of, type_of

_PURE = "nounwind willreturn memory(none)"
_ON_FLOATS = {
    "add": "fadd",
    "accumulate": "fadd nsz contract",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "less": "fcmp olt",
    "less_equal": "fcmp ole",
    "equal": "fcmp oeq",
    "not_equal": "fcmp une",
}
_ON_INTEGERS = {  # A "?" becomes "s" for a signed type, and "u" for an unsigned one.
    "add": "add",
    "accumulate": "add",
    "subtract": "sub",
    "multiply": "mul",
    "less": "icmp ?lt",
    "less_equal": "icmp ?le",
    "equal": "icmp eq",
    "not_equal": "icmp ne",
    "within": "icmp ult",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "left_shift": "shl",
    "right_shift": "ashr",
}
_INTRINSICS = {
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    "absolute": "fabs",
    "multiply_add": "fmuladd",
    "fused_multiply_add": "fma",
}
_C_LIBRARY = {
    **{name: name.replace("arc", "a") for name in BY_C_LIBRARY | POLYNOMIALS.keys()},
    "power": "pow",
}
# For one number, tables and branches beat a polynomial.
_QUICKER_IN_C = ("exp", "log", "power", *COMPOSED, *SPECIAL_POLYNOMIALS)


def operation(
    out: Function, name: str, args: Sequence[Value], dtype: DType, mask: Value | None = None
) -> Value:
    """Write an operation. Lanes outside the mask may get any value."""
    x, last = args[0], args[-1]
    zero = literal(0, last.dtype, last.lanes)
    match name:
        case "copy":
            return x
        case "cast":
            return cast(out, x, dtype)
        case "reinterpret":
            return out.value(f"bitcast {x} to {type_of(dtype, x.lanes)}", dtype, x.lanes)
        case "address":  # In elements.
            return out.binary("udiv", out.value(f"ptrtoint {x} to i64"), x.dtype.itemsize)
        case "is_linked":
            return out.value(f"icmp ne {fortran_routine(out, x)}, null", BOOL)
        case "select":
            return out.select(*args)
        case "gate" if x.dtype == BOOL:
            return out.select(x, last, zero)
        case "gate" | "pull":
            is_stopped = out.binary("fcmp oeq", x if name == "gate" else last, zero)
            return out.select(is_stopped, zero, out.binary("fmul", x, last))
        case "push":
            is_stopped = out.binary("or", *[out.binary("fcmp oeq", arg, zero) for arg in args])
            return out.select(is_stopped, zero, out.binary("fmul", x, last))
        case "minimum" | "maximum":
            wins = operation(out, "less", args if name == "minimum" else args[::-1], BOOL)
            if dtype.kind == "f":
                wins = out.binary("or", wins, out.binary("fcmp uno", x, x))
            return out.select(wins, x, last)
    if x.dtype.kind == "f" and x.type != "ptr":
        return _on_floats(out, name, args, mask)
    return _on_integers(out, name, args)


def fortran_routine(out: Function, place: Value) -> Value:
    """Load an address from the table of BLAS and LAPACK."""
    out.module.symbols["plait_fortran"] = ctypes.addressof(fortran_table)
    out.module.parts["plait_fortran"] = "@plait_fortran = external global ptr"
    entry = out.advanced(Value("ptr", "@plait_fortran"), place, ctypes.sizeof(ctypes.c_void_p))
    return out.like(entry, f"load ptr, {entry}")


def cast(out: Function, x: Value, dtype: DType) -> Value:
    source = x.dtype
    if source == dtype:
        return x
    if dtype == BOOL:
        return operation(out, "not_equal", [x, literal(0, source, x.lanes)], BOOL)
    if source.kind == "f" and dtype.kind == "f":
        instruction = "fpext" if dtype == F64 else "fptrunc"
    elif source.kind == "f":
        whole = out.value(f"fptosi {x} to {type_of(INT, x.lanes)}", INT, x.lanes)
        return cast(out, out.like(whole, f"freeze {whole}"), dtype)
    elif dtype.kind == "f":
        instruction = "sitofp" if source.kind == "i" else "uitofp"
    elif source != BOOL and dtype.itemsize <= source.itemsize:
        instruction = "trunc" if dtype.itemsize < source.itemsize else "bitcast"
    else:
        instruction = "sext" if source.kind == "i" else "zext"
    return out.value(f"{instruction} {x} to {type_of(dtype, x.lanes)}", dtype, x.lanes)


def _on_integers(out: Function, name: str, args: Sequence[Value]) -> Value:
    x, last = args[0], args[-1]
    zero = literal(0, x.dtype, x.lanes)
    match name:
        case "negative":
            return out.binary("sub", zero, x)
        case "invert":
            return out.binary("xor", x, -1)
        case "absolute":
            return out.select(
                operation(out, "less", [x, zero], BOOL), out.binary("sub", zero, x), x
            )
        case "fits":
            product = out.binary("fmul", cast(out, x, F64), cast(out, last, F64))
            return out.binary("fcmp olt", operation(out, "absolute", [product], F64), 2.0**59)
        case "floor_divide" | "remainder" | "fmod":
            return cast(out, _divided(out, name, cast(out, x, INT), cast(out, last, INT)), x.dtype)
    return out.binary(_ON_INTEGERS[name].replace("?", "s" if x.dtype.kind == "i" else "u"), x, last)


def _divided(out: Function, name: str, a: Value, b: Value) -> Value:
    """Divide as NumPy does: downward, to zero for a divisor of zero, and without ever trapping."""
    zero, one = literal(0, INT, a.lanes), literal(1, INT, a.lanes)
    is_unsafe = out.binary("icmp ule", out.binary("add", b, 1), 1)  # It is -1 or 0.
    divisor = out.select(is_unsafe, one, b)
    rest = out.binary("srem", a, divisor)
    signs_differ = out.binary("icmp slt", out.binary("xor", rest, b), 0)
    overshot = out.binary("and", signs_differ, out.binary("icmp ne", rest, 0))
    if name != "floor_divide":
        return rest if name == "fmod" else out.binary("add", rest, out.select(overshot, b, zero))
    quotient = out.binary("sub", out.binary("sdiv", a, divisor), cast(out, overshot, INT))
    return out.select(is_unsafe, out.binary("mul", a, b), quotient)


def _on_floats(out: Function, name: str, args: Sequence[Value], mask: Value | None) -> Value:
    x = args[0]
    if name in _ON_FLOATS:
        return out.binary(_ON_FLOATS[name], *args)
    if name == "negative":
        return out.like(x, f"fneg {x}")
    if name in _INTRINSICS:
        return out.call(f"llvm.{_INTRINSICS[name]}.{suffix_of(x.dtype, x.lanes)}", x, *args)
    if name in BY_POLYNOMIAL and not (x.lanes == 1 and name in _QUICKER_IN_C):
        lanes_used = literal(True, BOOL, x.lanes) if mask is None else mask
        return out.call(_polynomial(out, name, args), x, *args, lanes_used)
    if x.dtype == F32:
        return cast(out, _on_floats(out, name, [cast(out, arg, F64) for arg in args], mask), F32)
    if name in ("floor_divide", "remainder"):
        return _float_division(out, name, *args)
    return _lane_by_lane(out, name, args)


def _float_division(out: Function, name: str, a: Value, b: Value) -> Value:
    zero, rest = literal(0, F64, a.lanes), _lane_by_lane(out, "fmod", [a, b])
    signs_differ = out.binary("xor", out.binary("fcmp olt", rest, 0), out.binary("fcmp olt", b, 0))
    overshot = out.binary("and", signs_differ, out.binary("fcmp one", rest, 0))
    if name == "remainder":
        return out.binary("fadd", rest, out.select(overshot, b, zero))
    whole = _on_floats(out, "rint", [out.binary("fdiv", out.binary("fsub", a, rest), b)], None)
    quotient = out.binary("fsub", whole, cast(out, overshot, F64))
    return out.select(out.binary("fcmp oeq", b, 0), out.binary("fdiv", a, b), quotient)


def _lane_by_lane(out: Function, name: str, args: Sequence[Value]) -> Value:
    result = args[0]
    if result.lanes == 1 and name in _C_LIBRARY:
        return out.call(_C_LIBRARY[name], result, *args, traits=_PURE)
    if result.lanes == 1:
        address = special_function(name.removeprefix("special_"), len(args))
        assert address is not None
        out.module.symbols[f"plait_{name}"] = address
        return out.call(f"plait_{name}", result, *args, Value("i32", "0"), traits=_PURE)
    for lane in range(result.lanes):
        items = [out.value(f"extractelement {arg}, i32 {lane}", F64) for arg in args]
        item = _lane_by_lane(out, name, items)
        result = out.like(result, f"insertelement {result}, {item}, i32 {lane}")
    return result


def _polynomial(caller: Function, name: str, like: Sequence[Value]) -> str:
    """Define a function that uses the polynomial if it can, and give its name."""
    args = [arg._replace(name=f"%x{at}") for at, arg in enumerate(like)]
    x, lanes, parameters = args[0], args[0].lanes, ", ".join(map(str, args))
    full_name = f"plait.{name}.{suffix_of(x.dtype, lanes)}"
    if full_name in caller.module.parts:
        return full_name
    slow, exact = Function(caller.module), f"{full_name}.exact"
    wide = _lane_by_lane(slow, name, [cast(slow, arg, F64) for arg in args])
    slow.do(f"ret {cast(slow, wide, x.dtype)}")
    slow.finish(exact, f"internal {x.type} @{exact}({parameters}) noinline cold")

    values = {Atom(x.dtype): arg for arg in args}
    with Builder() as block:
        value, is_valid = (POLYNOMIALS | SPECIAL_POLYNOMIALS)[name](*values)
    out, mask = Function(caller.module), Value(type_of(BOOL, lanes), "%mask", BOOL, lanes)

    def operand(atom: Atom) -> Value:
        return values[atom] if atom.value is None else literal(atom.value, atom.dtype, lanes)

    for step in block:
        assert isinstance(step, Assign)
        values[step.target] = operation(out, step.op, [*map(operand, step.args)], step.target.dtype)
    fails = out.select(operand(is_valid), literal(False, BOOL, lanes), mask)
    if lanes > 1:
        fails = out.call(f"llvm.vector.reduce.or.{suffix_of(BOOL, lanes)}", literal(0, BOOL), fails)
    result = out.variable(operand(value))
    with out.when(fails, is_rare=True):
        out.set(result, out.call(exact, x, *args))
    out.do(f"ret {out.get(result)}")
    inlining = "noinline" if caller.module.is_long else "alwaysinline"
    out.finish(full_name, f"internal {x.type} @{full_name}({parameters}, {mask}) {inlining}")
    return full_name


def identity(combine: str, dtype: DType, lanes: int = 1) -> Value:
    return literal(neutral(combine, dtype), dtype, lanes)
