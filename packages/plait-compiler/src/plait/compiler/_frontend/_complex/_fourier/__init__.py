"""Fourier transforms in the typed form."""
