"""From the typed form of a function to that of its value and gradient."""
