"""Checks that end a run, and what is known about sizes once they have passed."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from .atoms import FALSE, TRUE, Atom
from .declined import Unreachable
from .scopes import builder, emit
from .statements import Check, Status


def check(condition: Atom, status: Status = Status.RAISES) -> None:
    scopes = builder().scopes
    if condition is not TRUE and not any(condition in scope.known for scope in scopes):
        scopes[-1].known[condition] = condition
        emit(Check(condition, status, builder().line))


def stop(status: Status = Status.RAISES) -> NoReturn:
    """End every run that gets here."""
    emit(Check(FALSE, status, builder().line))
    raise Unreachable


def assumed(atom: Atom) -> Any:
    """The value that an atom has in the call being compiled, to which this ties the rule."""
    if atom.example is not None:
        check(atom.equals(atom.example), Status.UNFORESEEN)
    return atom.example


def representative(size: Atom) -> Atom:
    """The simplest atom that a size has been checked to equal."""
    for scope in builder().scopes:
        while size in scope.equal:
            size = scope.equal[size]
    return size


def check_equal(a: Atom, b: Atom, status: Status = Status.RAISES) -> Atom:
    """Require two sizes to be equal, and give the simpler."""
    a, b = sorted(map(representative, (a, b)), key=lambda x: (x.value is None, x.depth, x.serial))
    if a is not b:
        check(a.equals(b), status)
        if b.value is None:
            builder().scopes[-1].equal[b] = a
    return a


def is_product(total: Atom, *parts: Atom) -> bool:
    """Tell whether one integer is known to be the product of others."""

    def normal(atoms: Sequence[Atom]) -> tuple[int, list[int]]:
        factors = [f for atom in atoms for f in representative(atom).factors]
        factors = [representative(factor) for factor in factors]
        scale = int(np.prod([f.value for f in factors if f.value is not None]))
        return scale, sorted(f.serial for f in factors if f.value is None and scale)

    return normal([total]) == normal(parts)
