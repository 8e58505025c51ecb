"""Compiled calls of `plait.ad`, and of `plait.functors`. Each takes the interpreter first."""
