"""The functions that combine or compare the elements along an axis."""
