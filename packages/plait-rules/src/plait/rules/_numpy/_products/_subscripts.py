"""Reading the subscripts of `np.einsum`, and choosing the order of its contractions."""

import functools
import operator
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.devices.extend import loading_lock

from ..._types import Shape
from ._contraction import labels

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class Operand(NamedTuple):
    """The labels of an operand at each stage of making it ready to be contracted."""

    given: str
    distinct: str  # Once diagonals are taken.
    kept: str  # Once the axes that are its alone, or are broadcast, have been summed.


class Step(NamedTuple):
    """One contraction. Tensors are numbered with the operands first, then each step's result."""

    left: int
    right: int
    labels: tuple[str, str, str]


class Plan(NamedTuple):
    operands: tuple[Operand, ...]
    steps: tuple[Step, ...]
    result: str


def split_call(args: Sequence[Any]) -> tuple[str, range]:
    """Give the subscripts of a call in either form, and the positions of its operands."""
    if isinstance(args[0], str | bytes):
        return args[0] if isinstance(args[0], str) else args[0].decode(), range(1, len(args))
    terms = [_spell(sublist) for sublist in args[1::2]]
    result = f"->{_spell(args[-1])}" if len(args) % 2 else ""
    return ",".join(terms) + result, range(0, len(args) - 1, 2)


def _spell(sublist: Sequence[Any]) -> str:
    if any(item is not ... and not 0 <= operator.index(item) < len(_LETTERS) for item in sublist):
        raise ValueError(f"subscript is not within the valid range [0, {len(_LETTERS)})")
    return "".join(["..." if item is ... else _LETTERS[item] for item in sublist])


@functools.lru_cache(maxsize=1024)
def parse(subscripts: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    """Give a label to each axis of the operands and of the result."""
    np.einsum(subscripts, *[np.zeros((1,) * rank) for rank in ranks])  # NumPy judges the syntax.
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    spare = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    ellipsis = labels(max(spare))
    if not arrow:
        once = [letter for letter in _LETTERS if inputs.count(letter) == 1]
        result = "..." + "".join(once)
    terms = [
        term.replace("...", ellipsis[len(ellipsis) - count :])
        for term, count in zip(terms, spare, strict=True)
    ]
    return terms, result.replace("...", ellipsis)


@functools.lru_cache(maxsize=1024)
def plan_for(subscripts: str, shapes: tuple[Shape, ...]) -> Plan:
    terms, result = parse(subscripts, tuple(map(len, shapes)))
    sizes = _sizes(subscripts, terms, shapes)
    full = [
        _distinct([label for label, size in zip(term, shape, strict=True) if size == sizes[label]])
        for term, shape in zip(terms, shapes, strict=True)
    ]
    uses = Counter("".join(full) + result)
    kept = ["".join([label for label in term if uses[label] > 1]) for term in full]
    operands = [Operand(t, _distinct(t), k) for t, k in zip(terms, kept, strict=True)]
    return Plan(tuple(operands), _steps(kept, result, sizes), result)


def _distinct(term: Sequence[str]) -> str:
    return "".join(dict.fromkeys(term))


def _sizes(subscripts: str, terms: list[str], shapes: tuple[Shape, ...]) -> dict[str, int]:
    """An axis of size 1 broadcasts against other operands, but not within a diagonal."""
    sizes: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for label, size in zip(term, shape, strict=True):
            known = sizes.get(label, 1)
            if size != shape[term.index(label)] or (size != known and 1 not in (size, known)):
                name = label if label in _LETTERS else "..."
                raise ValueError(
                    f"einsum({subscripts!r}) has operands of shapes {list(shapes)}, which "
                    f"disagree on the size of {name!r}."
                )
            sizes[label] = size if known == 1 else known
    return sizes


def _steps(terms: list[str], result: str, sizes: dict[str, int]) -> tuple[Step, ...]:
    terms, waiting, steps = terms.copy(), list(range(len(terms))), []
    for chosen in _path(terms, result, sizes):
        group = [waiting[at] for at in sorted(chosen)]
        waiting = [tensor for tensor in waiting if tensor not in group]
        left = group.pop(0)
        while group:
            right = group.pop(0)
            needed = result + "".join([terms[tensor] for tensor in waiting + group])
            both = _distinct(terms[left] + terms[right])
            made = "".join([label for label in both if label in needed])
            terms.append(made if waiting or group else result)
            steps.append(Step(left, right, (terms[left], terms[right], terms[-1])))
            left = len(terms) - 1
        waiting.append(left)
    return tuple(steps)


def _path(terms: list[str], result: str, sizes: dict[str, int]) -> Sequence[Sequence[int]]:
    if len(terms) <= 2:
        return [range(len(terms))]
    with loading_lock:
        import opt_einsum  # It is slow to import, and most programs never come here.

    shapes = [[max(sizes[label], 1) for label in term] for term in terms]
    path, _ = opt_einsum.contract_path(f"{','.join(terms)}->{result}", *shapes, shapes=True)
    return list(path)
