"""One interface to every automatic differentiation engine."""
