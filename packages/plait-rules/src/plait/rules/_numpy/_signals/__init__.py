"""Functions of one variable, given by their samples or their coefficients."""
