"""Statements."""

import ast
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir.declined import Declined
from .._numpy import indexing, memory
from .._numpy.elementwise import into
from .._numpy.values import Array, describe, may_be_boxed
from . import control, sequences
from .expressions import Expressions
from .inputs import Inputs
from .objects import (
    MISSING,
    OUTSIDE,
    RESULT,
    RETURNED,
    SKIP,
    STOP,
    Conflict,
    Container,
    DictView,
    Frame,
    Rows,
    Steps,
    new_list,
    plain,
    reachable,
    storable,
    with_item,
)


class Statements(Expressions):
    """Executes statements."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self._iterated: list[Steps] = []
        self._unbroken: list[str] = []  # For each open loop, the flag that its `else` depends on.

    def execute(self, body: Sequence[ast.stmt]) -> None:
        for at, statement in enumerate(body):
            if self.frame.variables[SKIP] is not False:
                control.unless_jumping(self.frame, lambda at=at: self.execute(body[at:]))  # type: ignore[misc]
                return
            self.visit(statement)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Expr(self, node: ast.Expr) -> None:
        match node.value:
            case ast.Call(
                ast.Attribute(ast.Name() as name, "append" | "extend" as method), [given], []
            ) if _is_list(self.visit(name)):
                value = self.visit(given)
                for item in [value] if method == "append" else sequences.unpacked(value):
                    self._append(name, storable(item))
            case _:
                self.visit(node.value)

    def _append(self, name: ast.expr, value: Any) -> None:
        items = self.visit(name)
        self.change(name, items, lambda: sequences.appended(items, value))

    def change(self, name: ast.expr, old: Any, changed: Callable[[], Any]) -> None:
        """Change a list or dict by rebinding its name, which is right only if it has no other."""
        if not isinstance(old, Container | Rows):
            raise Declined(f"an item of {describe(old)} is assigned")
        others = [
            found
            for found in reachable((*self.frames, *self._iterated), set())
            if isinstance(found, Container | Rows) and found.origins & old.origins
        ]
        is_local = isinstance(name, ast.Name) and name.id in self.frame.names
        if not is_local or len(others) > 1 or old.origins & OUTSIDE:
            raise Declined(f"{describe(old)} is changed that is not a local variable's alone")
        new = changed()
        if isinstance(old, Container) and old.cls is dict and self._is_seen(old, new):
            raise Declined("a dict is changed while its keys(), values() or items() are in use")
        self.assign(name, new)

    def _is_seen(self, old: Container, new: Container) -> bool:
        """A loop over a view of a dict may change only the values that it has passed."""

        def views_in(holders: Sequence[Any]) -> list[DictView]:
            held = reachable(tuple(holders), set())
            return [x for x in held if isinstance(x, DictView) and x.origins & old.origins]

        keys = {key for key, item in new.items.items() if item is not old.items.get(key, MISSING)}
        has_grown = len(new.items) > len(old.items)
        is_ahead = any(has_grown or keys & view.unread for view in views_in(self._iterated))
        return is_ahead or bool(views_in(self.frames))

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value if len(node.targets) == 1 else storable(value))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        if not isinstance(self.frame.node, ast.FunctionDef):
            raise Declined("`:=` in a comprehension or a lambda is outside the native subset")
        self.assign(node.target, self.visit(node.value))
        return self.frame.variables[node.target.id]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.visit(node.value))

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.frame.variables[name] = storable(value)
            case ast.Tuple(parts) | ast.List(parts):
                for part, item in zip(parts, self._spread(parts, self.listed(value)), strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item)
            case ast.Subscript(owner, index):
                self._store(owner, memory.stored(self.visit(owner)), self.visit(index), value)
            case ast.Attribute(owner, field) if _has_field(record := self.visit(owner), field):
                self.change(owner, record, lambda: with_item(record, field, storable(value)))
            case _:
                raise Declined(f"assigning to `{ast.unparse(target)}` is outside the native subset")

    def _spread(self, parts: list[ast.expr], value: Any) -> list[Any]:
        stars = [at for at, part in enumerate(parts) if isinstance(part, ast.Starred)]
        if not stars:
            return sequences.unpacked(value, len(parts))
        items = sequences.unpacked(value)
        start, stop = stars[0], len(items) - (len(parts) - stars[0] - 1)
        if stop < start:
            raise Declined("too few values are unpacked")
        return [*items[:start], new_list(items[start:stop], parts[start]), *items[stop:]]

    def _store(self, name: ast.expr, owner: Any, index: Any, value: Any) -> None:
        if isinstance(owner, Array):
            indexing.put(owner, plain(index), plain(value))
        else:
            self.change(name, owner, lambda: sequences.with_new_item(owner, index, storable(value)))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        target, f = node.target, self.operator(node.op)
        is_extension = isinstance(target, ast.Name) and isinstance(node.value, ast.List)
        if f is operator.add and is_extension and _is_list(self.visit(target)):
            for value in sequences.unpacked(self.visit(node.value)):
                self._append(target, value)
            return
        if not isinstance(target, ast.Subscript):
            self.assign(target, self._in_place(f, self.visit(target), self.visit(node.value)))
            return
        owner, index = (memory.stored(self.visit(part)) for part in (target.value, target.slice))
        old = self.subscript(owner, index)
        new = self._in_place(f, old, self.visit(node.value))
        is_view = isinstance(old, Array) and getattr(owner, "pointer", old.pointer) is old.pointer
        if not is_view or isinstance(owner, tuple):
            self._store(target.value, owner, index, new)

    def _in_place(self, f: Callable[..., Any], old: Any, operand: Any) -> Any:
        if isinstance(old, Container | Rows):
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
            self.read(self.frame, target.id)
            self.frame.variables[target.id] = Conflict("it has been deleted")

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

    def visit_If(self, node: ast.If) -> None:
        sides = (lambda: self.execute(node.body)), (lambda: self.execute(node.orelse))
        control.branch(self.frame, self.condition(node.test), *sides)

    def iterate(self, steps: Steps, body: control.Body, carried: Sequence[str]) -> None:
        self._iterated.append(steps)
        try:
            control.loop(self.frame, steps, body, carried)
        finally:
            self._iterated.pop()

    def _loop(self, node: ast.For | ast.While, steps: Steps, body: control.Body) -> None:
        first_uses: dict[str, bool] = {}
        for name, is_read in _uses(node):
            first_uses.setdefault(name, is_read)
        frame, flag = self.frame, f"<unbroken {node.lineno}>"
        frame.variables[flag] = True
        self._unbroken.append(flag)
        try:
            self.iterate(steps, body, [name for name, is_read in first_uses.items() if is_read])
        finally:
            self._unbroken.pop()
        if node.orelse:
            is_unbroken = self.truth(frame.variables[flag])
            control.branch(frame, is_unbroken, lambda: self.execute(node.orelse), lambda: None)

    def visit_For(self, node: ast.For) -> None:
        def body(item: Any) -> None:
            self.assign(node.target, item)
            self.execute(node.body)

        self._loop(node, sequences.steps_of(self.visit(node.iter)), body)

    def visit_While(self, node: ast.While) -> None:
        def body(_: None) -> None:
            sides = (lambda: self.execute(node.body)), (lambda: control.jump(self.frame, STOP))
            control.branch(self.frame, self.condition(node.test), *sides)

        self._loop(node, Steps(code.FOREVER, lambda _: None), body)

    def visit_Break(self, node: ast.Break) -> None:
        self.frame.variables[self._unbroken[-1]] = False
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
            self.frame.variables[alias.asname or name] = self._imported(name)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._imported("." * node.level + (node.module or ""))
        for alias in node.names:
            self.frame.variables[alias.asname or alias.name] = self.attribute(module, alias.name)

    def _imported(self, name: str) -> Any:
        if sys.modules.get(name) is None:
            raise Declined(f"importing {name} would run its code")
        return self.inputs.item(self.inputs.fixed(sys.modules), name)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            raise Declined("a decorator inside a function is outside the native subset")
        self.frame.variables[node.name] = self.visit_Lambda(node)


def _is_list(value: Any) -> bool:
    return isinstance(value, Rows) or (isinstance(value, Container) and value.cls is list)


def _has_field(value: Any, name: str) -> bool:
    """Tell a dataclass whose field can be set without running any code."""
    is_record = isinstance(value, Container) and value.cls not in (list, dict)
    return is_record and name in value.items and value.cls.__setattr__ is object.__setattr__


def _uses(node: ast.AST) -> Iterator[tuple[str, bool]]:
    """Yield each name with whether it is read, about in the order in which they run."""
    if isinstance(node, ast.Name):
        yield node.id, isinstance(node.ctx, ast.Load)
    children = list(ast.iter_child_nodes(node))
    for child in reversed(children) if isinstance(node, ast.Assign | ast.AnnAssign) else children:
        yield from _uses(child)


def new_frame(node: ast.AST, filename: str, parent: Any) -> Frame:
    """A frame for the variables that a function or a comprehension assigns."""

    def assigned(part: ast.AST) -> Iterator[str]:
        if isinstance(part, ast.Yield | ast.YieldFrom | ast.Await | ast.Global | ast.Nonlocal):
            reason = f"`{ast.unparse(part)}` is outside the native subset"
            raise Declined(reason, f"{filename.rpartition('/')[2]}:{part.lineno}")
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
            yield part.id
        elif isinstance(part, ast.arg):
            yield part.arg
        elif isinstance(part, ast.alias):
            yield part.asname or part.name.partition(".")[0]
        elif isinstance(part, ast.FunctionDef | ast.ClassDef):
            yield part.name
        elif not isinstance(part, ast.Lambda | ast.ListComp | ast.GeneratorExp | ast.DictComp):
            for child in ast.iter_child_nodes(part):
                yield from assigned(child)

    names = frozenset(name for child in ast.iter_child_nodes(node) for name in assigned(child))
    return Frame(node, filename, names, parent)
