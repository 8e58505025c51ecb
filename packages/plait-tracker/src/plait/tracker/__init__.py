"""Automatic differentiation of NumPy code by recording a tape."""
