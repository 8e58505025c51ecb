"""All that plait knows of the private parts of SciPy, in one file for each of its modules.

What is looked up is checked as it is found. What is only recognised by its name is checked by the
tests. The private parts of NumPy are used only in plait-jit.
"""
