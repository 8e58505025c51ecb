"""SciPy functions under their own names, in a form that every engine can see.

SciPy's functions, other than its ufuncs, turn their arguments into plain arrays, which an engine
that wraps its values cannot allow. Import the same names from the modules here, such as ``special``
and ``linalg``. Outside a gradient call they are SciPy's own.
"""

from .._registry import rule_for

# The first look-up loads all the rules that are due, so it must not find a submodule half imported.
rule_for(None)

__all__: list[str] = []  # Import a submodule by name: each is as slow to load as SciPy's own.
