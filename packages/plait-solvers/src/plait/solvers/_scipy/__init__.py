"""The rules for SciPy: each says which equation, integral or ODE a solver has solved."""
