"""The numeric subset of Python, differentiated and compiled to machine code.

`build_program` writes a function and its backward pass in a typed form, and a `Launcher` makes
machine code of that and calls it. `build_part` and `PartLauncher` do the same for a call that an
engine meets while it records. `plait.cached` chooses what to compile.
"""

from ._frontend._crossing.interpreter import Unwritten, may_raise_float_errors, note_step
from ._frontend._python.callbacks import Callbacks
from ._ir.declined import Declined
from ._ir.statements import Status
from ._parts import PartCall, build_part, check_part
from ._pipeline import NoScalarResult, build_program
from ._runtime.budget import Budget
from ._runtime.callbacks import remembering, without_effects
from ._runtime.entry import Stop
from ._runtime.launch import Launcher
from ._runtime.part import PartLauncher, Paused
from ._runtime.program import Program

__all__ = [
    "Budget",
    "Callbacks",
    "Declined",
    "Launcher",
    "NoScalarResult",
    "PartCall",
    "PartLauncher",
    "Paused",
    "Program",
    "Status",
    "Stop",
    "Unwritten",
    "build_part",
    "build_program",
    "check_part",
    "may_raise_float_errors",
    "note_step",
    "remembering",
    "without_effects",
]
