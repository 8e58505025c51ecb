"""Generators and comprehensions.

A loop over a generator is turned inside out: the generator's code is written once, with the loop's
body in the place of each ``yield``.
"""

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..._ir import Atom
from ..._ir.declined import Declined
from . import control, streams
from .objects import RETURNED, STOP, Frame, Function, Steps, Stream, Take, storable
from .statements import Statements, new_frame

_CONSUMER = "<consumer>"
_SHORT = 8  # A comprehension of no more items is unrolled, so that they may differ in type.

Comprehension = ast.GeneratorExp | ast.ListComp | ast.DictComp


class Generators(Statements):
    """Makes a `Stream` of a comprehension, or of a call of a function that yields."""

    def visit_ListComp(self, node: ast.ListComp) -> Any:
        return self.call(list, [self.visit_GeneratorExp(node)], {})

    def visit_DictComp(self, node: ast.DictComp) -> Any:
        return self.call(dict, [self.visit_GeneratorExp(node)], {})

    def visit_GeneratorExp(self, node: Comprehension) -> Stream:
        outer, (first, *others) = self.frame, node.generators
        source = storable(self.iterable(self.visit(first.iter)))
        if isinstance(node, ast.DictComp):
            result: ast.expr = ast.Tuple([node.key, node.value], lineno=node.lineno)
        else:
            result = node.elt

        def clauses(items: Any, rest: list[ast.comprehension]) -> None:
            def body(item: Any) -> None:
                self.assign(rest[0].target, item)
                tests(rest[0].ifs, rest[1:])

            self.each(items, body, unrolls=_SHORT)

        def tests(conditions: list[ast.expr], rest: list[ast.comprehension]) -> None:
            if conditions:
                sides = (lambda: tests(conditions[1:], rest)), (lambda: None)
                control.branch(self.condition(conditions[0]), *sides)
            elif rest:
                clauses(self.visit(rest[0].iter), rest)
            else:
                self._yield(self.visit(result))

        def produce(take: Take) -> None:
            frame = new_frame(node, outer.filename, outer)
            self._generate(frame, take, lambda: clauses(source, node.generators))

        def counted() -> Steps:
            steps = streams.counted(source)

            def item(at: Atom) -> Any:
                given = steps.item(at)
                with self.entering(new_frame(node, outer.filename, outer)):
                    self.assign(first.target, given)
                    return storable(self.visit(result))

            return replace(steps, item=item, is_iterator=True)

        can_count = streams.can_count(source) and not (others or first.ifs)
        return Stream(produce, counted if can_count else None, (outer, source))

    def generator(self, f: Function, arguments: dict[str, Any]) -> Stream:
        """The result of calling a function that yields."""
        node: Any = f.node
        if any(isinstance(part, ast.Try) and yields(part) for part in ast.walk(node)):
            raise Declined(f"{node.name} yields inside `try`, which is outside the native subset")

        def produce(take: Take) -> None:
            frame = new_frame(node, f.filename, f.scope)
            frame.variables.assign(arguments)
            self._generate(frame, take, lambda: self.execute(node.body))

        return Stream(produce, None, (f, *arguments.values()))

    def _generate(self, frame: Frame, take: Take, run: Callable[[], None]) -> None:
        frame.take, frame.variables[_CONSUMER] = take, self.frame
        with self.entering(frame):
            run()

    def visit_Expr(self, node: ast.Expr) -> None:
        match node.value:
            case ast.Yield(value):
                self._yield(value and self.visit(value))
            case ast.YieldFrom(items):
                self.each(self.visit(items), self._yield)
            case _:
                super().visit_Expr(node)

    def _yield(self, item: Any) -> None:
        frame = self.frame
        assert frame.take is not None
        is_last = frame.take(storable(item))
        control.branch(is_last, lambda: control.jump(frame, STOP, RETURNED), lambda: None)


def yields(node: ast.AST) -> bool:
    """Tell code that has a ``yield`` of its own."""
    return any(
        isinstance(part, ast.Yield | ast.YieldFrom)
        or (not isinstance(part, ast.FunctionDef | ast.Lambda) and yields(part))
        for part in ast.iter_child_nodes(node)
    )
