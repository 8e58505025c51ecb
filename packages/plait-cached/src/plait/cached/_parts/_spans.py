"""A stretch of statements, and the function that the compiler is given in its place.

That function takes the live variables. It returns a tuple of what the stretch returns, the live
variables that it has assigned, and what it has appended to each list. Only the compiler reads it.
"""

import ast
import copy
import enum
import functools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

from plait.compiler import Unwritten
from plait.rules.source import set_definition

from ._liveness import Liveness
from ._names import assigned, blocks_of, own_nodes, own_statements, read
from ._scopes import Position, Scope, line_of

# The first arguments of a stepwise span's function, before those of its columns. A function that
# has parts has no such names of its own.
STEP_ARGUMENTS = ("__range", "__int", "__note", "__start", "__stop")

_NOWHERE = -1  # The column of a statement that the user did not write.


class Item(enum.Enum):
    """What a loop takes from one of the things that it goes through."""

    INDEX = enum.auto()  # Of a range.
    ELEMENT = enum.auto()
    PYTHON = enum.auto()  # An array's element, as one of Python's numbers.


Layout = Item | tuple["Layout", ...]  # The tuple may be a named one.


@dataclass(frozen=True)
class Span:
    """Statements that follow each other in a block.

    Attributes:
        is_stepwise: It is one loop, of which the function runs any stretch of steps.
    """

    scope: Scope
    statements: tuple[ast.stmt, ...]
    is_stepwise: bool = False

    def __str__(self) -> str:
        first, last = self.positions[0], self.statements[-1].end_lineno
        return line_of(first) + ("" if last == first[1] else f"-{last}")

    @functools.cached_property
    def positions(self) -> list[Position]:
        """Those of the statements, and of all those inside them."""
        return [*map(self.scope.position_of, own_statements(self._steps or self.statements))]

    @functools.cached_property
    def compiled(self) -> list[Position]:
        """Those that machine code runs. The general tier starts a stepwise `for` loop."""
        return self.positions[self.is_stepwise and isinstance(self.statements[0], ast.For) :]

    @functools.cached_property
    def returns(self) -> bool:
        """Every path through it ends the call."""
        return self.ends_function or isinstance(self.statements[-1], ast.Return)

    @functools.cached_property
    def ends_function(self) -> bool:
        return self.statements[-1] is self.scope.node.body[-1] and not self.is_stepwise

    @functools.cached_property
    def jumps(self) -> list[ast.stmt]:
        """The statements that leave it early. Machine code stops at them."""
        block = self._steps[0].body if self._steps else self.statements
        leaving = [x for x in _loose(block) if isinstance(x, ast.Break) or not self.is_stepwise]
        returns = [x for x in own_statements(block) if isinstance(x, ast.Return)]
        return leaving if self.returns else leaving + returns

    @functools.cached_property
    def rebound(self) -> set[str]:
        """The variables that it assigns, and that a closure made before it may read."""
        repeats = self.is_stepwise or self.statements[0] in self.scope.repeated
        inside = set() if repeats else set(own_nodes(self.statements))
        seen = [names for node, names in self.scope.captured.items() if node not in inside]
        return self._assigned & set().union(*seen)

    @functools.cached_property
    def outputs(self) -> list[str]:
        liveness, last = self.scope.liveness, self.statements[-1]
        live = liveness.between_steps[last] if self.is_stepwise else liveness.after[last]
        return sorted(self._assigned & live | self.rebound)

    @functools.cached_property
    def appended(self) -> list[str]:
        """The variables that it does nothing with but ``name.append(item)``."""
        block = self._steps or self.statements
        uses = Counter(x.id for part in block for x in ast.walk(part) if isinstance(x, ast.Name))
        appends: Counter[str] = Counter()
        for statement in own_statements(block):
            match statement:
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [_], [])):
                    appends[name] += 1
        return sorted(
            name
            for name in appends.keys() - self._assigned - self.scope.not_lists
            if appends[name] == uses[name]
        )

    @functools.cached_property
    def inputs(self) -> list[str]:
        """The names that it may read before it assigns them, with those of globals."""
        return sorted(Liveness(self._body(None)).at_start - {*STEP_ARGUMENTS})

    def code(self, bound: Sequence[str], local: Collection[str], layout: Layout | None) -> CodeType:
        """Code that stands for the function.

        Args:
            bound: The inputs that are variables with values, which are its last arguments.
            local: All the variables of the enclosing function.
            layout: What a stepwise loop goes through. It is None for any other span.
        """
        columns: list[str] = []
        body = self._body(layout, columns)
        # A variable that has no value must not be taken for a global.
        unbound: list[ast.expr] = [
            ast.Name(name, ast.Del()) for name in read(body) if name in local
        ]
        body.insert(0, ast.If(ast.Constant(False), [ast.Delete(unbound)], []))
        names = [*(() if layout is None else STEP_ARGUMENTS), *columns, *bound]
        definition = copy.copy(self.scope.node)
        definition.args = ast.arguments([], [*map(ast.arg, names)], None, [], [], None, [])
        definition.body, definition.decorator_list = body, []
        for node in ast.walk(definition):
            if node._attributes and not hasattr(node, "lineno"):
                vars(node).update(lineno=self.statements[0].lineno, col_offset=_NOWHERE)
        code = _blank.__code__.replace(co_filename=self.scope.filename)
        set_definition(code, definition)
        return code

    @functools.cached_property
    def _steps(self) -> tuple[ast.For | ast.While, ...]:
        """A stepwise loop, without the `else` that the general tier runs."""
        if not (self.is_stepwise and isinstance(loop := self.statements[0], ast.For | ast.While)):
            return ()
        loop = copy.copy(loop)
        loop.orelse = []
        return (loop,)

    @functools.cached_property
    def _assigned(self) -> set[str]:
        return assigned(self._steps or self.statements) - self.scope.outer

    def _body(self, layout: Layout | None, columns: list[str] | None = None) -> list[ast.stmt]:
        block = self._edited(self._steps or self.statements)
        if layout is not None:
            block = [_stepping(block[0], layout, [] if columns is None else columns)]
        fresh = [_assign(name, ast.List([], ast.Load())) for name in self.appended]
        return [*fresh, *block, self._return(None)]

    def _return(self, value: ast.expr | None) -> ast.stmt:
        variables = map(_load, [*self.outputs, *self.appended])
        return ast.Return(ast.Tuple([value or ast.Constant(None), *variables], ast.Load()))

    def _edited(self, block: Sequence[ast.stmt]) -> list[ast.stmt]:
        return [ast.copy_location(self._edit(statement), statement) for statement in block]

    def _edit(self, statement: Any) -> Any:
        if statement in self.jumps or statement in self.scope.tied:
            return Unwritten()
        if isinstance(statement, ast.Return):
            return self._return(statement.value)
        if isinstance(statement, ast.Global | ast.Nonlocal):
            return ast.Pass()
        if not (isinstance(statement, ast.ExceptHandler | ast.match_case) or blocks_of(statement)):
            return statement
        edited = copy.copy(statement)
        for name in vars(edited).keys() & {"body", "orelse", "finalbody", "handlers", "cases"}:
            setattr(edited, name, self._edited(getattr(edited, name)))
        return edited


