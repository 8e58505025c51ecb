"""The variables that some syntax reads, assigns and captures."""

import ast
import re
from collections.abc import Iterable, Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SCOPES = (*FUNCTIONS, ast.ClassDef)
_CONSUMERS = frozenset({"sum", "any", "all", "min", "max", "list", "tuple", "sorted"})


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield some nodes and all below them, but for what is in a function or a class."""
    pending = list(nodes)[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, _SCOPES):
            pending += list(ast.iter_child_nodes(node))[::-1]


def own_statements(block: Iterable[ast.stmt]) -> list[ast.stmt]:
    return [node for node in own_nodes(block) if isinstance(node, ast.stmt)]


def blocks_of(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The blocks directly inside a statement that run in the same function."""
    if isinstance(statement, _SCOPES):
        return []
    clauses = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    fields = ("body", "orelse", "finalbody")
    return [block for part in clauses for name in fields if (block := getattr(part, name, None))]


def assigned(nodes: Iterable[ast.AST]) -> set[str]:
    """The variables of the enclosing function that may be bound or deleted."""
    names: set[str] = set()
    targets: set[ast.AST] = set()  # A comprehension's are its own.
    for node in own_nodes(nodes):
        match node:
            case ast.comprehension(target):
                targets.update(ast.walk(target))
            case ast.Name(name, ast.Store() | ast.Del()) if node not in targets:
                names.add(name)
            case ast.alias(name, asname):
                names.add(asname or name.partition(".")[0])
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                names.add(name)
            case ast.MatchStar(name=str(name)) | ast.MatchMapping(rest=str(name)):
                names.add(name)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                names.update([name], declared(ast.walk(node), ast.Nonlocal))
    return names


def declared(nodes: Iterable[ast.AST], *kinds: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in nodes if isinstance(node, kinds) for name in node.names}


def read(nodes: Iterable[ast.AST | None]) -> set[str]:
    """The names that may be read, now or later by a closure."""
    names: set[str] = set()
    for node in filter(None, nodes):
        match node:
            case ast.Name(name, ast.Load() | ast.Del()) | ast.AugAssign(ast.Name(name)):
                names.add(name)
            case ast.Constant(str(text)):  # As in pandas' `query`.
                names.update(re.findall(r"@(\w+)", text))
        if isinstance(node, FUNCTIONS):
            body = node.body if isinstance(node.body, list) else [node.body]
            local = assigned(body) | {
                x.arg for x in own_nodes([node.args]) if isinstance(x, ast.arg)
            }
            names |= (read(body) - local) | declared(ast.walk(node), ast.Nonlocal)
            names |= read([node.args, *getattr(node, "decorator_list", ())])
        elif isinstance(node, _COMPREHENSIONS):
            local = assigned(clause.target for clause in node.generators)
            names |= (read(ast.iter_child_nodes(node)) - local) | read([node.generators[0].iter])
        else:
            names |= read(ast.iter_child_nodes(node))
    return names


def only_attributes(name: str, function: ast.AST) -> tuple[str, ...]:
    """The attributes that are read from a variable, or none if it is used in any other way."""
    attributes: dict[ast.AST, str] = {}
    for node in ast.walk(function):  # It gives a node before those inside it.
        match node:
            case ast.Attribute(ast.Name(found) as owner, attribute, ast.Load()) if found == name:
                attributes[owner] = attribute
            case ast.Name(found, ast.Load()) | ast.AugAssign(ast.Name(found)) if found == name:
                if node not in attributes:
                    return ()
            case ast.Constant() if name in read([node]):
                return ()
    return tuple(sorted({*attributes.values()}))


def closures_in(block: Iterable[ast.stmt]) -> list[ast.AST]:
    """The functions, classes and generators that may read a variable after they are made."""
    nodes = list(own_nodes(block))
    consumed = {
        node.args[0]
        for node in nodes
        if isinstance(node, ast.Call) and node.args and getattr(node.func, "id", "") in _CONSUMERS
    }
    lasting = [x for x in nodes if isinstance(x, ast.GeneratorExp) and x not in consumed]
    return [*lasting, *[node for node in nodes if isinstance(node, _SCOPES)]]
