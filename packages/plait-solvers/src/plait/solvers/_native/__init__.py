"""The forms that solvers take in machine code: see `plait.rules.native`.

All of this is in the native subset, and only the compiler runs it. It serves the calls that go
well. A ``raise`` stops the run, and the solver's rule then takes the call and says what is wrong.
"""


class HandOver(Exception):
    """Machine code cannot promise SciPy's value, or the right derivative."""
