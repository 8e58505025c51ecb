"""The functions that treat each element alone."""
