"""What engines and layers need for SciPy's sparse matrices. None of it imports SciPy.

The rules for their methods are in `plait.rules.scipy.sparse`.
"""
