"""The *live* variables at each place in a function: those whose values may yet be read."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from ._names import assigned, blocks_of, read

Names = frozenset[str]
_NONE: Names = frozenset()


class _Exits(NamedTuple):
    """What is live where each kind of jump lands."""

    error: Names = _NONE
    leaving: Names = _NONE
    repeating: Names = _NONE


class Liveness:
    """The live variables of one function's body. In doubt, a variable is live.

    Attributes:
        at_start: Those at the start of the body.
        after: Those after each statement.
        between_steps: Those before each step of each loop.
    """

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.between_steps: dict[ast.stmt, Names] = {}
        self.at_start = self._block(body, _NONE, _Exits())

    def _block(self, block: Sequence[ast.stmt], live: Names, exits: _Exits) -> Names:
        for statement in reversed(block):
            self.after[statement] = live | exits.error
            live = self._before(statement, live, exits) | exits.error
        return live

    def _before(self, statement: ast.stmt, live: Names, exits: _Exits) -> Names:
        match statement:
            case ast.Return() | ast.Raise():
                self.after[statement] = exits.error
                return frozenset(read([statement]))
            case ast.Break():
                return exits.leaving
            case ast.Continue():
                return exits.repeating
            case ast.Assign(targets):
                return live - _surely_bound(targets) | read([statement])
            case ast.AnnAssign(target, value=ast.expr()):
                return live - _surely_bound([target]) | read([statement])
            case ast.FunctionDef() | ast.Import() | ast.ImportFrom():
                name = getattr(statement, "name", None)
                return live - ({name} if name else assigned([statement])) | read([statement])
            case ast.If(test, body, orelse):
                sides = self._block(body, live, exits) | self._block(orelse, live, exits)
                return sides | read([test])
            case ast.For() | ast.While():
                return self._loop(statement, live, exits)
        if not (blocks := blocks_of(statement)):
            return live | read([statement])
        # In `try` and `with`, an error may skip from anywhere to what follows.
        clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "finalbody", ())]
        error = exits.error | live | read(clauses)
        error |= exits.leaving | exits.repeating if clauses else _NONE
        following = error | read(getattr(statement, "orelse", ()))
        starts = [self._block(block, following, exits._replace(error=error)) for block in blocks]
        heads = [*getattr(statement, "items", ()), getattr(statement, "subject", None)]
        heads += [x for case in getattr(statement, "cases", ()) for x in (case.pattern, case.guard)]
        return error.union(*starts, read(heads))

    def _loop(self, loop: ast.For | ast.While, live: Names, exits: _Exits) -> Names:
        head = self._block(loop.orelse, live, exits)
        head |= read([loop.target if isinstance(loop, ast.For) else loop.test])
        targets = _surely_bound([loop.target]) if isinstance(loop, ast.For) else _NONE
        for _ in range(2):  # The second time, the end of the body knows what its start needs.
            head |= self._block(loop.body, head, _Exits(exits.error, live, head)) - targets
        self.between_steps[loop] = head | exits.error
        return head | read([getattr(loop, "iter", None)])


def _surely_bound(targets: Sequence[ast.expr]) -> Names:
    names = {target.id for target in targets if isinstance(target, ast.Name)}
    nested = [_surely_bound(x.elts) for x in targets if isinstance(x, ast.Tuple | ast.List)]
    return frozenset(names).union(*nested)