def _blank() -> None:
    """Lends its code to the functions that only the compiler reads."""


def _loose(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield each `break` and `continue` whose loop is not in a block."""
    for statement in block:
        if isinstance(statement, ast.Break | ast.Continue):
            yield statement
        is_loop = isinstance(statement, ast.For | ast.While)
        for inner in blocks_of(statement)[is_loop:]:
            yield from _loose(inner)


def _stepping(loop: Any, layout: Layout, columns: list[str]) -> ast.stmt:
    """Write a loop over the numbers of the steps, and add the arguments that it needs."""

    def argument() -> ast.expr:
        columns.append(f"__column{len(columns)}")
        return _load(columns[-1])

    def item(layout: Layout) -> ast.expr:
        if type(layout) is tuple:
            return ast.Tuple([*map(item, layout)], ast.Load())
        if isinstance(layout, tuple):
            return ast.Call(argument(), [*map(item, layout)], [])
        first, stride = (_call("__int", argument()) for _ in range(2))
        index = ast.BinOp(first, ast.Add(), ast.BinOp(_load("__step"), ast.Mult(), stride))
        if layout is Item.INDEX:
            return index
        element = ast.Subscript(argument(), index, ast.Load())
        if layout is Item.ELEMENT:
            return element
        return ast.Call(ast.Attribute(element, "item", ast.Load()), [], [])

    head: ast.stmt = ast.Assign([loop.target] if isinstance(loop, ast.For) else [], item(layout))
    if isinstance(loop, ast.While):
        head = ast.If(loop.test, [ast.Pass()], [Unwritten()])
    body = [ast.Expr(_call("__note", _load("__step"))), head, *loop.body]
    steps = _call("__range", _load("__start"), _load("__stop"))
    return ast.For(ast.Name("__step", ast.Store()), steps, body, [])


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _call(name: str, *args: ast.expr) -> ast.expr:
    return ast.Call(_load(name), [*args], [])
