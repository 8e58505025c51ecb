"""The Python that runs a program: it fetches and checks the inputs, and builds the results."""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._frontend._python.effects import numpy_is_strict
from .._frontend._python.inputs import Inputs
from .._ir import statements as ir
from .._llvm.symbols import link_fortran
from .budget import Budget
from .callbacks import Vjp
from .entry import Entry, Stop
from .program import Program
from .workspace import Workspace
from .writing import can_write

_FIRST_SIZE = 1 << 24  # Pages that are never touched cost nothing.
_SMALLEST = 1 << 14
_LARGEST_KEPT = 1 << 30

_idle: list[Workspace] = []


class Launcher:
    """A program's machine code, and the generated Python around it.

    Args:
        program: What `build_program` gave.
        gradient_trees: From ``args``, and a cotangent or None for each trainable leaf, to the
            gradients. It is called for trees that have ties, classes of their own or unused leaves.
        vjp: For callbacks: from ``(f, *args, once=)`` to the value and its pullback in ``args[0]``.
        budget: A run that needs more memory than this stops as `Status.FULL`.

    Attributes:
        fetch: From ``(f, args, kwargs)`` to the inputs, or NotImplemented if a guard fails.
        run: From ``(args, *inputs, *seeds)`` to ``(result, gradients)``, or to a `Stop`.
    """

    def __init__(
        self,
        program: Program,
        gradient_trees: Callable[..., Any],
        vjp: Vjp,
        budget: Budget | None = None,
    ) -> None:
        block, slots = program.forward + program.backward, len(program.layout)
        self._entry = entry = Entry(program.parameters, block, slots, vjp, bool(program.seeds))
        self._budget, self._written = budget or Budget(), program.written
        memory = self._budget.memory or _LARGEST_KEPT
        self._size = _whole(max(min(_FIRST_SIZE, memory), _SMALLEST + entry.least_size))
        self._idle = _idle if memory >= _LARGEST_KEPT else []  # A shared one might be too large.
        namespace = {
            **program.inputs.constants,
            "entry": entry.call,
            "gradient_trees": gradient_trees,
            "Run": entry.server,
            "failed": lambda run, error: Stop(ir.Status.RAISES, run.line_of(error), error),
            "retry": self._retry,
            "idle": self._idle,
            "zeros": np.zeros,
            "empty": np.empty,
            "unpack": struct.Struct(program.layout).unpack_from,
            "isfinite": math.isfinite,
            "is_strict": numpy_is_strict,
            "RAISES": Stop(ir.Status.RAISES, ""),
            "can_write": can_write,
            "workspace": lambda: Workspace(self._size),
        }
        self.blank_seeds = [
            np.zeros((0,) * len(s.shape)) if s.shape else 0 for s in program.seeds[1:]
        ]
        values = "".join(f"{given.text}, " for given in program.inputs.fetched)
        text = fetching(program.inputs, f"({values})")
        text += _running(program, has_callbacks=entry.server is not None)
        exec(compile(text, "<plait native>", "exec"), namespace)
        self.fetch: Callable[..., Any] = namespace["fetch"]
        self.run: Callable[..., Any] = namespace["run"]

    def _retry(self, exit: int, space: Workspace, args: Any, *values: Any) -> Any:
        """Mend what stopped a run, if that can be done, and run again from the start."""
        status, line = self._entry.exits[exit]
        if status == ir.Status.FULL:
            larger = _whole(min(max(self._size, 4 * space.size), self._budget.limit))
            del space.memory  # The frames of earlier attempts still hold the workspace.
            if larger <= space.size:
                return Stop(status, line)
            self._size, space = larger, Workspace(larger)
        self._idle.append(space)
        if status == ir.Status.STRIDED:
            values = tuple(
                [v if at in self._written else _in_order(v) for at, v in enumerate(values)]
            )
        elif status == ir.Status.UNLINKED:
            link_fortran()
        elif status != ir.Status.FULL:
            return Stop(status, line)
        return self.run(args, *values)


def fetching(inputs: Inputs, returned: str) -> str:
    """Python for a function named ``fetch``, which checks a call and then returns an expression."""
    lines = [*inputs.lines, f"return {returned}"]
    body = "".join(f"        {line}\n" for line in lines)
    failure = (
        "    except (AttributeError, LookupError, TypeError, ValueError): return NotImplemented\n"
    )
    return f"def fetch(f, args, kwargs):\n    try:\n{body}{failure}"


def _running(program: Program, *, has_callbacks: bool) -> str:
    parameters = program.parameters
    lines, passed = [], []
    for at, given in enumerate(parameters):
        passed.append(f"w{at}" if at in program.written else f"p{at}")
        if given.shape and given.is_trainable:
            maker = "empty" if given.gradient in program.filled else "zeros"
            lines.append(f"d{at} = {maker}(p{at}.shape, p{at}.dtype)")
            passed.append(f"d{at}")
    names = "".join(f", p{at}" for at in range(len(parameters)))
    finals = {at: final for at, final in program.written.items() if final is not None}
    shared = [at for at, x in enumerate(program.inputs.fetched) if x.input.shape and x.leaf is None]
    for at in finals:
        others = "".join(f"p{other}, " for other in shared if other != at)
        lines.append(f"if not can_write(0, (p{at}, {others})): return RAISES")
    is_reversed = f"p{len(program.inputs.fetched)}" if program.seeds else "True"
    lines += [
        *[f"w{at} = p{at}.copy()" for at in program.written],
        "try: space = idle.pop()",
        "except IndexError: space = workspace()",
        *_entering(passed, has_callbacks),
        # The server holds the workspace and the kernels' results, which the next try replaces.
        f"if exit: server = None; return retry(exit, space, args{names})",
        "r = unpack(space.memory)",
        *(["if not isfinite(r[0]) and is_strict(): return RAISES"] if program.layout else []),
        f"found = {program.result}, {is_reversed} and {program.gradients}",
        *[f"p{at}[...] = {final}" for at, final in finals.items()],
        f"if space.size <= {_LARGEST_KEPT}: idle.append(space)",
        *(["server.finish()"] if has_callbacks else []),
        "return found",
    ]
    return f"def run(args{names}):\n" + "".join(f"    {line}\n" for line in lines)


def _entering(passed: Sequence[str], has_callbacks: bool) -> list[str]:
    served_by = "server" if has_callbacks else "None"
    call = f"exit = entry({', '.join(['space.address', 'space.size', served_by, *passed])})"
    if not has_callbacks:
        return [call]
    failure = "except Exception as error: return failed(server, error)"
    return ["server = Run(space)", f"try: {call}", failure]


def _whole(size: float) -> int:
    """So many bytes, in whole cache lines."""
    return int(size) // 64 * 64


def _in_order(value: Any) -> Any:
    return np.require(value, requirements=["C", "A"]) if type(value) is np.ndarray else value
