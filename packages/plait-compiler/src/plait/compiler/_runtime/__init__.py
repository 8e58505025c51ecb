"""Calling machine code: its arguments, its workspace and its results."""
