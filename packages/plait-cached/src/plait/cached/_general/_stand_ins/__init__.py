"""What derived code calls in place of the compiled functions and methods that it knows.

`_functions` and `_methods` are the tables. An entry is the function itself, with its arguments
prepared by one of `_makers`, or else Python to be derived, from `_substitutes` or `_draws`.
"""
