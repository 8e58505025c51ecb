"""All that plait knows of the private parts of SciPy, NumPy and pandas, a file for each module.

What is looked up is checked as it is found. What is only recognised by its name is checked by the
tests. Only plait-jit uses any other private part of NumPy.
"""
