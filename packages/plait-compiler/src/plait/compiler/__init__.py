"""The numeric subset of Python, differentiated and compiled to machine code.

`build_program` writes a function and its backward pass in a typed form, and a `Launcher` makes
machine code of that and calls it. `plait.cached` chooses what to compile.
"""

from ._frontend._python.callbacks import Callbacks
from ._ir.declined import Declined
from ._ir.statements import Status
from ._pipeline import NoScalarResult, build_program
from ._runtime.callbacks import without_effects
from ._runtime.entry import Stop
from ._runtime.launch import Launcher
from ._runtime.program import Program

__all__ = [
    "Callbacks",
    "Declined",
    "Launcher",
    "NoScalarResult",
    "Program",
    "Status",
    "Stop",
    "build_program",
    "without_effects",
]
