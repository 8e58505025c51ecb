"""Statements."""

import ast
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import Atom
from ..._ir.declined import Declined
from .._numpy import indexing, memory
from .._numpy.elementwise import into
from .._numpy.values import Array, Numeric, describe, may_be_boxed, number
from . import control, loops, sequences, streams
from .effects import may_be_error, numpy_is_strict
from .expressions import Expressions
from .heap import Conflict, Mutable
from .inputs import Inputs
from .objects import (
    RESULT,
    RETURNED,
    SKIP,
    STOP,
    Container,
    Frame,
    Rows,
    Steps,
    Stream,
    Take,
    is_list,
    new_list,
    plain,
    reachable,
    storable,
)

# What NumPy can be asked to raise and machine code cannot, each with a test for that request.
_UNCHECKED: dict[type, Callable[[], bool]] = {
    FloatingPointError: numpy_is_strict,
    RuntimeWarning: lambda: may_be_error(RuntimeWarning),
}


class Statements(Expressions):
    """Executes statements."""

    is_in_gradient, is_mapped = True, False

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self._iterated: list[Any] = []  # What the open loops hold, which no variable may.

    def execute(self, body: Sequence[ast.stmt]) -> None:
        for at, statement in enumerate(body):
            if self.frame.variables[SKIP] is not False:
                control.unless_jumping(self.frame, lambda at=at: self.execute(body[at:]))  # type: ignore[misc]
                return
            self.visit(statement)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Nonlocal(self, node: ast.Nonlocal) -> None:
        pass

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value if len(node.targets) == 1 else storable(value))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        if not isinstance(self.frame.node, ast.FunctionDef):
            raise Declined("`:=` in a comprehension or a lambda is outside the native subset")
        self.assign(node.target, self.visit(node.value))
        return self.visit_Name(node.target)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.visit(node.value))

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, storable(value))
            case ast.Tuple(parts) | ast.List(parts):
                for part, item in zip(parts, self._spread(parts, self.listed(value)), strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item)
            case ast.Subscript(owner, index):
                self.set_item(memory.stored(self.visit(owner)), self.visit(index), value)
            case ast.Attribute(owner, name):
                self.set_attribute(self.visit(owner), name, storable(value))
            case _:
                raise Declined(f"assigning to `{ast.unparse(target)}` is outside the native subset")

    def bind(self, name: str, value: Any) -> None:
        scope = self.scope_of(name)
        if not isinstance(scope, Frame):
            raise Declined(f"`{name}` is assigned, and is a variable from outside the function")
        scope.variables[name] = value

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        raise Declined(f"an attribute of {describe(owner)} is assigned")

    def _spread(self, parts: list[ast.expr], value: Any) -> list[Any]:
        stars = [at for at, part in enumerate(parts) if isinstance(part, ast.Starred)]
        if not stars:
            return sequences.unpacked(value, len(parts))
        items = sequences.unpacked(value)
        start, stop = stars[0], len(items) - (len(parts) - stars[0] - 1)
        if stop < start:
            raise Declined("too few values are unpacked")
        return [*items[:start], new_list(items[start:stop]), *items[stop:]]

    def set_item(self, owner: Any, index: Any, value: Any) -> None:
        if isinstance(owner, Array):
            indexing.put(owner, plain(index), plain(value))
        elif isinstance(owner, Container | Rows):
            owner.become(sequences.with_new_item(owner, index, storable(value)))
        else:
            raise Declined(f"an item of {describe(owner)} is assigned")

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        target, f = node.target, self.operator(node.op)
        if isinstance(target, ast.Name):
            self.assign(target, self.in_place(f, self.visit(target), self.visit(node.value)))
            return
        owner = memory.stored(self.visit(target.value))
        if isinstance(target, ast.Attribute):
            old = self.attribute(owner, target.attr)
            new = self.in_place(f, old, self.visit(node.value))
            self.set_attribute(owner, target.attr, storable(new))
            return
        index = memory.stored(self.visit(target.slice))
        old = self.subscript(owner, index)
        new = self.in_place(f, old, self.visit(node.value))
        if isinstance(owner, Array):
            is_stored = isinstance(old, Array) and owner.pointer is old.pointer
        else:  # An array has changed in its place, so even a list of the caller's is as it was.
            is_dict = isinstance(owner, Container) and owner.cls is dict
            is_stored = isinstance(old, Array) and (is_dict or is_list(owner))
        if not is_stored:
            self.set_item(owner, index, new)

    def in_place(self, f: Callable[..., Any], old: Any, operand: Any) -> Any:
        if f is operator.add and is_list(old):
            if isinstance(operand, Numeric):  # NumPy takes the operator over.
                raise Declined("an array is added to a list in place")
            self.call("extend", [old, operand], {})
            return old
        if isinstance(old, Mutable):
            raise Declined(f"this change to {describe(old)} in place is outside the native subset")
        new = self.operate(f, old, operand)
        if isinstance(old, Array):
            if f is operator.matmul:
                code.check_equal(old.shape[-1], new.shape[-1])
            return into(old, new)
        if not may_be_boxed(old):
            return new
        # An array of rank 0 is held as a number, so it can change only if it has no other name.
        holders = (*self.frames, *self._iterated, *[x.value for x in self.inputs.fetched])
        held = reachable(holders, set())
        names = [x for x in held if may_be_boxed(x) and code.may_be_one(x.atom, old.atom)]
        is_shared = len(names) > 1 or code.builder().has_copied_a_box
        if is_shared or new.ndim or new.dtype != old.dtype:
            raise Declined("an array of rank 0 that may have another name is changed in place")
        return memory.strong(new, old.scalar_type)

    def visit_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if not isinstance(target, ast.Name):
                raise Declined("deleting an item or an attribute is outside the native subset")
            self.visit_Name(target)
            self.bind(target.id, Conflict("it has been deleted"))

    def visit_With(self, node: ast.With) -> None:
        """Only to silence warnings, which machine code does not give."""
        for item in node.items:
            match item:
                case ast.withitem(ast.Call(maker, [], settings), None) if (
                    self.visit(maker) is np.errstate
                ):
                    if all(self.visit(setting.value) == "ignore" for setting in settings):
                        continue
            raise Declined(f"`with {ast.unparse(item)}` is outside the native subset")
        self.execute(node.body)

    def visit_Try(self, node: ast.Try) -> None:
        """The run stops wherever Python would raise, so no handler is ever needed."""
        for handler in node.handlers:
            caught = BaseException if handler.type is None else self.visit(handler.type)
            for error, is_raised in _UNCHECKED.items():
                if issubclass(error, caught):
                    self.inputs.refuse_if(f"{self.inputs.constant(is_raised)}()")
                    if is_raised():
                        raise Declined(
                            f"a {error.__name__} is caught, which machine code never raises"
                        )
        self.execute([*node.body, *node.orelse])
        if not node.finalbody:
            return
        memory.settle()
        variables = self.frame.variables
        flags = {flag: variables[flag] for flag in (SKIP, STOP, RETURNED)}
        control.proceed(self.frame)
        self.execute(node.finalbody)
        if variables[SKIP] is not False:
            raise Declined("a jump out of `finally` is outside the native subset")
        variables.assign(flags)

    def visit_If(self, node: ast.If) -> None:
        sides = (lambda: self.execute(node.body)), (lambda: self.execute(node.orelse))
        control.branch(self.condition(node.test), *sides)

    def each(
        self, iterable: Any, body: loops.Body, carried: Sequence[str] = (), unrolls: int = 0
    ) -> None:
        """Run a body in this frame for each item. Unroll a loop of up to ``unrolls`` steps."""
        iterable = self.iterable(iterable)
        if isinstance(iterable, Stream) and iterable.produce is not None:
            iterable.use()
            return self._consume(iterable.produce, body)
        steps = streams.counted(iterable)
        if unrolls and steps.length.value is not None and steps.length.value <= unrolls:
            steps = replace(steps, is_static=True)
        self._iterated.append(steps)
        try:
            loops.loop(self.frame, steps, body, carried)
        finally:
            self._iterated.pop()
        return sequences.check_extents(steps)

    def _consume(self, produce: Callable[[Take], None], body: loops.Body) -> None:
        frame, frames = self.frame, [*self.frames]

        def take(item: Any) -> Atom:
            suspended, self.frames = self.frames, [*frames]
            self._iterated.append(tuple(suspended))
            try:
                control.proceed(frame)
                body(item)
                return number(frame.variables[STOP]).atom
            finally:
                self._iterated.pop()
                self.frames = suspended

        produce(take)
        loops.leave_loop(frame)

    def _loop(self, node: ast.For | ast.While, items: Any, body: loops.Body) -> None:
        first_uses: dict[str, bool] = {}
        for name, is_read in _uses(node):
            first_uses.setdefault(name, is_read)
        frame, flag = self.frame, f"<unbroken {node.lineno}>"
        frame.variables[flag] = True
        frame.loops.append(flag)
        try:
            self.each(items, body, [name for name, is_read in first_uses.items() if is_read])
        finally:
            frame.loops.pop()
        if node.orelse:
            is_unbroken = self.truth(frame.variables[flag])
            control.branch(is_unbroken, lambda: self.execute(node.orelse), lambda: None)

    def visit_For(self, node: ast.For) -> None:
        def body(item: Any) -> None:
            self.assign(node.target, item)
            self.execute(node.body)

        self._loop(node, self.visit(node.iter), body)

    def visit_While(self, node: ast.While) -> None:
        def body(_: None) -> None:
            sides = (lambda: self.execute(node.body)), (lambda: control.jump(self.frame, STOP))
            control.branch(self.condition(node.test), *sides)

        self._loop(node, Steps(code.FOREVER, lambda _: None), body)

    def visit_Break(self, node: ast.Break) -> None:
        self.frame.variables[self.frame.loops[-1]] = False
        control.jump(self.frame, STOP)

    def visit_Continue(self, node: ast.Continue) -> None:
        control.jump(self.frame)

    def visit_Return(self, node: ast.Return) -> None:
        self.frame.variables[RESULT] = node.value and self.visit(node.value)
        control.jump(self.frame, STOP, RETURNED)

    def visit_Raise(self, node: ast.Raise) -> None:
        code.stop()

    def visit_Assert(self, node: ast.Assert) -> None:
        if __debug__:
            code.check(self.condition(node.test))

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._imported(alias.name)
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            self.bind(alias.asname or name, self._imported(name))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._imported("." * node.level + (node.module or ""))
        for alias in node.names:
            self.bind(alias.asname or alias.name, self.attribute(module, alias.name))

    def _imported(self, name: str) -> Any:
        if sys.modules.get(name) is None:
            raise Declined(f"importing {name} would run its code")
        return self.inputs.item(self.inputs.fixed(sys.modules), name)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise Declined("a decorator inside a function is outside the native subset")
        self.bind(node.name, self.visit_Lambda(node))


