"""Automatic differentiation by deriving a rule from Python source, once."""
