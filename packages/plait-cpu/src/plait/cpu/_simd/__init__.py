"""The language that routines are written in: numba, with vectors, pointers and register tiles.

Importing this imports numba, which only a cold cache needs.
"""
