"""Expressions."""

import ast
import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import _ir as code
from ..._ir import BOOL, Atom
from ..._ir.declined import Declined
from .._numpy import indexing, ints_as_floats, joining, memory, scalars
from .._numpy.elementwise import builtin_rule
from .._numpy.values import Number, Numeric, ScalarType, constant, describe
from . import control, known, sequences
from .heap import MISSING, made_here
from .names import Names
from .objects import (
    Container,
    Function,
    Outside,
    Rows,
    Steps,
    Stream,
    check_as_tuple,
    new_list,
    new_tuple,
    plain,
    storable,
)

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


class Expressions(Names):
    """Evaluates expressions."""

    @abstractmethod
    def invoke(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Make a call that the source has. If its result is known already, nothing is written."""

    def items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        found = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                found += sequences.unpacked(self.listed(self.visit(node.value)))
            else:
                found.append(self.visit(node))
        return found

    def listed(self, value: Any) -> Any:
        """Run a generator now."""
        value = self.iterable(value)
        return self.call(list, [value], {}) if isinstance(value, Stream) else value

    def iterable(self, value: Any) -> Any:
        """What a loop over a value goes through."""
        return value

    def visit_Tuple(self, node: ast.Tuple) -> Any:
        return new_tuple(tuple, map(storable, self.items(node.elts)))

    def visit_List(self, node: ast.List) -> Any:
        return new_list(list(map(storable, self.items(node.elts))))

    def visit_Dict(self, node: ast.Dict) -> Any:
        items: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                items |= self.keywords_in(self.visit(value))
            else:
                name = constant(self.visit(key))
                items[name] = storable(self.visit(value))
        return Container(dict, items, made_here())

    def keywords_in(self, value: Any) -> dict[Any, Any]:
        if not isinstance(value, Container) or value.cls is not dict:
            raise Declined(f"{describe(value)} is used as a dict")
        return value.items

    def visit_Slice(self, node: ast.Slice) -> Any:
        return slice(*[part and self.visit(part) for part in (node.lower, node.upper, node.step)])

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        return self.subscript(self.visit(node.value), self.visit(node.slice))

    def subscript(self, value: Any, index: Any) -> Any:
        if isinstance(value, Numeric):
            builtin_rule(operator.getitem)
            return indexing.get(value, plain(index))
        if isinstance(value, Outside) and any(value.example is maker for maker in (np.r_, np.c_)):
            builtin_rule(np.concatenate)
            joined = joining.bracketed(value.example, plain(index))
            ints_as_floats.pass_on(None, [plain(index)], joined)
            return joined
        is_dict = isinstance(value, Outside) and type(value.example) is dict
        if is_dict and constant(index) in value.example:
            return self.inputs.item(value, constant(index))
        return sequences.item_of(value, index)

    def operator(self, node: ast.AST) -> Callable[..., Any]:
        if type(node) not in OPERATORS:
            raise Declined(f"the operator {type(node).__name__} is outside the native subset")
        return OPERATORS[type(node)]

    def operate(self, f: Callable[..., Any], *args: Any) -> Any:
        for arg in args:
            check_as_tuple(arg, _methods_for(f))
        is_sequence = [isinstance(plain(arg), tuple | list) for arg in args]
        if (
            f is operator.add
            and all(is_sequence)
            and isinstance(args[0], tuple) == isinstance(args[1], tuple)
        ):
            items = [item for arg in args for item in sequences.unpacked(arg)]
        elif f is operator.mul and is_sequence[0] and type(args[1]) is int:
            items = sequences.unpacked(args[0]) * args[1]
        elif f is operator.mul and is_sequence[0] and sequences.is_number(args[1]):
            return sequences.repeated(*args)
        else:
            return self.invoke(f, args, {})
        return new_tuple(tuple, items) if isinstance(args[0], tuple) else new_list(items)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return self.operate(self.operator(node.op), self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return boolean(~self.truth(self.visit(node.operand)))
        return self.operate(self.operator(node.op), self.visit(node.operand))

    def truth(self, value: Any) -> Atom:
        if value is None or isinstance(value, str | tuple | Function):
            check_as_tuple(value)
            return code.const(bool(value), BOOL)
        if isinstance(value, Container | Rows | Steps):
            return memory.size_from(sequences.length_of(value)) > 0
        return scalars.truth(value)

    def condition(self, node: ast.expr) -> Atom:
        """The truth of an expression. Unlike its value, that has one type on every path."""
        if not isinstance(node, ast.BoolOp):
            return self.truth(self.visit(node))
        return self.truth(self.chain(node, lambda part: boolean(self.condition(part))))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        return self.chain(node, self.visit)

    def chain(self, node: ast.BoolOp, evaluate: Callable[[ast.expr], Any], first: int = 0) -> Any:
        value = memory.stored(evaluate(node.values[first]))
        if first == len(node.values) - 1:
            return value
        goes_on = self.truth(value) if isinstance(node.op, ast.And) else ~self.truth(value)
        return control.branch(goes_on, lambda: self.chain(node, evaluate, first + 1), lambda: value)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        sides = (lambda: self.visit(node.body)), (lambda: self.visit(node.orelse))
        return control.branch(self.condition(node.test), *sides)

    def visit_Compare(self, node: ast.Compare) -> Any:
        def onward(left: Any, at: int) -> Any:
            right = self.visit(node.comparators[at])
            if at == len(node.ops) - 1:
                return self.compare(node.ops[at], left, right)
            result = memory.stored(self.compare(node.ops[at], left, memory.stored(right)))
            sides = (lambda: onward(right, at + 1)), (lambda: result)
            return control.branch(self.truth(result), *sides)

        return onward(self.visit(node.left), 0)

    def compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot):
            return known.are_identical(left, right) == isinstance(op, ast.Is)
        if isinstance(op, ast.In | ast.NotIn) and isinstance(right, str | frozenset):
            return (constant(left) in right) == isinstance(op, ast.In)
        if isinstance(op, ast.In | ast.NotIn):
            found = code.FALSE
            for item in sequences.unpacked(right):
                found |= self.truth(self.compare(ast.Eq(), left, item))
            return boolean(found if isinstance(op, ast.In) else ~found)
        if isinstance(left, tuple) and isinstance(right, tuple) and type(op) in (ast.Eq, ast.NotEq):
            is_same = self._are_equal(left, right)
            return boolean(is_same if isinstance(op, ast.Eq) else ~is_same)
        if all(known.is_unique(x) or isinstance(x, str | np.dtype) for x in (left, right)):
            return self.operator(op)(left, right)
        return self.operate(self.operator(op), left, right)

    def _are_equal(self, left: tuple[Any, ...], right: tuple[Any, ...]) -> Atom:
        """Python takes an item to equal itself, which a NaN or an array would not say."""
        for side in (left, right):
            check_as_tuple(side, ("__eq__", "__ne__"))
        is_same = code.const(len(left) == len(right), BOOL)
        for a, b in zip(left, right, strict=False):
            if any(isinstance(x, Numeric) and (x.ndim or x.dtype.kind == "f") for x in (a, b)):
                raise Declined("tuples that hold floats or arrays are compared")
            is_same &= self.truth(self.compare(ast.Eq(), a, b))
        return is_same

    def visit_Call(self, node: ast.Call) -> Any:
        f, kwargs = self.visit(node.func), dict[str, Any]()
        makes_array = f is np.array or f is np.asarray
        args = self.items([*map(_with_array_rows, node.args)] if makes_array else node.args)
        for keyword in node.keywords:
            value = self.visit(keyword.value)
            more = self.keywords_in(value) if keyword.arg is None else {keyword.arg: value}
            if more.keys() & kwargs.keys():
                raise Declined("a keyword argument is repeated")
            kwargs |= more
        return self.invoke(f, args, kwargs)

    def visit_Lambda(self, node: ast.Lambda | ast.FunctionDef) -> Function:
        positional = [*node.args.posonlyargs, *node.args.args]
        given = [
            *zip(reversed(positional), reversed(node.args.defaults), strict=False),
            *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
        ]
        defaults = {arg.arg: storable(self.visit(value)) for arg, value in given if value}
        return Function(
            node, self.frame.filename, self.frame, lambda name: defaults.get(name, MISSING)
        )


def _methods_for(f: Callable[..., Any]) -> list[str]:
    """The special methods through which Python may apply an operator."""
    if f in (operator.lt, operator.le, operator.gt, operator.ge):
        return ["__lt__", "__le__", "__gt__", "__ge__"]
    return [f"__{side}{f.__name__.rstrip('_')}__" for side in ("", "r", "i")]


def _with_array_rows(node: ast.expr) -> ast.expr:
    """Make the inner lists of a comprehension arrays, which a list of any length can hold."""
    if not (isinstance(node, ast.ListComp) and isinstance(node.elt, ast.ListComp | ast.List)):
        return node
    maker: Any = np.array
    row = ast.Call(ast.copy_location(ast.Constant(maker), node), [node.elt], [])
    return ast.copy_location(ast.ListComp(ast.copy_location(row, node), node.generators), node)


def boolean(atom: Atom) -> Any:
    return atom.value if atom.value is not None else Number(atom, ScalarType.PYTHON)