def _uses(node: ast.AST) -> Iterator[tuple[str, bool]]:
    """Yield each name with whether it is read, about in the order in which they run."""
    if isinstance(node, ast.Name):
        yield node.id, isinstance(node.ctx, ast.Load)
    children = list(ast.iter_child_nodes(node))
    for child in reversed(children) if isinstance(node, ast.Assign | ast.AnnAssign) else children:
        yield from _uses(child)


def new_frame(node: ast.AST, filename: str, parent: Any) -> Frame:
    """A frame for the variables that a function or a comprehension assigns."""

    shared: set[str] = set()

    def assigned(part: ast.AST) -> Iterator[str]:
        if isinstance(part, ast.Await | ast.Global):
            reason = f"`{ast.unparse(part)}` is outside the native subset"
            raise Declined(reason, f"{filename.rpartition('/')[2]}:{part.lineno}")
        if isinstance(part, ast.Nonlocal):
            shared.update(part.names)
        elif isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
            yield part.id
        elif isinstance(part, ast.arg):
            yield part.arg
        elif isinstance(part, ast.alias):
            yield part.asname or part.name.partition(".")[0]
        elif isinstance(part, ast.FunctionDef | ast.ClassDef):
            yield part.name
        elif not isinstance(part, ast.Lambda | ast.ListComp | ast.GeneratorExp | ast.DictComp):
            if isinstance(part, ast.ExceptHandler) and part.name:
                yield part.name
            for child in ast.iter_child_nodes(part):
                yield from assigned(child)

    names = frozenset(name for child in ast.iter_child_nodes(node) for name in assigned(child))
    return Frame(node, filename, names - shared, parent)
