"""The functions that may have parts."""

import ast
import functools
from pathlib import Path

from ._liveness import Liveness
from ._names import assigned, closures_in, declared, own_nodes, own_statements, read

Position = tuple[str, int, int]  # The file, line and column at which a statement starts.

_BLOCKS = (ast.stmt, ast.ExceptHandler, ast.match_case)
_INSPECTING = frozenset({"locals", "eval", "exec", "breakpoint", "_getframe", "currentframe"})


class Scope:
    """One ``def``, which may be inside another.

    Attributes:
        not_lists: The names that have been seen to hold something other than a list.
    """

    def __init__(self, node: ast.FunctionDef, filename: str) -> None:
        self.node, self.filename = node, filename
        self.not_lists: set[str] = set()

    def position_of(self, node: ast.stmt) -> Position:
        return self.filename, node.lineno, node.col_offset

    @functools.cached_property
    def statements(self) -> list[ast.stmt]:
        return own_statements(self.node.body)

    @functools.cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.node.body)

    @functools.cached_property
    def captured(self) -> dict[ast.AST, set[str]]:
        """The names that each closure reads."""
        return {closure: read([closure]) for closure in closures_in(self.node.body)}

    @functools.cached_property
    def repeated(self) -> set[ast.stmt]:
        """The statements that are in a loop."""
        loops = [x for x in self.statements if isinstance(x, ast.For | ast.While)]
        return {statement for loop in loops for statement in own_statements(loop.body)}

    @functools.cached_property
    def names(self) -> set[str]:
        return read(self.node.body)

    @functools.cached_property
    def outer(self) -> set[str]:
        """The names that it declares to be another scope's."""
        return declared(self.statements, ast.Global, ast.Nonlocal)

    @functools.cached_property
    def tied(self) -> dict[ast.stmt, str]:
        """The statements that would mean something else in another function, and why."""
        found = {}
        for statement in self.statements:
            head = [x for x in ast.iter_child_nodes(statement) if not isinstance(x, _BLOCKS)]
            head += [x for x in getattr(statement, "handlers", ()) if x.name in self.outer]
            if names := assigned([statement] if hasattr(statement, "name") else head) & self.outer:
                found[statement] = f"`{min(names)}` is not a local variable"
            elif "super" in read(head):
                found[statement] = "`super` is compiled only in a whole method"
        return found


def scopes_in(definition: ast.AST, filename: str) -> list[Scope]:
    functions = [x for x in ast.walk(definition) if isinstance(x, ast.FunctionDef)]
    return [Scope(function, filename) for function in functions if _can_have_parts(function)]


def line_of(position: Position) -> str:
    return f"{Path(position[0]).name}:{position[1]}"


def _can_have_parts(function: ast.FunctionDef) -> bool:
    """A generator cannot, nor a function that may reach a variable other than by its name."""
    for node in own_nodes(function.body):
        match node:
            case ast.Yield() | ast.YieldFrom() | ast.Call(ast.Name("vars" | "dir"), []):
                return False
            case ast.Name(name) | ast.Attribute(_, name) if name in _INSPECTING:
                return False
            case ast.Name(name) if name.startswith("__") and not name.endswith("__"):
                return False  # Python mangles it.
    return True
