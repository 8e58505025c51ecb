"""Giving a run what it needs to share a large map: the map's job, the team, and scratch memory."""

import ctypes
import weakref

from plait import jit
from plait.devices.extend import loading_lock

from .._ir.statements import Routine
from .._llvm.jobs import JOB, job_module, product_module
from .._llvm.pacing import FIRST_JOB, STATE_WORDS, TABLE
from .._llvm.text import Module


class _Jobs:
    """What one program's machine code calls, before the first large map of a run."""

    def __init__(self, module: Module, table: int) -> None:
        self._jobs, self._aliases, self._lanes = module.jobs, module.aliases, module.lanes
        self._table = (ctypes.c_size_t * (FIRST_JOB + len(module.jobs))).from_address(table)
        self._table[0] = id(self)
        self._in_use: dict[int, object] = {}  # By address, all that a run may still be using.

    def __call__(self, address: int) -> None:
        state = (ctypes.c_size_t * STATE_WORDS).from_address(address)
        if not self._table[FIRST_JOB + (number := state[3])]:
            if isinstance(work := self._jobs[number], Routine):
                module = product_module(work, self._lanes)
            else:
                module = job_module(work, self._aliases, self._lanes)
            code = jit.load_module(str(module), module.symbols)
            self._in_use[code.address(JOB)] = code
            self._table[FIRST_JOB + number] = code.address(JOB)
        state[1], state[2] = self._board(), jit.this_thread.scratch.ctypes.data

    def _board(self) -> int:
        if self._table[1] or jit.threads() == 1:
            return 0
        board = jit.team_board()
        self._in_use[address := board.ctypes.data] = board
        return address


_serving: weakref.WeakKeyDictionary[jit.MachineCode, _Jobs] = weakref.WeakKeyDictionary()


def load_program(module: Module) -> jit.MachineCode:
    """Load a program's module. Programs that have the same text share their code and their jobs."""
    with loading_lock:
        code = jit.load_module(str(module), module.symbols)
        if code not in _serving:
            _serving[code] = _Jobs(module, code.address(TABLE))
    return code
