"""`numpy.linalg`, for stacks of matrices."""
