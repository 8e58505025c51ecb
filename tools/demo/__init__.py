"""Fit a SciPy model and train a small network: python -m tools.demo --help."""
