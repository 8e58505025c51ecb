"""From the source of a function, and the types of its arguments, to the typed form."""
