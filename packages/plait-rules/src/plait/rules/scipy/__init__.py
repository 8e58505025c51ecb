"""SciPy functions under their own names, in a form that every engine can see.

SciPy's functions, other than its ufuncs, turn their arguments into plain arrays, which an engine
that wraps its values cannot allow. Import the same names from the modules ``special``, ``linalg``
and ``stats`` here. Outside a gradient call they are SciPy's own.
"""

__all__: list[str] = []  # Import a submodule by name: each is as slow to load as SciPy's own.
