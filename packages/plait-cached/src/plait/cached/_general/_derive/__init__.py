"""From a function's source to its derived code."""
