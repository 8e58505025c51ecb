"""SciPy functions under their own names, in a form that every engine can see."""
