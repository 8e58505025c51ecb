"""Derivative rules for NumPy and SciPy, for any AD engine."""
