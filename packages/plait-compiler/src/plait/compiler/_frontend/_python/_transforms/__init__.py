"""Compiled calls of `plait.ad`, and of `fmap_trainables`. Each takes the interpreter first."""
