"""Letting the arrays of a network take over the memory of those that are no longer in use.

A network is one long run of statements, with a temporary and a cotangent for each layer. Calls
divide it into *stages*. Maps within a stage may run piece by piece together, so an array keeps its
memory to the end of the last stage that uses it.
"""

import itertools
import math
from collections import defaultdict

from .._ir import Atom
from .._ir import statements as ir
from .aliases import Aliases

_MOST_SLACK = 2  # A much smaller array would keep the memory from one that could fill it.


def share_memory(block: ir.Block) -> None:
    """Give hosts to the arrays that are made outside loops, in a program that calls kernels."""
    arrays = [s for s in ir.walk(block) if isinstance(s, ir.Allocate)]
    lent = {array.address for array in arrays if array.address is not None}
    if not lent:
        return
    stages = _stages(block)
    aliases = Aliases(block)
    first, last = _lifetimes(stages, aliases, lent)
    waiting: dict[int, list[ir.Allocate]] = defaultdict(list)
    busy_until: dict[ir.Allocate, float] = {}
    block.clear()
    for number, stage in enumerate(stages):
        for statement in [*waiting.pop(number, []), *stage]:
            if isinstance(statement, ir.Allocate) and _is_movable(statement):
                group = aliases[statement.target]
                if first.get(group, 0) > number:
                    waiting[first[group]].append(statement)
                    continue
                spare = [host for host, end in busy_until.items() if end < number]
                if host := _best_fit(statement, spare):
                    statement.host = host.target, host.count
                busy_until[host or statement] = last.get(group, math.inf)
            block.append(statement)


def _stages(block: ir.Block) -> list[ir.Block]:
    numbers = itertools.accumulate(isinstance(s, ir.Call | ir.Callback | ir.Region) for s in block)
    pairs = itertools.groupby(zip(numbers, block, strict=True), lambda pair: pair[0])
    return [[statement for _, statement in stage] for _, stage in pairs]


def _lifetimes(
    stages: list[ir.Block], aliases: Aliases, lent: set[Atom]
) -> tuple[dict[Atom, int], dict[Atom, float]]:
    """The first and the last stage that use each group of pointers."""
    first: dict[Atom, int] = {}
    last: dict[Atom, float] = {}
    for number, stage in enumerate(stages):
        for statement in ir.walk(stage):
            for group in [aliases[atom] for atom in statement.uses() if atom.is_pointer]:
                first.setdefault(group, number)
                end = math.inf if _may_keep_an_address(statement, lent) else number
                last[group] = max(last.get(group, 0), end)
    return first, last


def _may_keep_an_address(statement: ir.Statement, lent: set[Atom]) -> bool:
    """A kernel keeps its operands too, but its pullback names them again."""
    match statement:
        case ir.Callback(results=results):
            return lent.isdisjoint(results)
        case ir.Assign(target):
            return not target.is_pointer
        case ir.Write(value=value):
            return value.is_pointer
    return isinstance(statement, ir.Export)


def _is_movable(array: ir.Allocate) -> bool:
    is_plain = not array.ring and array.address is None
    return is_plain and not array.count.is_cell and bool(array.count.example)


def _best_fit(array: ir.Allocate, spare: list[ir.Allocate]) -> ir.Allocate | None:
    """Choose by the sizes in the call being compiled. Each run checks that the array fits."""
    fitting = [
        host for host in spare if _bytes(array) <= _bytes(host) < _MOST_SLACK * _bytes(array)
    ]
    return min(fitting, key=_bytes, default=None)


def _bytes(array: ir.Allocate) -> int:
    return int(array.count.example) * array.target.dtype.itemsize
