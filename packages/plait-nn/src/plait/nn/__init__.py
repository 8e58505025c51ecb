"""Neural network layers, losses and initialisers for NumPy."""
