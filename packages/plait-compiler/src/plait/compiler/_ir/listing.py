"""The typed form as text in Python's syntax, for people to read."""

from collections.abc import Iterable, Iterator, Sequence

from . import statements as ir
from .atoms import Atom

_INFIX = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "power": "**",
    "less": "<",
    "less_equal": "<=",
    "equal": "==",
    "not_equal": "!=",
    "bitwise_and": "&",
    "bitwise_or": "|",
}


def listing(inputs: Sequence[ir.Input], block: ir.Block, backward: ir.Block | None = None) -> str:
    """Show a program. Memory is flat, and the name of a derivative starts with ``d``."""
    printer = _Printer()
    lines = [f"def program({printer.join(atom for given in inputs for atom in given.atoms())}):"]
    if backward is None:
        lines += printer.block(block)
    else:
        lines += [
            "    # Forward",
            *printer.block(block),
            "    # Backward",
            *printer.block(backward),
        ]
    for procedure in ir.procedures_in([*block, *(backward or [])]):
        lines += ["", f"def {printer.title(procedure)}({printer.join(procedure.parameters)}):"]
        lines += printer.block(procedure.body)
    return "\n".join(lines) + "\n"


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Atom, str] = {}
        self._procedures: dict[ir.Procedure, int] = {}

    def title(self, callee: ir.Routine | ir.Procedure | ir.Foreign | str) -> str:
        if isinstance(callee, ir.Procedure):
            return f"{callee.name}{self._procedures.setdefault(callee, len(self._procedures))}"
        return callee if isinstance(callee, str) else callee.name

    def name(self, atom: Atom) -> str:
        if atom.value is not None:
            return "None" if atom.is_pointer else repr(atom.value)
        if atom not in self._names:
            letter = "a" if atom.is_pointer else "x" if atom.is_float else "n"
            self._names[atom] = f"{'d' * atom.is_derivative}{letter}{len(self._names)}"
        return self._names[atom]

    def join(self, atoms: Iterable[Atom]) -> str:
        return ", ".join(map(self.name, atoms))

    def element(self, view: ir.View) -> str:
        terms = [self.name(view.offset)] if view.offset.value != 0 else []
        for axis, stride in enumerate(view.strides):
            if stride.value != 0:
                terms.append(f"i{axis}" if stride.value == 1 else f"i{axis} * {self.name(stride)}")
        return f"{self.name(view.pointer)}[{' + '.join(terms) or 0}]"

    def block(self, block: ir.Block) -> list[str]:
        return [f"    {line}" for line in [t for s in block for t in self._lines(s)] or ["pass"]]

    def _expression(self, op: str, args: Sequence[Atom]) -> str:
        if op in _INFIX:
            return f" {_INFIX[op]} ".join(map(self.name, args))
        return self.name(args[0]) if op == "copy" else f"{op}({self.join(args)})"

    def _lines(self, statement: ir.Statement) -> Iterator[str]:
        name = self.name
        match statement:
            case ir.Assign(target, op, args):
                yield f"{name(target)} = {self._expression(op, args)}"
            case ir.Read(target, view):
                yield f"{name(target)} = {self.element(view)}"
            case ir.Write(view, value, None):
                yield f"{self.element(view)} = {name(value)}"
            case ir.Write(view, value, "add"):
                yield f"{self.element(view)} += {name(value)}"
            case ir.Write(view, value, combine):
                yield f"{self.element(view)} = {combine}({self.element(view)}, {name(value)})"
            case ir.Accumulate(target, value):
                yield f"{name(target)} += {name(value)}"
            case ir.Allocate(target, count, address=Atom() as address):
                yield f"{name(target)} = memory_at({name(address)}, {name(count)}, {target.dtype})"
            case ir.Allocate(target, count, ring, is_zeroed):
                reuse = f", ring={ring}" if ring else ""
                reuse += f", over={name(statement.host[0])}" if statement.host else ""
                maker = "zeros" if is_zeroed else "empty"
                yield f"{name(target)} = {maker}({name(count)}, {target.dtype}{reuse})"
            case ir.Check(condition, status):
                yield f"if not {name(condition)}: return {status.name}"
            case ir.If(condition, then, otherwise):
                yield from [f"if {name(condition)}:", *self.block(then)]
                yield from ["else:", *self.block(otherwise)] if otherwise else []
            case ir.Loop(counter, count, body, stop, trips, is_reversed):
                steps = f"range({name(count)})"
                yield f"for {name(counter)} in {f'reversed({steps})' if is_reversed else steps}:"
                yield from self.block(body)
                if stop is not None and trips is not None:
                    yield f"    {name(trips)} = {name(counter)} + 1"
                    yield f"    if {name(stop)}: break"
            case ir.Map(shape, body):
                indices = "".join(f"i{axis}, " for axis in range(len(shape)))
                yield from [f"for ({indices}) in simd({self.join(shape)}):", *self.block(body)]
            case ir.Call(callee, args):
                shown = [self.element(a) if isinstance(a, ir.View) else name(a) for a in args]
                yield f"{self.title(callee)}({', '.join(shown)})"
            case ir.Callback(function, args, results):
                targets = f"{self.join(results)} = " if results else ""
                yield f"{targets}python({function!r}, {self.join(args)})"
            case ir.Operation(body=body):
                yield from ["with its_own_rule:", *self.block(body)]
            case ir.Derivative(body, sources, results, is_forward):
                given, found = ([f"{name(a)}: {name(b)}" for a, b in x] for x in (sources, results))
                mode = "forward" if is_forward else "reverse"
                yield f"with {mode}({{{', '.join(given)}}}, {{{', '.join(found)}}}):"
                yield from self.block(body)
            case ir.Region(body, frees):
                yield from [f"with region({frees=}):", *self.block(body)]
            case ir.Export(slot, value):
                yield f"results[{slot}] = {name(value)}"
            case ir.Push(atoms):
                yield f"push({self.join(atoms)})"
            case ir.Pop(atoms):
                yield f"{self.join(atoms)} = pop()"
