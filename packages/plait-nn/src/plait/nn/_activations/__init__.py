"""Activations: plain functions, so that they pickle and print by name."""
