"""Finding the ``except`` clause or ``with`` item that caught an error.

Python keeps no record of that, only of the frame and the instruction at which the error arrived.
The handlers around that instruction are read from the bytecode, since there may be no source.
"""

import dis
import functools
import inspect
import itertools
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple

_VARIABLES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_CONST")  # Code that Cached derives gives the name as a constant.
_STATEMENTS = ("POP_", "STORE_", "RERAISE", "RAISE_", "RETURN_", "JUMP_")


class _Handler(NamedTuple):
    """An ``except`` clause or a ``with`` item.

    Attributes:
        choice: The instructions that say what it catches, or None for a bare ``except``.
        may_raise_again: Its body has a bare ``raise``.
    """

    choice: Sequence[dis.Instruction] | None
    may_raise_again: bool = False


def classes_that_caught(error: BaseException) -> list[type]:
    """The error's classes that its handler names: none, if no Python code is known to have one."""
    arrival, caught = error.__traceback__, []
    if arrival is None:
        return []
    for block in _blocks_around(arrival.tb_frame.f_code, arrival.tb_lasti):
        for handler in block:
            named = _named_by(handler, arrival.tb_frame)
            if matching := [cls for cls in type(error).__mro__ if id(cls) in named]:
                caught = matching
                if not handler.may_raise_again:
                    return caught
                break
    return caught


def _named_by(handler: _Handler, frame: FrameType) -> set[int]:
    """The identities of the values that a handler mentions, and of the items of its tuples."""
    if handler.choice is None:
        return {id(BaseException)}
    scope = {**frame.f_builtins, **frame.f_globals, **frame.f_locals}
    values: list[Any] = [None]
    for step in handler.choice:
        if step.opname.startswith(_VARIABLES):
            names = step.argval if type(step.argval) is tuple else [step.argval]
            values += map(scope.get, names)
        elif step.opname in _ATTRIBUTES and type(step.argval) is str:
            values.append(inspect.getattr_static(values[-1], step.argval, None))
    for value in values:
        if type(value) is tuple:
            values += value
    return set(map(id, values))


@functools.lru_cache(maxsize=256)
def _blocks_around(code: CodeType, offset: int) -> list[list[_Handler]]:
    """The handlers of each ``try`` and ``with`` around an instruction, innermost first."""
    bytecode: Any = dis.Bytecode(code)
    steps = [step for step in bytecode if step.opname not in ("EXTENDED_ARG", "NOP", "NOT_TAKEN")]
    entries, blocks = bytecode.exception_entries, []
    while entry := next((e for e in entries if e.start <= offset < e.end), None):
        offset = entry.target  # A handler's own code is covered by the blocks further out.
        first, *rest = _from(steps, offset)
        if first.opname != "PUSH_EXC_INFO":  # It only tidies up.
            continue
        if rest[0].opname == "WITH_EXCEPT_START":
            body = min(e.start for e in entries if e.target == offset)
            blocks.append([_with_item([step for step in steps if step.offset < body], rest[0])])
        else:
            blocks.append([*_except_clauses(rest)])
    return blocks


def _with_item(before: list[dis.Instruction], leaving: dis.Instruction) -> _Handler:
    """An item is computed just before its body, and starts on the line that its exit is given."""
    choice = itertools.takewhile(lambda step: _line_of(step) >= _line_of(leaving), before[::-1])
    return _Handler([*choice][::-1])


def _except_clauses(steps: list[dis.Instruction]) -> Iterator[_Handler]:
    """Each clause computes its classes, matches them, and jumps to the next if that fails."""
    while True:
        end = next(at for at, step in enumerate(steps) if _ends_a_choice(step))
        if end == 0 and steps[0].opname == "POP_TOP":
            yield _Handler(None)
        if steps[end].opname != "CHECK_EXC_MATCH":  # No clause is left, or this is a finally.
            return
        others = _from(steps, steps[end + 1].argval)
        body = steps[end : len(steps) - len(others)]
        yield _Handler(steps[:end], any(s.opname == "RAISE_VARARGS" and not s.arg for s in body))
        steps = others


def _ends_a_choice(step: dis.Instruction) -> bool:
    return step.opname == "CHECK_EXC_MATCH" or step.opname.startswith(_STATEMENTS)


def _from(steps: list[dis.Instruction], offset: int) -> list[dis.Instruction]:
    return [step for step in steps if step.offset >= offset]


def _line_of(step: dis.Instruction) -> int:
    return (step.positions and step.positions.lineno) or 0
