"""Rough costs of statements, in units of about a tenth of a nanosecond.

They decide which maps are worth sharing among threads, and how often a run looks for signals.
"""

from . import statements as ir
from .operations import BY_POLYNOMIAL, SPECIAL_BY_POLYNOMIAL, is_call

_ON_ONE_NUMBER = 4  # Scalar work costs this many times as much as one lane of a vector's.
_OPERATIONS_IN_A_UNIT = 6


def cost_of_element(body: ir.Block) -> int:
    """The cost of a map's body, for one index."""
    plain = sum(isinstance(s, ir.Assign) and s.op != "copy" for s in body)
    return max(1, sum(map(_cost, body)) + plain // _OPERATIONS_IN_A_UNIT)


def cost_of_step(body: ir.Block) -> int:
    """The cost of a loop's body, apart from its maps, its inner loops and its calls' work."""
    branches = [part for s in body if isinstance(s, ir.If) for part in s.blocks()]
    own = sum(max(1, _cost(statement)) for statement in body)
    return _ON_ONE_NUMBER * (1 + own) + sum(map(cost_of_step, branches))


def _cost(statement: ir.Statement) -> int:
    match statement:
        case ir.Assign(op=name) if is_call(name):
            return 500 if name.startswith("special_") else 100
        case ir.Assign(op=name) if name in SPECIAL_BY_POLYNOMIAL:
            return 40
        case ir.Assign(op=name):
            return 10 if name in BY_POLYNOMIAL else 2 if name in ("divide", "sqrt") else 0
        case ir.Read(view=view):
            return int(_moves(view))
        case ir.Write(view):
            return 2 * _moves(view)
        case ir.Call():
            return 25
    return 0


def _moves(view: ir.View) -> bool:
    return not view.strides or view.strides[-1].value != 0
